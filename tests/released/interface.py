"""Describes the public interface. `python -m tests.released.interface` prints it for a release."""

import enum
import importlib
import inspect
import json

MODULES = ("cusparse_py", "cusparse_py.compat")


def parameters(function):
    """Name, kind and default. Annotations are free to become more exact."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def _members(kind):
    for name in dir(kind):
        owner = next((base for base in kind.__mro__ if name in vars(base)), object)
        is_method = inspect.isfunction(vars(owner).get(name))
        is_public = not name.startswith("_") or (name.endswith("__") and is_method)
        if is_public and owner.__module__.startswith("cusparse_py"):
            yield name, getattr(kind, name)


def _describe(value):
    if isinstance(value, enum.Enum):
        return value.value
    return parameters(value) if inspect.isroutine(value) else None


def interface():
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _describe(value)
            if inspect.isclass(value):
                members = {**dict(_members(value)), **getattr(value, "__members__", {})}
                found |= {f"{path}.{key}": _describe(each) for key, each in members.items()}
    bindings = importlib.import_module("cusparse_py.bindings")
    return found | {f"{bindings.__name__}.{name}": None for name in bindings.__all__}


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in interface().items())
    print("{", ",\n".join(lines), "}", sep="\n")
