"""Two MPI ranks of one thread each, against PETSc's and against two threads of our own."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import scipy.sparse

import cusparse_py as cs
from cusparse_py._cli.samples import poisson

from .matrices import mesh, stencil
from .mpi import YIELDING, run_ranks
from .targets import Figure
from .timing import interleaved


def _job(ranks: int, *arguments: str, python: str = sys.executable) -> Any:
    environment = {**os.environ, **(YIELDING if ranks > 2 else {})}
    program = ("-m", "benchmarks.distributed_ranks", *arguments)
    result = run_ranks(ranks, program, 600, environment, python)
    if result.returncode:
        raise RuntimeError(f"the ranks failed:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])


def _on_two_threads(source: Any) -> float:
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="2"):
        A, x = cs.SparseMatrix(source, device="cpu").tune(), np.ones(source.shape[1])
        return interleaved(A.device, {"": lambda: A @ x})[""].seconds


def of_speed(petsc_python: str | None) -> Iterator[Figure]:
    sources = {"poisson 140^3": stencil(140, 7), "mesh 1100000": mesh(1_100_000)}
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{number}.npz")) for number in range(3)]
        for path, source in zip(paths, [*sources.values(), poisson(1000, 2)], strict=True):
            scipy.sparse.save_npz(path, source, compressed=False)
        ours, norms = np.transpose(_job(2, "ours", *paths))
        speedups: list[float | None] = [None] * 3
        if petsc_python:
            theirs, their_norms = np.transpose(_job(2, "petsc", *paths, python=petsc_python))
            np.testing.assert_allclose(norms, their_norms, rtol=1e-8)
            speedups = (theirs / ours).tolist()
    for (name, source), seconds, speedup in zip(sources.items(), ours, speedups, strict=False):
        yield Figure(f"two ranks, {name}: against PETSc", speedup, at_least=1.3)
        ratio = _on_two_threads(source) / seconds
        yield Figure(f"two ranks, {name}: against two threads", ratio, at_least=0.85)
    yield Figure("two ranks, cg on 10^6 rows: against PETSc", speedups[-1], at_least=1.2)


def of_memory() -> Figure:
    growth = _job(8, "memory") / _job(2, "memory")
    return Figure("a rank's peak allocations, with 8 ranks over 2", growth, at_most=1.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--petsc", metavar="PYTHON", help="of an environment with petsc4py")
    parser.add_argument("--only", choices=("speed", "memory"))
    options = parser.parse_args()
    figures = [] if options.only == "memory" else list(of_speed(options.petsc))
    for figure in figures + ([] if options.only == "speed" else [of_memory()]):
        value = "" if figure.value is None else f"{figure.value:.2f}"
        print(f"{figure.name:56}{value:>8}  {figure.verdict}")


if __name__ == "__main__":
    main()
