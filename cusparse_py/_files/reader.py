"""Tells a file's format from its content, and hands it to the right reader."""

import io
import json
import os
import stat
from typing import IO

from scipy.sparse import csr_array

from cusparse_py._files import archives
from cusparse_py._files.harwell_boeing import has_type_line, read_harwell_boeing
from cusparse_py._files.market_header import EXAMPLE_BANNER, may_have_banner
from cusparse_py._files.matrix_market import read_matrix_market
from cusparse_py._files.npz import ZIP_SIGNATURES, read_npz
from cusparse_py._files.refusal import Refusal, quote
from cusparse_py._files.text import Text

_MOST_LAYERS = 3
_FORMATS_READ = "use Matrix Market, Harwell-Boeing or .npz, plain or in gzip, bzip2 or tar"
_OTHER_FORMATS = {
    b"\xfd7zXZ\0": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\x93NUMPY": "a dense .npy array",
    b"\x89HDF": "HDF5",
    b"MATLAB 5.0 MAT-file": "a MATLAB .mat file",
    b"MATLAB 7.3 MAT-file": "a MATLAB .mat file",
}


def read_sparse(path: str | os.PathLike[str]) -> csr_array:
    """Read a Matrix Market, Harwell-Boeing or .npz file as canonical CSR.

    Raises ValueError, with the file, the line and the cause, if the file is broken, ambiguous or
    too large for memory, and OSError if it cannot be opened.
    """
    name = os.fsdecode(path)
    try:
        status = os.stat(name)
        # Opening a pipe may wait for ever. A folder gets open()'s own error.
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
            raise Refusal("not a regular file; save the data to a file first")
        with open(name, "rb") as stream:
            return _read(stream, status.st_size, archives.expansion_limit(status.st_size), layers=0)
    except Refusal as refusal:
        raise ValueError(refusal.describe(name)) from None
    except MemoryError:
        raise MemoryError(Refusal("ran out of memory while reading").describe(name)) from None


def _read(stream: IO[bytes], most_bytes: int, limit: int, layers: int) -> csr_array:
    if layers > _MOST_LAYERS:
        raise Refusal(f"more than {_MOST_LAYERS} layers of archives and compression")
    opening = stream.read(512)
    stream.seek(0)
    if archives.is_tar(opening):
        return archives.read_tar(stream, lambda file, size: _read(file, size, limit, layers + 1))
    if archives.is_compressed(opening):
        with archives.decompressed(stream, opening, limit) as content:
            return _read(content, limit, limit, layers + 1)
    if opening.startswith(ZIP_SIGNATURES):
        return read_npz(stream)
    for signature, kind in _OTHER_FORMATS.items():
        if opening.startswith(signature):
            raise Refusal(f"the file is {kind}, which is not read; {_FORMATS_READ}")
    # Undecodable text is harmless in a comment, and is refused with its line anywhere else.
    with io.TextIOWrapper(stream, json.detect_encoding(opening), "backslashreplace") as decoded:
        return _read_text(Text(decoded, most_bytes, is_plain_file=not layers))


def _read_text(text: Text) -> csr_array:
    text.skip()
    opening = text.opening()
    if not opening:
        raise Refusal("the file is empty")
    if may_have_banner(opening):
        return read_matrix_market(text)
    if has_type_line(opening):
        return read_harwell_boeing(text)
    first_line = text.next_line() or b""
    raise Refusal(
        f"the file starts with {quote(first_line)}, not with a banner like {EXAMPLE_BANNER} or "
        f"a Harwell-Boeing header; {_FORMATS_READ}",
        text.line_number,
    )
