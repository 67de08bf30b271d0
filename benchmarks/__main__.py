"""Times y = A x against its peers, and compares the figures with the project's targets."""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

import cusparse_py as cs
from cusparse_py._cli.info import describe
from cusparse_py._cli.messages import EXPECTED_ERRORS, complain

from . import chart, matrices, products, targets, timing
from .contenders import ONE_OFF, OPERATOR, PLAN, TUNED


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("files", nargs="*", metavar="FILE", help="further matrices")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--entries", type=float, help="rescale the large matrices")
    parser.add_argument("--products-only", action="store_true", help="skip the other figures")
    parser.add_argument("--json", type=Path, help="write every measurement here")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups here, as PNG or SVG")
    return parser.parse_args(arguments)


def _read(path: str) -> Any:
    return cs.read_matrix(path, device="cpu", dtype=np.float64).to_scipy()


def _groups(options: argparse.Namespace) -> dict[str, dict[str, matrices.Maker]]:
    files: dict[str, matrices.Maker] = {p: functools.partial(_read, p) for p in options.files}
    return {"small": matrices.small(), "large": matrices.large(options.entries), "file": files}


def main(arguments: list[str] | None = None) -> int:
    """Fails if one of our products, or a file, does. A missed target is only reported."""
    options, failed = _options(arguments), False
    device = cs.to_device([0.0], options.device).device
    device, cases = cs.as_device(device), list[dict[str, Any]]()
    bandwidth, figures = timing.bandwidth(device), list[dict[str, Any]]()
    report = {"device": str(device), "hardware": describe(device), "bandwidth": bandwidth}
    report |= {"cases": cases, "figures": figures}

    def save() -> None:
        """After each measurement, so that a late failure loses none."""
        if options.json:
            options.json.write_text(json.dumps(report, indent=1) + "\n")

    print(f"{device}: {report['hardware']}; measured bandwidth {bandwidth / 1e9:.1f} GB/s\n")
    for group, makers in _groups(options).items():
        for name, make in makers.items():
            try:
                matrix = make()
            except EXPECTED_ERRORS as error:
                complain(error)
                failed = True
                continue
            references = [products.Reference(matrix, op) for op in "NT"[: 1 + (group != "small")]]
            for typed in (matrix, matrix.astype(np.float32)):
                for reference in references:
                    result = products.compare(typed, reference, device, bandwidth)
                    cases.append({"group": group, "matrix": name, "nnz": int(matrix.nnz), **result})
                    failed |= bool({OPERATOR, PLAN, TUNED, ONE_OFF} & result["failed"].keys())
                    print(products.table(cases[-1]), flush=True)
                    save()
    for name, cause in cases[0]["absent"].items():
        print(f"{name} is absent: {cause}")
    print("\nSpeed-ups are geometric means.")
    others = () if options.products_only else targets.of_overheads(device)
    for figure in itertools.chain(targets.of_products(cases, device), others):
        value = "" if figure.value is None else f"{figure.value:.2f}"
        print(f"  {figure.name:62}{value:>8}  {figure.verdict}", flush=True)
        figures.append(figure._asdict())
        save()
    if options.chart:
        chart.draw(report, options.chart)
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except cs.CudaUnavailableError as error:
        complain(error)
        sys.exit(1)
