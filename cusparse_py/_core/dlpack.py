"""Reads and writes DLPack capsules that describe GPU memory."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .dtypes import NumpyType, element_type

CPU_DEVICE, CUDA_DEVICE, PINNED_DEVICE, ROCM_DEVICE, MANAGED_DEVICE = 1, 2, 3, 10, 13

_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_BFLOAT = 4
_READ_ONLY, _IS_COPY = 1, 2


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_index", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Description(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: NumpyType | str
    strides: tuple[int, ...] | None
    readonly: bool


def _open(capsule: object) -> tuple[_Tensor, int]:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address), 0
    if name != b"dltensor_versioned" or _VersionedTensor.from_address(address).version[0] != 1:
        raise TypeError("__dlpack__ gave a capsule that is used up, or of an unknown version")
    versioned = _VersionedTensor.from_address(address)
    return versioned.tensor, versioned.flags


def describe(capsule: object) -> Description:
    """The capsule stays unconsumed, so that holding it holds the memory."""
    tensor, flags = _open(capsule)
    kind = _TYPE_NAMES.get(tensor.type_code, f"DLPack type {tensor.type_code} of bits ")
    name = kind if kind == "bool" else f"{kind}{tensor.bits}"
    strides = None
    if tensor.strides:
        strides = tuple(step * tensor.bits // 8 for step in tensor.strides[: tensor.ndim])
    return Description(
        (tensor.data or 0) + tensor.byte_offset,
        tuple(tensor.shape[: tensor.ndim]),
        element_type(name if tensor.lanes == 1 else f"{name}x{tensor.lanes}"),
        strides,
        bool(flags & (_READ_ONLY | _IS_COPY)),
    )


def make_capsule(
    array: Description,
    index: int,
    owner: object,
    max_version: tuple[int, int] | None,
    is_copy: bool,
) -> object:
    """NumPy builds the capsule, over an address that it never reads, and we relabel its device.

    That gives it a deleter in C, which a consumer may call from any thread and during exit.
    """
    assert isinstance(array.dtype, np.dtype)
    is_bfloat = array.dtype.kind == "V"
    interface = {
        "version": 3,
        "shape": array.shape,
        "strides": array.strides,
        "typestr": "<u2" if is_bfloat else array.dtype.str,
        # Capsules before version 1 cannot say read-only, and NumPy refuses a null address.
        "data": (array.address or 256, array.readonly and (max_version or (0, 0)) >= (1, 0)),
    }
    shell: Any = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    capsule = shell.__dlpack__(max_version=max_version)
    tensor, _ = _open(capsule)
    tensor.data, tensor.device_type, tensor.device_index = array.address, CUDA_DEVICE, index
    if is_bfloat:
        tensor.type_code = _BFLOAT
    if is_copy and (name := _capsule_name(capsule)) == b"dltensor_versioned":
        _VersionedTensor.from_address(_capsule_pointer(capsule, name)).flags |= _IS_COPY
    return capsule
