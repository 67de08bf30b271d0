"""Draws the large matrices' speed-ups."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

import numpy as np

from .contenders import CUPY_ONE_OFF, ONE_OFF, PLAN


def draw(report: dict[str, Any], path: Path) -> None:
    figure = importlib.import_module("matplotlib.figure").Figure((12, 6), layout="constrained")
    for axes, op in zip(figure.subplots(2, sharex=True), "NT", strict=True):
        kind = ("large", "float64", op)
        cases = [c for c in report["cases"] if (c["group"], c["dtype"], c["op"]) == kind]
        names = [name for name in cases[0]["times"] if name not in (PLAN, ONE_OFF, CUPY_ONE_OFF)]
        places, width = np.arange(len(cases)), 0.8 / len(names)
        for number, name in enumerate(names):
            heights = [case["times"].get(name, {}).get("speedup") or 0 for case in cases]
            colour = "0.7" if number == 0 else None
            axes.bar(
                places - 0.4 + (number + 0.5) * width, heights, width, label=name, color=colour
            )
        axes.set_xticks(
            places, ["\n".join(case["matrix"].rsplit(" ", 1)) for case in cases], fontsize=8
        )
        axes.set_ylabel(f"speed-up over {names[0]}, op {op}")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(names))
    figure.suptitle(f"y = A x in float64, on {report['hardware']}")
    figure.savefig(path, dpi=90)
