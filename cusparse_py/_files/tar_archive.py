"""Finds the matrix in a tar archive, and reads it without unpacking anything to disk."""

import io
import re
import tarfile
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import IO

from scipy.sparse import csr_array

from cusparse_py._files.refusal import Refusal, refusing_damage

MOST_MEMBERS = 10_000
_SUBJECT = "the tar archive"

# Harwell-Boeing files are named after their type, such as .rua or .psa.
_MATRIX_NAME = re.compile(r"(.+?)\.(mtx|mm|rb|hb|npz|[rcip][sruhz][ae])(\.gz|\.bz2)?", re.I)


def is_tar(opening: bytes) -> bool:
    return opening[257:263] in (b"ustar\0", b"ustar ") and b"\0" in opening[:257]


def read_tar(stream: IO[bytes], read_member: Callable[[IO[bytes], int], csr_array]) -> csr_array:
    """Read the main matrix. `read_member` takes a member's content and its size."""
    with refusing_damage(_SUBJECT):
        archive = tarfile.TarFile(fileobj=stream)

    def read(member: tarfile.TarInfo) -> csr_array:
        try:
            # Holes expand without a bound, and no matrix file has any.
            if member.issparse() or not (content := archive.extractfile(member)):
                raise Refusal("the member is stored with holes; unpack the archive first")
            return read_member(content, member.size)
        except tarfile.TarError as error:
            raise Refusal(f"{_SUBJECT} is truncated: {error}") from None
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
    with refusing_damage(_SUBJECT):
        for count, member in enumerate(archive, 1):
            if count > MOST_MEMBERS:
                raise Refusal(f"{_SUBJECT} has more than {MOST_MEMBERS} members")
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
