"""On import, tells torch.compile to leave our functions alone wherever its graph breaks.

It still reads those that a compiled function calls. But where it cannot finish reading one, it
would otherwise compile each function below it in turn, down to NumPy's and Numba's.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType

import torch

from .. import _names


def _code_in(member: object) -> Iterator[CodeType]:
    if isinstance(member, FunctionType):
        if member.__module__.startswith("cusparse_py"):
            yield member.__code__
    elif isinstance(member, property):
        yield from _code_in(member.fget)
    elif isinstance(member, functools.cached_property):
        yield from _code_in(member.func)
    elif isinstance(member, classmethod | staticmethod):
        yield from _code_in(member.__func__)
    elif isinstance(member, type) and member.__module__.startswith("cusparse_py"):
        for attribute in vars(member).values():
            if not isinstance(attribute, type):
                yield from _code_in(attribute)


def _shield() -> None:
    eval_frame = torch._C._dynamo.eval_frame
    if not hasattr(eval_frame, "set_code_exec_strategy"):
        return  # An old PyTorch, which must still serve for plain calls.
    for name in _names.HOMES:
        _names.find(name)
    skip = eval_frame._FrameAction.SKIP
    with_all_below = eval_frame._FrameExecStrategy(skip, skip)
    for name, module in list(sys.modules.items()):
        if name.startswith("cusparse_py."):
            for member in list(vars(module).values()):
                for code in _code_in(member):
                    eval_frame.set_code_exec_strategy(code, with_all_below)


_shield()
