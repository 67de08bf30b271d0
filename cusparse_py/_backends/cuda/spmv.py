"""One prepared cusparseSpMV: a descriptor, its private workspace and a ready call."""

from __future__ import annotations

import ctypes
from typing import Any

from ... import bindings as b
from ..._core.arrays import GpuArray
from ..._core.csr import Csr
from ..._core.dtypes import cuda_type
from ..._core.interface import Signature, StreamRef
from ..._errors import CusparseError
from ..._runtime import check, prepare
from ...bindings.enums import Operation
from . import descriptors
from .descriptors import Scalar
from .device.driver import cu, fail
from .device.streams import Loans, Stream, is_capturing
from .device.work import current, hand_back
from .layouts import Layout

_PLAIN_SCALARS = (int, float)
_current_context, _set_bytes = cu.cuCtxGetCurrent, cu.cuMemsetD8Async


class CusparseSpmv:
    """`source` is the user's matrix, of which `layout` may hold a copy that follows it."""

    def __init__(
        self,
        source: Csr,
        layout: Layout,
        operation: Operation,
        algorithm: b.cusparseSpMVAlg_t,
        signature: Signature,
        description: str,
    ) -> None:
        self.signature = signature
        self.description = description
        # The manual does not say that beta = 0 ignores y. The tuner finds out where it does.
        self.clears_output = True
        self._source, self._layout = source, layout
        self._operation, self._algorithm = operation, algorithm
        self._context = current().context
        self._version = -1
        self._is_set_up = False
        self.x_kind: object = ()
        self.y_kind: object = ()

    def set_up(self, x: GpuArray, y: GpuArray, analyse: bool) -> None:
        work, compute = current(), self.signature.compute
        self._matrix = self._layout.describe()
        self._vectors = (descriptors.dense(x), descriptors.dense(y))
        self._alpha, self._beta = Scalar(compute, 1), Scalar(compute, 0)
        self._x_address, self._y_address = work.read(x), work.write(y)
        x_raw, y_raw = (vector.raw for vector in self._vectors)
        operands = (self._alpha.pointer, self._matrix.read(), x_raw, self._beta.pointer, y_raw)
        arguments = (work.handle, self._operation, *operands, cuda_type(compute), self._algorithm)
        self._workspace = descriptors.workspace(b.cusparseSpMV_bufferSize, *arguments)
        if analyse and b.is_available("cusparseSpMV_preprocess"):
            try:
                b.cusparseSpMV_preprocess(*arguments, self._workspace.address)
            except CusparseError as error:
                # It is optional, and the manual does not say which layouts have it.
                if error.status != b.CUSPARSE_STATUS_NOT_SUPPORTED:
                    raise
        # None of these pointers changes, and plain addresses make the fastest call.
        fixed = [each.value if isinstance(each, ctypes.c_void_p) else each for each in arguments]
        self._multiply = prepare(b.cusparseSpMV, *fixed, self._workspace.address)
        self._pointer = ctypes.c_void_p()
        self._move_x = prepare(b.cusparseDnVecSetValues, x_raw.value, self._pointer)
        self._move_y = prepare(b.cusparseDnVecSetValues, y_raw.value, self._pointer)
        self._matrix_memory = tuple(array.memory for array in self._matrix.arrays)
        self._x_bytes, self._y_bytes = x.nbytes, y.nbytes
        self._is_set_up = True
        # Integers need their range checked, and borrowed matrices their producer awaited.
        if y.dtype.kind != "i" and all(memory.is_ours for memory in self._matrix_memory):
            self.x_kind = (self._context.index, x.dtype, x.size)
            self.y_kind = (self._context.index, y.dtype, y.size)
        self._version = self._source.version

    def run(self, x: GpuArray, y: GpuArray, alpha: complex, beta: complex) -> None:
        work, version = current(), self._source.version
        self._layout.follow()
        self._version = version
        if not self._is_set_up:
            self.set_up(x, y, analyse=False)
        self._matrix.read()
        work.use(self._workspace, writes=True)
        work.context.bind_handle(work.stream)
        self.launch(work.read(x), work.write(y), alpha, beta, work.stream)

    def launch(self, x: int, y: int, alpha: complex, beta: complex, stream: Stream) -> None:
        """Queue the product, with the stream already ordered and bound to the handle."""
        if x != self._x_address:
            self._pointer.value = x
            if status := self._move_x():
                check(status, "cusparseDnVecSetValues")
            self._x_address = x
        if y != self._y_address:
            self._pointer.value = y
            if status := self._move_y():
                check(status, "cusparseDnVecSetValues")
            self._y_address = y
        if alpha != self._alpha.value:
            self._alpha.set(alpha)
        if beta != self._beta.value:
            self._beta.set(beta)
        if not beta and self.clears_output:
            (status,) = _set_bytes(y, 0, self._y_bytes, stream.raw)
            if status:
                raise fail(status, "cuMemsetD8Async")
        if status := self._multiply():
            check(status, "cusparseSpMV")

    def _begin(self, reference: StreamRef | None, alpha: Any, beta: Any) -> Stream | None:
        """What `Work` does on entry, for the case that needs the least. None for any other."""
        context = self._context
        status, active = _current_context()
        if (
            status
            or int(active) != context.address
            or context.garbage
            or self._version != self._source.version
            or type(alpha) not in _PLAIN_SCALARS
            or type(beta) not in _PLAIN_SCALARS
            or not alpha
        ):
            return None
        if reference is None:
            stream = context.legacy
        else:
            stream = context.stream_for(reference)
            if stream is not context.legacy and is_capturing(stream.raw):
                return None
        for memory in self._matrix_memory:
            if stream not in memory.users:
                memory.read_on(stream)
        if self._workspace.writer is not stream:
            self._workspace.write_on(stream)
        if context.handle_stream != stream.handle:
            context.bind_handle(stream)
        return stream

    def shortcut(self, x: Any, y: Any, alpha: Any, beta: Any, stream: Any) -> Any:
        if not (
            type(x) is type(y) is GpuArray
            and x.vector_kind == self.x_kind
            and y.vector_kind == self.y_kind
            and not y.readonly
        ):
            return None
        x_memory, y_memory, context = x.held, y.held, self._context
        if x_memory is y_memory or x_memory is None or y_memory is None:
            return None
        with context.lock:
            active = self._begin(stream, alpha, beta)
            if active is None:
                return None
            if active not in x_memory.users:
                x_memory.read_on(active)
            if y_memory.writer is not active or len(y_memory.users) > 1:
                y_memory.write_on(active)
            try:
                self.launch(x.address, y.address, alpha, beta, active)
            finally:
                if active is not context.legacy:
                    hand_back(active, {})
        return y

    def shortcut_borrowed(
        self, x: tuple[int, object], y: tuple[int, object], alpha: Any, beta: Any, stream: StreamRef
    ) -> bool:
        """The same for another library's vectors, as (address, owner), on their own stream."""
        (x_address, x_owner), (y_address, y_owner) = x, y
        if x_address < y_address + self._y_bytes and y_address < x_address + self._x_bytes:
            return False
        loans: Loans = {x_address: (x_owner, self._x_bytes), y_address: (y_owner, self._y_bytes)}
        with self._context.lock:
            active = self._begin(stream, alpha, beta)
            if active is None:
                return False
            try:
                self.launch(x_address, y_address, alpha, beta, active)
            finally:
                hand_back(active, loans)
        return True
