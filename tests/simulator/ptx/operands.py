"""C for the operands of PTX instructions. A `kind` is a PTX type, such as `s32` or `f64`."""

import re

from .module import IDENTIFIER

FLOATS = ("f16", "bf16", "f32", "f64")

_LANE = "thread->laneid"
_SPECIAL = {
    **{
        f"%{name}.{letter}": f"thread->{name}[{axis}]"
        for name in ("tid", "ntid", "ctaid", "nctaid")
        for axis, letter in enumerate("xyz")
    },
    "%laneid": _LANE,
    "%warpid": "thread->warpid",
    "%lanemask_eq": f"(1u << {_LANE})",
    "%lanemask_lt": f"low_bits({_LANE})",
    "%lanemask_le": f"low_bits({_LANE} + 1)",
    "%lanemask_ge": f"~low_bits({_LANE})",
    "%lanemask_gt": f"~low_bits({_LANE} + 1)",
    "WARP_SZ": "32",
}


def c_name(name):
    return "v_" + name.replace("%", "R").replace("$", "S")


def width(kind):
    return 1 if kind == "pred" else int(re.search(r"\d+", kind)[0])


def c_type(kind):
    if kind in FLOATS:
        return "f32" if kind == "f32" else "f64"
    return "_Bool" if kind == "pred" else kind.replace("b", "u")


def elements(operand):
    """The registers of a vector, or the one register."""
    return operand.strip("{}").split(",")


def bits(operand):
    """The operand's bits. A variable's name stands for its address."""
    if operand in _SPECIAL:
        return _SPECIAL[operand]
    if operand.startswith("!"):
        return f"!{bits(operand[1:])}"
    if re.match("0[fFdD]", operand):
        return f"0x{operand[2:]}ULL"
    if not re.match(IDENTIFIER, operand):
        return f"({operand.rstrip('U')}ULL)"
    name, plus, offset = operand.partition("+")
    return f"({c_name(name)} + {offset})" if plus else c_name(name)


def from_bits(expression, kind):
    return f"as_{kind}({expression})" if kind in FLOATS else f"(({c_type(kind)}){expression})"


def to_bits(expression, kind):
    return f"bits_{kind}({expression})" if kind in FLOATS else f"({c_type(kind)})({expression})"


def read(operand, kind):
    return from_bits(bits(operand), kind)


def assign(register, expression):
    return f"(void)({expression});" if register == "_" else f"{c_name(register)} = {expression};"


def write(register, kind, expression):
    return assign(register, to_bits(expression, kind))
