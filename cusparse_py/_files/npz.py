"""Reads what scipy.sparse.save_npz writes, with the checks that load_npz leaves out."""

import math
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile
from scipy.sparse import coo_array, csr_array, load_npz

from cusparse_py._files.memory import require_room, require_room_for_matrix
from cusparse_py._files.refusal import Refusal, refusing_damage
from cusparse_py._files.triplets import Triplets

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_INTEGER_ARRAYS = ("shape", "indices", "indptr", "row", "col", "coords", "offsets")
_ARRAYS = ("data", "format", "_is_array", *_INTEGER_ARRAYS)


def read_npz(stream: IO[bytes]) -> csr_array:
    with refusing_damage("the .npz file", unless=MemoryError), NpzFile(stream) as arrays:
        headers = _checked_headers(ZipFile(stream))
        (axes, _), (entries, value_size) = headers["shape"], headers["data"]
        if axes != 2:
            raise Refusal(f"the array is {axes}-dimensional, but a matrix has 2 dimensions")
        require_room_for_matrix(tuple(arrays["shape"].tolist()), entries, value_size)
        stream.seek(0)
        matrix: Any = load_npz(stream)
        # load_npz drops the entries beyond the last pointer, and wraps offsets to 32 bits.
        if matrix.data.size != entries:
            raise Refusal(f"'indptr' covers {matrix.data.size} of the {entries} values")
        if matrix.format == "dia" and (matrix.offsets != arrays["offsets"]).any():
            raise Refusal("'offsets' names a diagonal far outside the matrix")
        triplets = _triplets_of(matrix)
    return triplets.to_csr()


def _checked_headers(archive: ZipFile) -> dict[str, tuple[int, int]]:
    """The number and size of each array's elements, before any is loaded."""
    named = [(info.filename.removesuffix(".npy"), info) for info in archive.infolist()]
    members = [(name, info) for name, info in named if name in _ARRAYS]
    require_room(sum(info.file_size for _, info in members), "the archive's content")
    headers = {name: _checked_header(archive, name, info) for name, info in members}
    if len(headers) < len(members):
        raise Refusal("the zip archive has two arrays of one name")
    if missing := sorted({"data", "format", "shape"} - headers.keys()):
        raise Refusal(
            f"the zip archive has no array '{missing[0]}', so scipy.sparse.save_npz did not "
            f"write it; it holds {', '.join(archive.namelist()[:8]) or 'nothing'}"
        )
    return headers


def _checked_header(archive: ZipFile, name: str, info: ZipInfo) -> tuple[int, int]:
    # NumPy uses no other method, and zipfile expands the others without a bound.
    if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise Refusal(f"'{name}' is compressed with a method other than deflate")
    with archive.open(info) as member:
        is_first_version = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
        held = info.file_size - member.tell()
    if dtype.hasobject:
        raise Refusal(f"'{name}' holds pickled Python objects, which are never loaded")
    if math.prod(shape) * dtype.itemsize != held:
        raise Refusal(f"'{name}' promises shape {shape} of {dtype}, but holds {held} bytes")
    # load_npz would round fractional indices.
    if name in _INTEGER_ARRAYS and dtype.kind not in "iu":
        raise Refusal(f"'{name}' has type {dtype}, but must hold integers")
    if name == "data" and dtype.kind not in "biu" and dtype.char not in "fdFD":
        raise Refusal(
            f"'data' has type {dtype}; save it as bool, integers, float32, float64, complex64 "
            "or complex128"
        )
    return math.prod(shape), dtype.itemsize


def _triplets_of(matrix: Any) -> Triplets:
    if matrix.format == "dia":
        return _diagonal_triplets(matrix)
    if matrix.format != "coo":
        # SciPy's kernels crash on bad pointers, and its full check skips them if the last is 0.
        if (falls := matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise Refusal(f"'indptr' falls at position {falls.argmax() + 1}")
        matrix.check_format(full_check=True)
    if matrix.format == "bsr" and np.remainder(matrix.shape, matrix.blocksize).any():
        raise Refusal(f"blocks of {matrix.blocksize} do not tile the shape {matrix.shape}")
    if not matrix.nnz:  # SciPy would still build the indices of one block, however large.
        matrix = coo_array(matrix.shape, dtype=matrix.dtype)
    entries = matrix.tocoo(copy=False)
    return Triplets(matrix.shape, entries.row, entries.col, entries.data)


def _diagonal_triplets(matrix: Any) -> Triplets:
    """As in SciPy, zeros and whatever lies outside the matrix are padding.

    SciPy's own conversion visits every diagonal in every row, however few values there are.
    """
    diagonals, columns = np.nonzero(matrix.data[:, : matrix.shape[1]])
    rows = columns - matrix.offsets[diagonals]
    inside = (rows >= 0) & (rows < matrix.shape[0])
    values = matrix.data[diagonals, columns].astype(matrix.dtype.newbyteorder("="))
    return Triplets(matrix.shape, rows[inside], columns[inside], values[inside])
