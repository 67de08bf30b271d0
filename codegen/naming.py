"""Python names for C names.

A name depends on nothing but the declaration's own C name and its enum's, so no later release can
change it, and a package for one toolkit spells it as the merged one does.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Sequence


def identifier(c_name: str) -> str:
    return f"{c_name}_" if keyword.iskeyword(c_name) else c_name


def enum_name(c_name: str, prefixes: Sequence[str]) -> str:
    """cusparseSpMVAlg_t is SpMVAlg."""
    stem = re.sub(rf"^({'|'.join(prefixes)})(?=[A-Z])|_t$", "", c_name)
    return identifier(stem[0].upper() + stem[1:])


def member_name(c_name: str, enum_c_name: str) -> str:
    """Drop the leading words that repeat the enum: CUSPARSE_SPMV_CSR_ALG1 is CSR_ALG1.

    A word stays if the rest would begin with a digit: CUSPARSE_INDEX_32I is INDEX_32I.
    """
    words = c_name.split("_")
    unmatched = enum_c_name.upper().replace("_", "")
    while len(words) > 1 and words[1][:1].isalpha() and unmatched.startswith(words[0]):
        unmatched = unmatched.removeprefix(words.pop(0))
    return identifier("_".join(words))
