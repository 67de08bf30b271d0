"""Reads what scipy.sparse.save_npz writes, with the checks that load_npz leaves out."""

import math
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile
from scipy.sparse import coo_array, csr_array, load_npz

from cusparse_py._files.memory import require_room, require_room_for_matrix
from cusparse_py._files.refusal import Refusal, refusing_damage
from cusparse_py._files.triplets import Triplets

_INTEGER_ARRAYS = ("shape", "indices", "indptr", "row", "col", "coords", "offsets")
_ARRAYS = ("data", "format", "_is_array", *_INTEGER_ARRAYS)


def is_zip(opening: bytes) -> bool:
    return opening.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def read_npz(stream: IO[bytes]) -> csr_array:
    with refusing_damage("the .npz file", unless=MemoryError), NpzFile(stream) as arrays:
        sizes = _checked_sizes(arrays.zip)
        if sizes["shape"] != 2:
            raise Refusal(f"the array is {sizes['shape']}-dimensional, but a matrix has 2 axes")
        rows, columns = arrays["shape"].tolist()
        require_room_for_matrix((rows, columns), sizes["data"], value_size=1)
        stream.seek(0)
        matrix: Any = load_npz(stream)
        require_room_for_matrix(matrix.shape, sizes["data"], matrix.dtype.itemsize)
        # load_npz drops the entries beyond the last pointer, and wraps offsets to 32 bits.
        if matrix.data.size != sizes["data"]:
            raise Refusal(f"'indptr' covers {matrix.data.size} of the {sizes['data']} values")
        if matrix.format == "dia" and (matrix.offsets != arrays["offsets"]).any():
            raise Refusal("'offsets' names a diagonal far outside the matrix")
        triplets = _triplets_of(matrix)
    return triplets.to_csr()


def _checked_sizes(archive: zipfile.ZipFile) -> dict[str, int]:
    """The number of elements in each array, before any is loaded."""
    members = [info for info in archive.infolist() if _array_name(info) in _ARRAYS]
    require_room(sum(info.file_size for info in members), "the archive's content")
    sizes = {_array_name(info): _checked_size(archive, info) for info in members}
    if len(sizes) < len(members):
        raise Refusal("the zip archive has two arrays of one name")
    if missing := sorted({"data", "format", "shape"} - sizes.keys()):
        raise Refusal(
            f"the zip archive has no array '{missing[0]}', so scipy.sparse.save_npz did not "
            f"write it; it holds {', '.join(archive.namelist()[:8]) or 'nothing'}"
        )
    return sizes


def _array_name(info: zipfile.ZipInfo) -> str:
    return info.filename.removesuffix(".npy")


def _checked_size(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> int:
    name = _array_name(info)
    # NumPy uses no other method, and zipfile expands the others without a bound.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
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
    return math.prod(shape)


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
    # Even with no block stored, SciPy would build the indices of one, however large.
    entries = (
        matrix.tocoo(copy=False) if matrix.nnz else coo_array(matrix.shape, dtype=matrix.dtype)
    )
    return Triplets(matrix.shape, entries.row, entries.col, entries.data)


def _diagonal_triplets(matrix: Any) -> Triplets:
    """As in SciPy, zeros and whatever lies outside the matrix are padding.

    SciPy's own conversion visits every diagonal in every row, however few values there are.
    """
    diagonals, columns = np.nonzero(matrix.data[:, : matrix.shape[1]])
    rows = columns - matrix.offsets[diagonals]
    inside = (rows >= 0) & (rows < matrix.shape[0])
    values = matrix.data[diagonals, columns]
    return Triplets(matrix.shape, rows[inside], columns[inside], values[inside])
