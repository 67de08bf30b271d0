"""What the ranks of benchmarks/distributed.py run. Rank 0 prints the results as JSON.

Arguments: "ours" or "petsc" and the files of three matrices, or "memory". PETSc's Python has only
NumPy, SciPy and mpi4py beside it.
"""

from __future__ import annotations

import importlib
import json
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from mpi4py import MPI

_WORLD = MPI.COMM_WORLD
_STEPS = 100

# A product and a solve, each of which gives this rank's part of its result.
Runs = tuple[Callable[[], Any], Callable[[], Any]]


def _ours(rows: Any, x: Any) -> Runs:
    import cusparse_py as cs
    from cusparse_py.distributed import DistributedMatrix

    A = DistributedMatrix(rows, device="cpu").tune()
    return lambda: A @ x, lambda: cs.cg(A, x, rtol=0, maxiter=_STEPS)[0]


def _petsc(rows: Any, values: Any) -> Runs:
    petsc = importlib.import_module("petsc4py.PETSc")
    arrays = (rows.indptr.astype(petsc.IntType), rows.indices.astype(petsc.IntType), rows.data)
    A = petsc.Mat().createAIJ((rows.shape, rows.shape), csr=arrays)
    x, y = A.createVecs()
    x.array[:] = values
    solver = petsc.KSP().create()
    solver.setOperators(A)
    solver.setType("cg")
    solver.getPC().setType("none")
    # Its quickest setting that still tests the residual.
    solver.setNormType(petsc.KSP.NormType.NATURAL)
    solver.setTolerances(rtol=0, atol=0, max_it=_STEPS)
    return lambda: A.mult(x, y) or y.array_r, lambda: solver.solve(x, y) or y.array_r


def _timed(run: Callable[[], Any], repeats: int, rounds: int) -> tuple[float, float]:
    """The median seconds of the slowest rank, and the result's norm as a check."""
    norm, samples = _WORLD.allreduce(float(np.square(run()).sum())) ** 0.5, []
    for _ in range(rounds):
        _WORLD.Barrier()
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        samples.append(_WORLD.allreduce(time.perf_counter() - start, MPI.MAX) / repeats)
    return float(np.median(samples)), norm


def _times(prepare: Callable[[Any, Any], Runs], paths: list[str]) -> list[tuple[float, float]]:
    """Of products with all matrices but the last, and of a solve with that."""
    results = []
    for path in paths:
        whole: Any = scipy.sparse.load_npz(path)
        size = whole.shape[0]
        own = slice(*(size * rank // _WORLD.size for rank in (_WORLD.rank, _WORLD.rank + 1)))
        multiply, solve = prepare(whole[own], np.random.default_rng(0).random(size)[own])
        results.append(_timed(solve, 1, 5) if path == paths[-1] else _timed(multiply, 10, 9))
    return results


def _peak_bytes() -> int:
    """Of the rank that needs the most, to build and multiply a slab of a 7-point stencil."""
    from cusparse_py.distributed import DistributedMatrix

    side = 48
    height, size = side**3, side**3 * _WORLD.size
    columns = np.arange(height)[:, None] + [-(side**2), -side, -1, 0, 1, side, side**2]
    columns = (columns + height * _WORLD.rank).clip(0, size - 1).ravel()
    arrays = (np.ones(len(columns)), columns, np.arange(height + 1) * 7)
    rows = scipy.sparse.csr_array(arrays, shape=(height, size))
    rows.sum_duplicates()
    tracemalloc.start()
    A = DistributedMatrix(rows, device="cpu")
    A.T @ (A @ np.ones(height))
    return int(_WORLD.allreduce(tracemalloc.get_traced_memory()[1], MPI.MAX))


if __name__ == "__main__":
    task, *files = sys.argv[1:]
    prepare = _ours if task == "ours" else _petsc
    report = _peak_bytes() if task == "memory" else _times(prepare, files)
    if _WORLD.rank == 0:
        print(json.dumps(report))
