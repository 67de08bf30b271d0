"""The modules that hold a generated package together."""

from __future__ import annotations

from collections.abc import Sequence

from ..merge import Api
from .module import Module, claim, exploded, indented

_IS_AVAILABLE = '''def is_available(name: str) -> bool:
    """Whether the function of this C name can be called. False if no library can be loaded."""
    return _package.is_available(name)'''


def releases_module(api: Api) -> Module:
    vendor = api.vendor
    summary = f"The {vendor.toolkit} releases that were read, with their {vendor.title} versions."
    module = Module("_releases", summary)
    versions = (f'"{release.name}": {release.library_version}' for release in api.releases)
    releases = module.use("cusparse_py._runtime.releases", "Releases")
    table = exploded("{", versions, "}," if vendor.loader_arguments else "}")
    others = (f"{argument}," for argument in vendor.loader_arguments)
    module.add([f"RELEASES = {releases}(", *indented([*table, *others]), ")"])
    return module


def index_module(public: Sequence[Module]) -> Module:
    module = Module("_index", "The module that defines each public name.")
    taken: dict[str, str] = {}
    entries = []
    for source in public:
        for name, location in source.public.items():
            claim(taken, name, location)
            entries.append(f'"{name}": "{source.name}"')
    module.add(exploded("MODULES = {", entries, "}"))
    return module


def init_module(api: Api, public: Sequence[Module]) -> Module:
    summary = f"The C interface of {api.vendor.title}. Importing it loads no library."
    module = Module("__init__", summary, pragmas=["# ruff: noqa: F403"])
    lazy_package = module.use("cusparse_py._runtime.package", "LazyPackage")
    module.add([f"_package = {lazy_package}(__name__)"])
    imports = [f"from .{name} import *" for name in sorted(source.name for source in public)]
    module.add(
        [
            f"if {module.use('typing', 'TYPE_CHECKING')}:",
            *indented(["from . import enums as enums", *imports]),
            "else:",
            *indented(["__getattr__ = _package.get", "__dir__ = _package.names"]),
        ]
    )
    module.add([_IS_AVAILABLE])
    return module
