"""The handles, structs, unions, callbacks and typedefs, as ctypes classes."""

from __future__ import annotations

from typing import Any

from ..merge import Api, History
from ..model import (
    Alias,
    Array,
    Callback,
    CType,
    Enum,
    Handle,
    Named,
    Opaque,
    Pointer,
    Record,
    Scalar,
)
from ..scalars import SCALARS
from . import prose
from .module import Module, docstring, exploded, fitted, indented

ANNOTATIONS = "cusparse_py._runtime.annotations"
STRING = Pointer(Scalar("char"), const=True)


def types_module(api: Api) -> Module:
    module = Module("_types", f"The handles, structs and callbacks of {api.vendor.title}.")
    handles = api.of_kind(Handle)
    # A mutable handle is a subclass of its const twin, so it serves wherever that is wanted.
    const_twins = {h.first.tag: h.first.name for h in handles if h.first.const}
    for history in sorted(handles, key=lambda history: not history.first.const):
        handle = history.latest
        base = None if handle.const else const_twins.get(handle.tag)
        module.add(_class(api, history, base or module.use(ANNOTATIONS, "Handle")))
        module.publish(handle.name, handle)
    for history in api.histories.values():
        if lines := _definition(api, history, module):
            module.add(lines)
            module.publish(history.latest.name, history.latest)
    return module


def is_enum(api: Api, type_: CType) -> bool:
    return isinstance(type_, Named) and isinstance(api.histories[type_.name].first, Enum)


def _definition(api: Api, history: History[Any], module: Module) -> list[str]:
    match history.latest:
        case Opaque():
            return _class(api, history, module.use(ANNOTATIONS, "Opaque"))
        case Record(union=union, fields=fields):
            base = module.use("ctypes", "Union" if union else "Structure")
            entries = [f'("{f.name}", {_ctype(api, f.type, module)})' for f in fields]
            anonymous = [f'"{field.name}"' for field in fields if field.anonymous]
            body = _tuple("_anonymous_", anonymous) if anonymous else []
            body += _tuple("_fields_", entries)
            return [*_class(api, history, base), "", *indented(body)]
        case Callback(name=name, signature=signature):
            types = (signature.result, *(parameter.type for parameter in signature.parameters))
            arguments = [_ctype(api, type_, module) for type_ in types]
            return fitted(f"{name} = {module.use('ctypes', 'CFUNCTYPE')}(", arguments, ")")
        case Alias(name=name, target=target) if not is_enum(api, target):
            return [f"{name} = {_ctype(api, target, module)}"]
    return []


def _class(api: Api, history: History[Any], base: str) -> list[str]:
    return [f"class {history.latest.name}({base}):", *docstring(prose.summary(api, history))]


def _tuple(name: str, items: list[str]) -> list[str]:
    return [f"{name} = ({items[0]},)"] if len(items) == 1 else exploded(f"{name} = (", items, ")")


def _ctype(api: Api, type_: CType, module: Module) -> str:
    match type_:
        case Scalar("void"):
            return "None"
        case Scalar(name):
            return module.use("ctypes", SCALARS[name].ctype)
        case Pointer():
            return module.use("ctypes", "c_char_p" if type_ == STRING else "c_void_p")
        case Array(element, length):
            return f"{_ctype(api, element, module)} * {length}"
        case Named(name):
            return module.use("ctypes", "c_int") if is_enum(api, type_) else name
