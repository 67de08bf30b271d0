"""C for one kernel, with the functions and variables that it uses."""

import re

from .instructions import Instruction, NotModelled
from .module import IDENTIFIER, Variable
from .operands import bits, c_name, width

_STATEMENT = re.compile(rf"\s*(\.loc\s[^\n]*|[{{}}]|{IDENTIFIER}:(?!:)|[^;]*;)")
_INSTRUCTION = re.compile(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|[^,]+")
_CALL = re.compile(rf"(?:\((.*?)\),)?({IDENTIFIER})(?:,\((.*?)\))?")
_REGISTERS = re.compile(r"\.reg\s*\.(\w+)\s+(.*)", re.DOTALL)


def _aligned(offset, alignment):
    return -(-offset // alignment) * alignment


def _storage(variable):
    """An array on the host, and its name as a generic address."""
    name, count = c_name(variable.name), variable.size * 8 // variable.bits
    initial = f" = {{{', '.join(map(bits, variable.initial))}}}" if variable.initial else ""
    return (
        f"{'static' if variable.space in ('global', 'const') else ''} "
        f"_Alignas(16) u{variable.bits} {name}_storage[{count}]{initial};"
    ), f"const u64 {name} = HOST_WINDOW + (u64){name}_storage;"


def _registers(statement):
    kind, names = _REGISTERS.match(statement).groups()
    declared = []
    for name, count in re.findall(rf"({IDENTIFIER})(?:<(\d+)>)?", names):
        declared += [f"{name}{i}" for i in range(int(count))] if count else [name]
    c_type = "_Bool" if kind == "pred" else "u32" if "x2" in kind else f"u{width(kind)}"
    return f"{c_type} {', '.join(map(c_name, declared))};"


class Translation:
    """`source` defines `kernel`, as kernel_threads.c calls it."""

    def __init__(self, module, kernel):
        self._module = module
        self.sites = []  # Each instruction, and where in the CUDA source it came from.
        self.shared_bytes = 0
        self._dynamic_shared = []
        self._definitions = {}
        self._declarations = ['#include "ptx.h"']
        self._addresses = {}
        self._define(kernel)

        self.parameter_spans, end = [], 0
        for parameter in kernel.parameters:
            start = _aligned(end, parameter.alignment)
            self.parameter_spans.append((start, parameter.size))
            end = start + parameter.size
        arguments = "".join(f", base + {start}" for start, _ in self.parameter_spans)
        if self._dynamic_shared:
            self.shared_bytes = _aligned(self.shared_bytes, 16)
        source = "\n".join(
            [
                *self._declarations,
                *(f"enum {{ {name} = {self.shared_bytes} }};" for name in self._dynamic_shared),
                *self._definitions.values(),
                "void kernel(Thread *thread, u8 *parameters) {",
                "u64 base = HOST_WINDOW + (u64)parameters;",
                f"{c_name(kernel.name)}(thread{arguments});\n}}",
            ]
        )
        # Without its number in the module, a kernel stays cached when another one is added.
        self.source = re.sub(r"(?<=__BB)\d+|(?<=__local_depot)\d+", "", source)
        self.threads_meet = bool(re.search(r"simulator_meet_|shuffle\(thread", source))

    def _define(self, function):
        if function.name in self._definitions:
            return
        self._definitions[function.name] = ""
        parameters = "".join(f", u64 {c_name(each.name)}" for each in function.parameters)
        head = f"static void {c_name(function.name)}(Thread *thread{parameters})"
        self._declarations.append(f"{head};")
        lines = [f"{head} {{", "u32 carry = 0;"]
        for name in dict.fromkeys(re.findall(IDENTIFIER, function.body)):
            if name in self._module.variables:
                lines.append(self._module_variable(self._module.variables[name]))
        origin = label = ""
        for statement in _STATEMENT.findall(function.body.rstrip()):
            if statement.startswith(".loc") and not statement.startswith(".local"):
                origin = statement
            elif statement.endswith(":"):
                label = c_name(statement[:-1])
                # Line information adds labels, which nothing jumps to.
                if not re.match(r"\$L__(tmp|func_)", statement):
                    lines.append(f"{label}:;")
            elif statement in "{}":
                lines.append(statement)
            elif statement.startswith("."):
                lines.append(self._directive(statement[:-1], label))
            elif statement != ";":
                lines.append(self._instruction(statement[:-1], origin))
        self._definitions[function.name] = "\n".join([*lines, "}"])

    def _module_variable(self, variable):
        if variable.name not in self._addresses:
            if variable.space == "shared":
                self._addresses[variable.name] = self._shared(variable)
            else:
                storage, self._addresses[variable.name] = _storage(variable)
                self._declarations.append(storage)
        return self._addresses[variable.name]

    def _shared(self, variable):
        if not variable.size:
            self._dynamic_shared.append(c_name(variable.name))
            return ""
        start = _aligned(self.shared_bytes, variable.alignment)
        self.shared_bytes = start + variable.size
        return f"const u64 {c_name(variable.name)} = {start};"

    def _directive(self, statement, label):
        if statement.startswith(".reg"):
            return _registers(statement)
        if statement.startswith(".branchtargets"):
            targets = ", ".join(f"&&{c_name(each)}" for each in re.findall(r"\$[\w$]+", statement))
            return f"static void *const {label}_targets[] = {{{targets}}};"
        if statement.startswith((".pragma", ".callprototype")):
            return ""
        variable = Variable.parse(statement)
        return self._shared(variable) if variable.space == "shared" else "".join(_storage(variable))

    def _instruction(self, statement, origin):
        guard, mnemonic, rest = _INSTRUCTION.match(statement).groups()
        rest, site = "".join(rest.split()), len(self.sites)
        self.sites.append((f"{mnemonic} {rest}", origin))
        try:
            if mnemonic.startswith("call"):
                code = self._call(rest, site)
            else:
                code = Instruction(mnemonic, _OPERAND.findall(rest), site).to_c()
        except NotModelled:
            code = f"simulator_stop(NOT_MODELLED, {site});"
        return f"{f'if ({bits(guard)}) ' if guard else ''}{{ {code} }}"

    def _call(self, operands, site):
        results, name, arguments = _CALL.match(operands).groups("")
        if name == "__assertfail":
            return f"simulator_stop(TRAPPED, {site});"
        if name not in self._module.functions:
            raise NotModelled
        self._define(self._module.functions[name])
        names = re.findall(IDENTIFIER, f"{results},{arguments}")
        return f"{c_name(name)}({', '.join(['thread', *map(c_name, names)])});"

    def describe(self, site):
        """Such as `kernels.cu:12 < kernels.cu:80, ld.f64 %fd1,[%rd4]`."""
        instruction, origin = self.sites[site]
        places = re.findall(r"(?:\.loc|inlined_at)\s+(\d+) (\d+)", origin)
        lines = " < ".join(f"{self._module.files[file]}:{line}" for file, line in places)
        return f"{lines}, {instruction}" if lines else instruction
