"""Functions that left cuSPARSE before the oldest release that the bindings were generated from."""

import re

# A pattern of what follows "cusparse" in the C name: the CUDA that removed it, and its successor.
_REMOVED = {
    r"[SDCZ]csrmv(_mp)?": ("11.0", "csrmv"),
    r"[SDCZ]hybmv": ("11.0", "spmv"),
    r"[SDCZ]csrmm": ("11.0", "csrmm"),
    r"[SDCZ]csrmm2": ("11.0", "csrmm2"),
    r"[SDCZ]csrgeam|XcsrgeamNnz": ("11.0", "csrgeam"),
    r"[SDCZ]csrgemm|XcsrgemmNnz": ("11.0", "csrgemm"),
    r"[SDCZ]csr2csc": ("11.0", "csr2csc"),
}


def removal_note(name: str) -> str:
    """What to add to the error for a missing name. Empty for one that is not listed."""
    for pattern, (release, successor) in _REMOVED.items():
        if re.fullmatch(f"cusparse(?:{pattern})", name):
            return f": CUDA {release} removed it. Use cusparse_py.compat.{successor} instead."
    return ""
