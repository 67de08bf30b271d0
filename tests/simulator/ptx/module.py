"""Finds the functions and variables in a PTX module."""

import math
import re
from typing import NamedTuple

IDENTIFIER = r"[A-Za-z_$%][\w$]*"

_LINKAGE = r"^(?:\.(?:visible|weak|extern|common)\s+)?"
_FUNCTION = re.compile(
    rf"{_LINKAGE}\.(entry|func)\s*(\([^)]*\))?\s*({IDENTIFIER})\s*(\([^)]*\))?([^{{;]*)([{{;])",
    re.MULTILINE,
)
_GLOBAL = re.compile(rf"{_LINKAGE}(\.(?:global|const|shared)\s[^;]*);", re.MULTILINE)
_VARIABLE = re.compile(
    rf"\.(\w+)\s+(?:\.align (\d+)\s+)?\.[a-z](\d+)\s+(?:\.\w+\s*(?:\d+\s+)?)*?"
    rf"({IDENTIFIER})\s*(?:\[(\d*)\])?\s*(?:=\s*\{{?([^}}]*)\}}?)?$"
)


class Variable(NamedTuple):
    space: str
    name: str
    bits: int
    alignment: int
    size: int  # In bytes. Dynamic shared memory has 0.
    initial: list

    @classmethod
    def parse(cls, text):
        space, alignment, bits, name, count, initial = _VARIABLE.match(text.strip()).groups()
        width = int(bits) // 8
        size = width * (1 if count is None else int(count or 0))
        initial = initial.replace(" ", "").split(",") if initial else []
        return cls(space, name, int(bits), int(alignment or width), size, initial)


class Function(NamedTuple):
    name: str
    is_kernel: bool
    parameters: list  # Results come first.
    most_threads: float
    body: str


def _parameters(text):
    return [Variable.parse(each) for each in (text or "()")[1:-1].split(",") if each.strip()]


def _body(text, start):
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[start : brace.start()]
    raise ValueError("the PTX ends inside a function")


def _most_threads(directives):
    bound = re.search(r"\.maxntid\s+([\d, ]+)", directives)
    return math.prod(map(int, bound[1].split(","))) if bound else math.inf


class Module:
    def __init__(self, text):
        self.files = dict(re.findall(r'\.file\s+(\d+)\s+"(?:[^"]*/)?([^"]*)"', text))
        text = re.sub(r"//.*|/\*.*?\*/", "", text)
        self.functions = {}
        for match in _FUNCTION.finditer(text):
            kind, results, name, parameters, directives, opening = match.groups()
            if opening == "{":
                self.functions[name] = Function(
                    name,
                    kind == "entry",
                    _parameters(results) + _parameters(parameters),
                    _most_threads(directives),
                    _body(text, match.end()),
                )
        variables = map(Variable.parse, _GLOBAL.findall(text))
        self.variables = {each.name: each for each in variables}
