"""Unwraps gzip, bzip2 and tar as streams, within limits that stop bombs."""

import gzip
import io
import re
import tarfile
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from scipy.sparse import csr_array

from cusparse_py._files.refusal import Refusal, refusing_damage

# Lists of entries shrink by a factor of 3 to 20.
LARGEST_RATIO = 250
ALWAYS_ALLOWED_BYTES = 64 << 20
MOST_MEMBERS = 10_000

_GZIP = b"\x1f\x8b"
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")
_TAR = "the tar archive"
# Harwell-Boeing files are named after their type, such as .rua or .psa.
_MATRIX_NAME = re.compile(r"(.+?)\.(mtx|mm|rb|hb|npz|[rcip][sruhz][ae])(\.gz|\.bz2)?", re.I)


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


def is_tar(opening: bytes) -> bool:
    return opening[257:263] in (b"ustar\0", b"ustar ") and b"\0" in opening[:257]


def read_tar(stream: IO[bytes], read_member: Callable[[IO[bytes], int], csr_array]) -> csr_array:
    """Read the main matrix. `read_member` takes a member's content and its size."""
    with refusing_damage(_TAR):
        archive = tarfile.TarFile(fileobj=stream)

    def read(member: tarfile.TarInfo) -> csr_array:
        try:
            # Holes expand without a bound, and no matrix file has any.
            if member.issparse() or not (content := archive.extractfile(member)):
                raise Refusal("the member is stored with holes; unpack the archive first")
            return read_member(content, member.size)
        except tarfile.TarError as error:
            raise Refusal(f"{_TAR} is truncated: {error}") from None
        except Refusal as refusal:
            refusal.member = refusal.member or member.name
            raise

    files, matrix = [], None
    for member in _files_in(archive, stream):
        files.append(member)
        # Reading it in passing saves decompressing the archive twice.
        if matrix is None and _is_named_after_folder(member):
            matrix = read(member)
    main = _main_matrix(files)
    return read(main) if matrix is None else matrix


def _files_in(archive: tarfile.TarFile, stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    with refusing_damage(_TAR):
        for count, member in enumerate(archive, 1):
            if count > MOST_MEMBERS:
                raise Refusal(f"{_TAR} has more than {MOST_MEMBERS} members")
            if member.size < 0:
                raise tarfile.ReadError(f"{member.name} has a negative size")
            # macOS adds a hidden ._NAME beside each file.
            if member.isfile() and not PurePosixPath(member.name).name.startswith("."):
                yield member
        # tarfile takes a damaged header for the end marker, and so hides the members behind it.
        stream.seek(archive.offset)
        if set(stream.read(tarfile.BLOCKSIZE)) != {0}:
            raise tarfile.ReadError("a member's header is unreadable")
        stream.seek(0, io.SEEK_END)  # A decompressor checks its checksum only there.


def _main_matrix(files: list[tarfile.TarInfo]) -> tarfile.TarInfo:
    matrices = [member for member in files if _stem(member)] or files
    chosen = [member for member in matrices if _is_named_after_folder(member)]
    if not chosen and matrices:
        shortest = min(map(_stem, matrices), key=len)
        # NAME.mtx stands beside extras such as NAME_b.mtx and NAME_coord.mtx.
        chosen = [member for member in matrices if not _stem(member).startswith(f"{shortest}_")]
    if not chosen:
        raise Refusal("the tar archive holds no file")
    if len(chosen) > 1:
        names = ", ".join(member.name for member in chosen[:5]) + ", ..." * (len(chosen) > 5)
        raise Refusal(f"cannot tell which file is the matrix ({names}); unpack the one you want")
    folder = PurePosixPath(chosen[0].name).parent.name
    if folder and _stem(chosen[0]) in (f"{folder}_b", f"{folder}_x", f"{folder}_coord"):
        raise Refusal(f"the tar archive holds {chosen[0].name} but not the matrix, {folder}")
    return chosen[0]


def _stem(member: tarfile.TarInfo) -> str:
    """The name without its folder and suffix, or nothing if the suffix is not a matrix's."""
    found = _MATRIX_NAME.fullmatch(PurePosixPath(member.name).name)
    return found[1] if found else ""


def _is_named_after_folder(member: tarfile.TarInfo) -> bool:
    folder = PurePosixPath(member.name).parent.name
    return bool(folder) and _stem(member) == folder
