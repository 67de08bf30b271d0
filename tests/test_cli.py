import json

import numpy as np
import pytest
import scipy.sparse

from cusparse_py import _cli
from cusparse_py._cli import bench, check
from cusparse_py._cli.samples import poisson
from tests.support import run_child

MATRIX = "%%MatrixMarket matrix coordinate integer general\n2 2 3\n1 1 1\n1 2 2\n2 2 3\n"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(bench, "_ROUND_SECONDS", 0)
    monkeypatch.setattr(bench, "_POISSON_SIDE", 5)


def test_the_poisson_matrix():
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(4, 4))
    assert (poisson(4, 2) != scipy.sparse.kronsum(line, line)).nnz == 0


def test_bench_prints_a_table(device, capsys):
    assert _cli.main(["bench", "--device", str(device)]) == 0
    title, heading, row = capsys.readouterr().out.splitlines()
    assert str(device) in title and "GB/s" in heading and "speed-up" in heading
    assert row.split()[:4] == ["poisson-5^3", "125", "725", str(device)]


def test_one_bad_file_does_not_lose_the_others(device, tmp_path, capsys):
    good, bad, absent = (tmp_path / name for name in ("good.mtx", "bad.mtx", "absent.mtx"))
    good.write_text(MATRIX)
    bad.write_text(MATRIX.replace("2 2 3\n1", "2 2 4\n1"))
    assert (
        _cli.main(
            [
                "bench",
                "--json",
                "--no-tune",
                "--device",
                str(device),
                *map(str, (bad, good, absent)),
            ]
        )
        == 1
    )
    captured = capsys.readouterr()
    report = json.loads(captured.out)
    (result,) = report["results"]
    assert (result["matrix"], result["nnz"], result["device"]) == (str(good), 3, device)
    assert result["speedup"] == result["scipy_seconds"] / result["seconds"]
    complaints = [line for line in captured.err.splitlines() if "error" in line]
    assert ["bad.mtx" in complaints[0], "absent.mtx" in complaints[1]] == [True, True]
    assert len(report["errors"]) == len(complaints) == 2


def test_wrong_products_fail_bench_and_check(sim, capsys, monkeypatch):
    monkeypatch.setattr(check, "_CHECKS", {"spmv N": check._CHECKS["spmv N"]})
    monkeypatch.setattr(check, "_GPU_CHECKS", {})
    with sim.spmv_wrong("CSR"):
        assert _cli.main(["bench", "--no-tune"]) == _cli.main(["check"]) == 1
    captured = capsys.readouterr()
    assert "differs from SciPy's" in captured.err
    assert "spmv N, float64: wrong by" in captured.out


def test_a_nan_is_never_a_match():
    reference, x = scipy.sparse.eye_array(2, format="csr"), np.ones(2)
    assert bench.relative_error(np.array([1, np.nan]), reference, x) > 1


def test_check_passes(device, capsys):
    assert _cli.main(["check", "--device", str(device)]) == 0
    total = 4 * (len(check._CHECKS) + len(check._GPU_CHECKS) * (device != "cpu"))
    assert capsys.readouterr().out.endswith(f"{total} of {total} checks passed\n")


def test_info_shows_the_library_and_gpus(cuda, capsys):
    assert _cli.main(["info"]) == 0
    output = capsys.readouterr().out
    assert "libcusparse" in output and "cuda:0" in output and "MISSING" not in output


def test_info_names_what_is_missing():
    child = run_child("-m", "cusparse_py", "info", environment={"CUSPARSE_PY_LIBRARY": "/absent"})
    missing = [line for line in child.stdout.splitlines() if "MISSING" in line]
    assert child.returncode == 0
    assert "/absent" in missing[0] and "NVIDIA driver" in missing[1]


@pytest.mark.parametrize(
    "arguments", [["check"], ["bench", "--device", "cuda"], ["bench", "--device", "x"]]
)
def test_commands_fail_in_one_line(arguments):
    child = run_child("-m", "cusparse_py", *arguments)
    assert (child.returncode, child.stdout, len(child.stderr.splitlines())) == (1, "", 1)
