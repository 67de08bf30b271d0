"""The libraries that bindings can be generated for, as vendors.toml describes them."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True, eq=False)
class Vendor:
    prefix: str  # of the functions, the headers and the library's file
    title: str
    toolkit: str  # what the releases are releases of

    header: str  # under an include folder
    status_type: str  # a function that returns it is checked
    type_prefixes: Sequence[str]  # dropped from the short names of enums
    defines: Sequence[str] = ()
    experimental_defines: Sequence[str] = ()  # a function that needs one is experimental
    version_macros: Sequence[str]  # the library's major, minor and patch numbers
    header_macros: str  # a pattern of those that serve or describe the header, and are not bound
    release_header: str
    release_pattern: str  # finds the toolkit's major and minor numbers in `release_header`

    # Groups of include folders under site-packages. The first of a group is a glob.
    wheel_includes: Sequence[Sequence[str]] = ()
    root_variables: Sequence[str]
    roots: Sequence[str]
    library_folders: Sequence[str]  # globs, under the parent of the include folder
    install_remedy: str

    # For the runtime's `Releases`, which knows how to load each library and ask its version.
    loader_arguments: Sequence[str] = ()
    respellings: Mapping[str, str] = field(default_factory=dict)  # of overrides.toml


VENDORS = {
    prefix: Vendor(prefix=prefix, **table)
    for prefix, table in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items()
}
DEFAULT = VENDORS["cusparse"]  # the one whose releases are pinned, downloaded and committed
