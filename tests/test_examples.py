import ast
import runpy
import traceback

import numpy as np
import pytest
from cuda.bindings import driver

from cusparse_py._interop import placement
from tests.support import ROOT


@pytest.fixture
def run(device, monkeypatch):
    monkeypatch.setattr(placement, "best_device", lambda: device)
    return lambda name: runpy.run_path(str(ROOT / "examples" / name))


def test_heat_is_conserved_and_spreads(run, device):
    result = run("heat.py")
    assert result["A"].device == device
    temperature = result["temperature"].numpy()
    assert temperature.sum() == pytest.approx(result["heat"])
    assert 0 < temperature.min() < temperature.max() < 1.5


def test_pagerank_reaches_its_fixed_point(run):
    result = run("pagerank.py")
    links, rank = result["links"].to_scipy(), result["rank"]
    np.testing.assert_allclose(0.85 * (links @ rank) + 0.15 / len(rank), rank, rtol=1e-7)
    assert rank.sum() == pytest.approx(1)


@pytest.mark.parametrize("name", ["heat.py", "pagerank.py"])
def test_only_scalars_cross_to_or_from_the_host_in_a_loop(sim, monkeypatch, name):
    path, sizes = ROOT / "examples" / name, {True: [], False: []}
    loops = [n for n in ast.parse(path.read_text()).body if isinstance(n, ast.For | ast.While)]

    def recording(copy):
        def record(target, source, size, stream):
            frames = traceback.walk_stack(None)
            line = next(line for frame, line in frames if frame.f_code.co_filename == str(path))
            sizes[any(loop.lineno <= line <= loop.end_lineno for loop in loops)].append(size)
            return copy(target, source, size, stream)

        return record

    for copy in ("cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"):
        monkeypatch.setattr(driver, copy, recording(getattr(driver, copy)))
    runpy.run_path(str(path))
    # The shortest vector has 7,200 bytes.
    assert max(sizes[True]) < 1000 < max(sizes[False])


@pytest.mark.frameworks
def test_graph_attention_trains(run, device):
    pytest.importorskip("torch")
    result = run("graph_attention.py")
    assert result["losses"][-1] < result["losses"][0] / 4
    assert result["accuracy"] > 0.9


@pytest.mark.frameworks
def test_the_graph_network_trains(run):
    pytest.importorskip("torch")
    result = run("graph_network.py")
    assert result["losses"][-1] < result["losses"][0] / 10
    assert result["layer"].edge_weights.grad.abs().sum() > 0
