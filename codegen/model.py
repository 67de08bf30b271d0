"""What one release's header declares, free of libclang and of Python's spelling."""

from __future__ import annotations

from dataclasses import dataclass, field

from .vendors import Vendor

LibraryVersion = tuple[int, int, int]


@dataclass(frozen=True)
class Scalar:
    name: str  # a key of scalars.SCALARS

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Named:
    """A reference to one of the release's type declarations."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Pointer:
    target: CType
    const: bool  # of the target

    def __str__(self) -> str:
        if isinstance(self.target, Pointer):
            return f"{self.target}{' const' * self.const}*"
        return f"{'const ' * self.const}{self.target}*"


@dataclass(frozen=True)
class Array:
    element: CType
    length: int

    def __str__(self) -> str:
        return f"{self.element}[{self.length}]"


CType = Scalar | Named | Pointer | Array


@dataclass(frozen=True)
class Parameter:
    name: str
    type: CType


@dataclass(frozen=True)
class Signature:
    result: CType
    parameters: tuple[Parameter, ...]


@dataclass(frozen=True)
class Deprecation:
    replacement: str | None


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """Two declarations are equal when C would treat them alike."""

    name: str
    location: str = field(compare=False)  # file:line
    deprecation: Deprecation | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Function(Declaration):
    signature: Signature
    experimental: bool = field(default=False, compare=False)
    exported: bool = field(default=True, compare=False)


@dataclass(frozen=True, kw_only=True)
class Constant(Declaration):
    """An enum member, or a macro that stands for an integer."""

    value: int
    enum: str | None = None


@dataclass(frozen=True, kw_only=True)
class Enum(Declaration):
    """Its members are the constants that name it."""


@dataclass(frozen=True, kw_only=True)
class Handle(Declaration):
    """A typedef for a pointer to void, or to a struct that the header does not define."""

    tag: str
    const: bool


@dataclass(frozen=True, kw_only=True)
class Opaque(Declaration):
    """A struct that is only ever pointed to, such as FILE."""


@dataclass(frozen=True)
class Field:
    name: str
    type: CType
    anonymous: bool = False  # its own fields are reached through the enclosing record


@dataclass(frozen=True, kw_only=True)
class Record(Declaration):
    union: bool
    fields: tuple[Field, ...]


@dataclass(frozen=True, kw_only=True)
class Callback(Declaration):
    signature: Signature


@dataclass(frozen=True, kw_only=True)
class Alias(Declaration):
    target: CType


@dataclass(frozen=True)
class Release:
    name: str  # of the toolkit, "X.Y"
    library_version: LibraryVersion | None  # headers before CUDA 10.1 do not give it
    declarations: dict[str, Declaration]  # a type comes before whatever uses it
    vendor: Vendor
