"""The enums, and their members as constants under their C names."""

from __future__ import annotations

from collections import Counter

from .. import naming
from ..merge import Api, History
from ..model import Alias, Constant, Enum, Named
from ..overrides import Overrides
from . import prose
from .module import WIDTH, Module, claim, docstring, indented


def enums_module(api: Api, overrides: Overrides) -> Module:
    summary = f"The enums of {api.vendor.title}, under short names and under their C names."
    module = Module("enums", summary)
    aliases = []
    for history in api.of_kind(Enum):
        enum = history.latest
        name = _class_name(api, enum.name, overrides)
        module.publish(name, enum)
        module.add(
            [
                f"class {name}({module.use('enum', 'IntEnum')}):",
                *docstring(f"{enum.name}. {prose.summary(api, history)}"),
                "",
                *indented(_member_lines(api, history, overrides)),
            ]
        )
        typedefs = [h.latest for h in api.of_kind(Alias) if h.latest.target == Named(enum.name)]
        for declaration in (enum, *typedefs):
            if declaration.name != name:
                module.publish(declaration.name, declaration)
                aliases.append(f"{declaration.name} = {name}")
    module.add(aliases)
    return module


def constants_module(api: Api, overrides: Overrides) -> Module:
    module = Module("_constants", "Enum members and integer macros, under their C names.")
    groups: dict[str | None, list[str]] = {}
    for history in api.of_kind(Constant):
        constant = history.latest
        value = str(constant.value)
        if constant.enum is not None:
            owner = module.use(".enums", _class_name(api, constant.enum, overrides))
            value = f"{owner}.{overrides.rename(constant.name) or _default_name(constant)}"
        module.publish(constant.name, constant)
        target = f"{constant.name}: {module.use('typing', 'Final')}"
        line = f"{target} = {value}"
        lines = [line] if len(line) <= WIDTH else [f"{target} = (", f"    {value}", ")"]
        groups.setdefault(constant.enum, []).extend(lines)
    for lines in groups.values():
        module.add(lines)
    return module


def _class_name(api: Api, c_name: str, overrides: Overrides) -> str:
    return overrides.rename(c_name) or naming.enum_name(c_name, api.vendor.type_prefixes)


def _default_name(member: Constant) -> str:
    return naming.member_name(member.name, member.enum or "")


def _member_lines(api: Api, enum: History[Enum], overrides: Overrides) -> list[str]:
    order = [release.name for release in api.releases]

    def seniority(member: History[Constant]) -> tuple[int, bool, bool]:
        # Python calls a value by the first name that it is given, so newcomers go last.
        # So do old spellings, which are deprecated or do not repeat the enum's name.
        first = member.first
        irregular = _default_name(first) == first.name.partition("_")[2]
        return order.index(next(iter(member.by_release))), bool(first.deprecation), irregular

    members = [m for m in api.of_kind(Constant) if m.first.enum == enum.first.name]
    defaults = Counter(_default_name(member.first) for member in members)
    taken: dict[str, str] = {}
    lines, aliases = [], []
    for history in sorted(members, key=seniority):
        member = history.latest
        default = _default_name(member)
        name = overrides.rename(member.name) or default
        claim(taken, name, member.location)
        note = _note(api, history, enum)
        lines.append(f"{name} = {member.value}{f'  # {note}' if note else ''}")
        if name != default and defaults[default] == 1:
            claim(taken, default, member.location)
            aliases.append(f"{default} = {member.value}")
    return lines + aliases


def _note(api: Api, member: History[Constant], enum: History[Enum]) -> str:
    notes = []
    if member.by_release.keys() != enum.by_release.keys():
        notes.append(api.label(member.by_release))
    if member.latest.deprecation:
        notes.append("deprecated")
    return ", ".join(notes)
