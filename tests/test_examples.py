import runpy

import numpy as np
import pytest

from cusparse_py._interop import placement
from tests.support import ROOT


@pytest.fixture
def run(device, monkeypatch):
    monkeypatch.setattr(placement, "best_device", lambda: device)
    return lambda name: runpy.run_path(str(ROOT / "examples" / name))


def test_heat_is_conserved_and_spreads(run, device):
    result = run("heat.py")
    assert result["A"].device == device
    assert result["temperature"].sum() == pytest.approx(result["heat"])
    assert 0 < result["temperature"].min() < result["temperature"].max() < 1.5


def test_pagerank_reaches_its_fixed_point(run):
    result = run("pagerank.py")
    links, rank = result["links"].to_scipy(), result["rank"]
    np.testing.assert_allclose(0.85 * (links @ rank) + 0.15 / len(rank), rank, rtol=1e-8)


@pytest.mark.frameworks
def test_the_graph_network_trains(run):
    pytest.importorskip("torch")
    result = run("graph_network.py")
    assert result["losses"][-1] < result["losses"][0] / 10
    assert result["layer"].edge_weights.grad.abs().sum() > 0
