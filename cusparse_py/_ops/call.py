"""One call's dense operands: taken from any library, brought to the device, and given back."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .._backends import cpu
from .._backends.registry import backend_for
from .._core.arrays import DeviceArray, is_read_only, order_of
from .._core.devices import CPU, Device
from .._core.dtypes import ACCEPTED_TYPES, NumpyType, require_storable
from .._core.interface import Array, StreamRef
from .._errors import ElementTypeError
from .._interop.adapter import Adapter
from .._interop.registry import NUMPY, adapter_of
from .._interop.sparse import is_sparse
from .exact import converted


class Operand:
    """`array` is an ndarray or DeviceArray on the memory of `source`, the caller's object."""

    __slots__ = ("adapter", "array", "device", "dtype", "name", "shape", "source")

    def __init__(self, source: Any, name: str, stream: StreamRef | None = None) -> None:
        if type(source) is not np.ndarray and is_sparse(source):
            raise TypeError(f"{name} must be a dense array, not a sparse {type(source).__name__}")
        self.source, self.name = source, name
        self.adapter = adapter_of(source)
        self.array: Array = self.adapter.view(source, name, stream)
        self.device: Device = self.array.device if type(self.array) is DeviceArray else CPU
        self.shape: tuple[int, ...] = self.array.shape
        self.dtype = require_storable(self.array.dtype, name)

    def require_shape(self, *shapes: tuple[int, ...], because: str) -> None:
        if self.shape not in shapes:
            wanted = " or ".join(map(str, shapes))
            raise ValueError(
                f"dimension mismatch: {self.name} has the shape {self.shape}, "
                f"but {because} needs {wanted}"
            )

    def require_writable(self) -> None:
        array = self.array
        if is_read_only(array):
            raise ValueError(f"{self.name} is read-only, so the result cannot be written to it")
        reach = array.dtype.itemsize
        for step, length in sorted(zip(map(abs, array.strides), self.shape, strict=True)):
            if length > 1 and step < reach and array.size:
                raise ValueError(
                    f"{self.name} has elements that share memory, as a broadcast array does; "
                    "pass a copy"
                )
            reach += step * (length - 1)


def device_among(operands: list[Operand]) -> Device:
    return next((operand.device for operand in operands if operand.device != CPU), CPU)


class Call:
    """Take all operands first, then enter to work on the device."""

    def __init__(
        self,
        operation: str,
        device: Device,
        matrix_type: NumpyType | None = None,
        stream: StreamRef | None = None,
    ) -> None:
        self.operation = operation
        self.device = device
        self.backend = backend_for(device)
        self._matrix_type = matrix_type
        self.chosen_stream = stream
        self._stream = stream

    def take(self, source: Any, name: str, output: bool = False) -> Operand:
        if output:
            adapter_of(source).require_output(source, name)
        try:
            operand = Operand(source, name, self.chosen_stream)
        except ElementTypeError as error:
            if self._matrix_type is None:
                raise
            raise TypeError(
                f"{self.operation} is not defined for a matrix of {self._matrix_type} and "
                f"{name} of {error.found}; {ACCEPTED_TYPES}"
            ) from None
        if output:
            operand.require_writable()
        return self.admit(operand)

    def admit(self, operand: Operand) -> Operand:
        if operand.device == CPU:
            return operand
        if self.device == CPU:
            raise ValueError(
                f"{operand.name} is on {operand.device}, but the matrix is on the CPU; move the "
                f"matrix with SparseMatrix(A).to('{operand.device}'), or {operand.name} to the host"
            )
        if operand.device != self.device:
            raise ValueError(
                f"{operand.name} is on {operand.device}, but {self.operation} runs on "
                f"{self.device}; put all operands on one GPU"
            )
        if self._stream is None:
            self._stream = operand.adapter.stream(operand.source)
        return operand

    def __enter__(self) -> Call:
        self._scope: AbstractContextManager[object]
        self._scope = self.backend.activate(self.device, self._stream)
        self._scope.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._scope.__exit__(*exception)

    def load(self, operand: Operand) -> Array:
        if operand.device == self.device:
            return operand.array
        return self.backend.from_host(operand.array)

    def new_output(
        self, shape: tuple[int, ...], dtype: NumpyType, like: Operand | None, order: str = "C"
    ) -> Output:
        """A result in the library and on the device of `like`; by default, NumPy's."""
        if like is None:
            return self.output_for(NUMPY, CPU, shape, dtype, order)
        return self.output_for(like.adapter, like.device, shape, dtype, order, like.source)

    def output_for(
        self,
        adapter: Adapter,
        device: Device,
        shape: tuple[int, ...],
        dtype: NumpyType,
        order: str = "C",
        like: Any = None,
    ) -> Output:
        order = order if adapter.is_mutable else "C"
        theirs = None if device == CPU else adapter.allocate(shape, dtype, order, device)
        if theirs is not None:
            return _GivenOutput(self, Operand(theirs, "the result"), keeps_contents=False)
        return _NewOutput(self, self.backend.empty(shape, dtype, order), adapter, device, like)

    def given_output(self, operand: Operand, keeps_contents: bool) -> Output:
        return _GivenOutput(self, operand, keeps_contents)


class Output:
    """Write to `array`, which is on the call's device, and return `finish()`."""

    array: Array

    def finish(self) -> Any:
        raise NotImplementedError


class _NewOutput(Output):
    def __init__(
        self, call: Call, array: Array, adapter: Adapter, device: Device, like: Any
    ) -> None:
        self._call, self._adapter, self._device, self._like = call, adapter, device, like
        self.array = array

    def finish(self) -> Any:
        backend, array = self._call.backend, self.array
        if (dtype := self._adapter.holdable(array.dtype)) != array.dtype:
            array = converted(backend, array, dtype, "without jax_enable_x64, the result")
        array = backend.to_host(array) if self._device == CPU else array
        return self._adapter.wrap(array, self._like)


class _GivenOutput(Output):
    def __init__(self, call: Call, operand: Operand, keeps_contents: bool) -> None:
        self._call, self._operand = call, operand
        if keeps_contents or operand.device == call.device:
            self.array = call.load(operand)
        else:
            self.array = call.backend.empty(operand.shape, operand.dtype, order_of(operand.array))

    def finish(self) -> Any:
        call, operand = self._call, self._operand
        if operand.device != call.device:
            cpu.assign(operand.array, call.backend.to_host(self.array))
        elif call.device != CPU and not (
            call.chosen_stream or operand.adapter.stream(operand.source)
        ):
            # Its library has named no stream that could wait for us, and may read on any.
            call.backend.synchronize()
        operand.adapter.written(operand.source)
        return operand.source
