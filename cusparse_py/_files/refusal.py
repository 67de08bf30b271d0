"""The error that the readers raise, before the file's name is put in front of it."""

import errno
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LineOf = Callable[[int], int]
"""Gives the line on which the n-th number or entry stands."""
_LONGEST_QUOTE = 80


class Refusal(Exception):
    """The file is broken, ambiguous or beyond a limit.

    Not a ValueError, so that code which catches a library's ValueError never swallows it.
    """

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.line = line
        self.member: str | None = None

    def describe(self, file_name: str) -> str:
        """One printable line with the file, the archive member, the line and the cause."""
        member = f" ({self.member})" if self.member else ""
        line = f", line {self.line}" if self.line else ""
        message = f"{file_name}{member}{line}: {self.cause}"
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)


@contextmanager
def refusing_damage(subject: str, unless: type[Exception] = Refusal) -> Iterator[None]:
    """Around a library's reader, which lets almost any exception escape from damaged input."""
    try:
        yield
    except (Refusal, unless):
        raise
    except Exception as error:
        # EINVAL is a seek to an absurd position.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # The disk failed, not the data.
        cause = str(error).partition("\n")[0][:200] or "it ends early"
        raise Refusal(f"{subject} is truncated or damaged: {cause}") from None


def quote(text: bytes) -> str:
    """A short piece of the file for a message, naming a character that may look innocent."""
    shown = text[:_LONGEST_QUOTE].decode(errors="backslashreplace")
    ellipsis = "..." if len(text) > _LONGEST_QUOTE else ""
    foreign = re.search(r"[^\0-\x7f]", shown)
    name = unicodedata.name(foreign[0], "") if foreign else ""
    return f"'{shown}{ellipsis}'" + (f" (with the non-ASCII {name})" if name else "")
