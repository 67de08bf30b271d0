"""The toolkit releases that a set of bindings was generated from."""

from __future__ import annotations

from collections.abc import Mapping

from cusparse_py._runtime.vendors import VENDORS, Version


class Releases:
    """Maps each release, oldest first, to its library version (None if its header has none)."""

    def __init__(self, versions: Mapping[str, Version | None], vendor: str = "cusparse") -> None:
        self.versions = dict(versions)
        self.vendor = VENDORS[vendor]

    def within(self, spans: str) -> frozenset[str]:
        """The releases in a text such as "11.8, 12.2 to 12.9"."""
        names = list(self.versions)
        found: list[str] = []
        for span in filter(None, spans.split(", ")):
            first, _, last = span.partition(" to ")
            found += names[names.index(first) : names.index(last or first) + 1]
        return frozenset(found)

    def was_read(self, version: Version) -> bool:
        return version in self.versions.values()

    def nearest(self, version: Version) -> frozenset[str]:
        """The release with this library version, or else the ones on either side of it."""
        known = sorted((v, name) for name, v in self.versions.items() if v is not None)
        # The major version is the soname, across which nothing carries over.
        known = [entry for entry in known if entry[0][0] == version[0]] or known
        older = [name for v, name in known if v <= version]
        newer = [name for v, name in known if v >= version]
        return frozenset(older[-1:] + newer[:1] or self.versions)
