"""Decompresses gzip and bzip2 as a stream, up to a limit that stops bombs."""

import gzip
import io
import re
from typing import IO, Any

from cusparse_py._files.refusal import Refusal, refusing_damage

# Lists of entries shrink by a factor of 3 to 20.
LARGEST_RATIO = 250
ALWAYS_ALLOWED_BYTES = 64 << 20

_GZIP = b"\x1f\x8b"
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")


def expansion_limit(file_size: int) -> int:
    return max(ALWAYS_ALLOWED_BYTES, LARGEST_RATIO * file_size)


def is_compressed(opening: bytes) -> bool:
    return opening.startswith(_GZIP) or _BZIP2.match(opening) is not None


def decompressed(stream: IO[bytes], opening: bytes, limit: int) -> IO[bytes]:
    if opening.startswith(_GZIP):
        return io.BufferedReader(_Guarded(gzip.GzipFile(fileobj=stream, mode="rb"), "gzip", limit))
    import bz2  # Some builds of Python lack it, and should still read the other formats.

    return io.BufferedReader(_Guarded(bz2.BZ2File(stream), "bzip2", limit))


class _Guarded(io.RawIOBase):
    """Enforces the limit, and turns a decompressor's many errors into refusals."""

    def __init__(self, source: io.BufferedIOBase, method: str, limit: int) -> None:
        self._source = source
        self._subject = f"the {method} data"
        self._limit = limit

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with refusing_damage(self._subject):
            try:
                size = self._source.readinto1(buffer)
            except gzip.BadGzipFile as error:
                if not str(error).startswith("Not a gzipped file"):
                    raise
                size = 0  # Junk after the last checksum, which gunzip and bz2 ignore too.
        self._check_limit(self._source.tell())
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            while self.read(1 << 20):
                pass
        target = offset if whence == io.SEEK_SET else self._source.tell() + offset
        self._check_limit(target)
        with refusing_damage(self._subject):
            return self._source.seek(target)

    def _check_limit(self, position: int) -> None:
        if position > self._limit:
            raise Refusal(
                f"{self._subject} expands to more than {LARGEST_RATIO} times the file's "
                "size, as a decompression bomb does; if you trust it, decompress it first"
            )
