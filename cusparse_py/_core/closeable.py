"""What all owners of memory share."""

from __future__ import annotations

from typing import Any, Self


class Closeable:
    """`close()` drops references; whatever nothing else holds is then freed at once."""

    __slots__ = ("__weakref__",)

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            f"a {type(self).__name__} cannot be pickled or copied; "
            "pickle the matrix or NumPy array that it was made from"
        )


def closed_error(owner: object) -> ValueError:
    return ValueError(f"this {type(owner).__name__} is closed, or the matrix it was made from is")
