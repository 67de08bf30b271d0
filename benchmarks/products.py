"""Runs every contender on one matrix, checks each result, and times them side by side."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

import cusparse_py as cs
from cusparse_py._cli.messages import one_line

from .contenders import Case, Entry, contenders
from .timing import interleaved


class Reference:
    """SciPy's product in float64, which serves for float32 too."""

    def __init__(self, matrix: Any, op: str) -> None:
        self.op, operator = op, matrix.T if op == "T" else matrix
        self.x = np.random.default_rng(0).uniform(0.5, 1.5, operator.shape[1])
        self.product, self.size = operator @ self.x, abs(operator) @ self.x


def compare(
    matrix: Any, reference: Reference, device: cs.Device, bandwidth: float
) -> dict[str, Any]:
    op, dtype = reference.op, matrix.dtype
    x, expected, size = reference.x.astype(dtype), reference.product, reference.size
    # Rounding errors grow about as the root of a row's length, which can pass 10^5.
    allowed = 2000 * np.finfo(dtype).eps * size
    arrays: tuple[Any, ...] = (matrix.data, matrix.indices, matrix.indptr)
    if device.index is not None:
        arrays = tuple(cs.to_device(array, device) for array in arrays)
    entries: dict[str, Entry] = {}
    absent, failed = {}, {}
    with contextlib.ExitStack() as cleanup:
        for name, enter in contenders(device).items():
            try:
                entry = enter(Case(matrix, arrays, x, op, device, cleanup))
                for _ in range(2):  # A second call may take another path.
                    if not (abs(cs.to_device(entry.product(), "cpu") - expected) <= allowed).all():
                        raise ArithmeticError("its result is wrong")
                entries[name] = entry
            except ImportError as error:
                absent[name] = one_line(error)
            except Exception as error:  # One contender's fault must not lose the others' times.
                failed[name] = one_line(error)
        timings = interleaved(device, {name: entry.product for name, entry in entries.items()})
    least_bytes = matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
    least_bytes += dtype.itemsize * sum(matrix.shape)
    baseline, results = timings.get(next(iter(contenders(device)))), {}
    for name, (seconds, spread) in timings.items():
        saved, setup = baseline.seconds - seconds if baseline else 0, entries[name].setup_seconds
        results[name] = {
            "seconds": seconds,
            "spread": spread,
            "speedup": baseline.seconds / seconds if baseline else None,
            "bandwidth_share": least_bytes / seconds / bandwidth,
            "setup_seconds": setup,
            "products_to_repay": math.ceil(setup / saved) if saved > 0 else None,
            "choice": entries[name].note,
        }
    return {"op": op, "dtype": dtype.name, "times": results, "absent": absent, "failed": failed}


def table(case: dict[str, Any]) -> str:
    lines = [f"{case['matrix']}, {case['nnz']:,} entries, {case['dtype']}, op {case['op']}"]
    for name, row in case["times"].items():
        speedup = "" if row["speedup"] is None else f"{row['speedup']:.2f}x"
        line = f"  {name:20}{row['seconds'] * 1e6:11.1f} us +-{row['spread'] / 2:4.0%}{speedup:>8}"
        line += f"{row['bandwidth_share']:6.0%} of bandwidth"
        if row["setup_seconds"]:
            repaid = row["products_to_repay"]
            line += f", set-up {row['setup_seconds'] * 1e3:.1f} ms"
            line += f" (repaid in {repaid})" if repaid else ""
        lines.append(f"{line}  {row['choice']}".rstrip())
    lines += [f"  {name:20}FAILED: {cause}" for name, cause in case["failed"].items()]
    return "\n".join(lines)
