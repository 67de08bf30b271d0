"""y = alpha A x + beta y, for a vector or a dense matrix x: the one path that all products take."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

from .._core.arrays import ALIGNMENT, order_of
from .._core.csr import Csr, copy_of
from .._core.dtypes import FLOAT64, INT32, INT64, NumpyType, is_whole
from .._core.interface import (
    Array,
    Form,
    GpuProduct,
    Options,
    Product,
    Signature,
    StreamRef,
    VectorProduct,
)
from .._core.promotion import Types, as_scalar, pair_types, plainest, with_output, with_scalars
from .._interop.registry import adapter_of
from . import exact
from .call import Call, Operand
from .outputs import GivenOutput, new_output


class _Request(NamedTuple):
    call: Call
    x: Operand
    y: Operand | None
    alpha: complex
    beta: complex
    types: Types


class Multiplier:
    """One form of one matrix, with a prepared product for each combination of types it has met."""

    def __init__(self, matrix: Csr, form: Form, options: Options) -> None:
        self._matrix, self._form, self._options = matrix, form, options
        self._device = matrix.pattern.device
        self.shape = matrix.shape[::-1] if form.transposed else matrix.shape
        self._vector_products: dict[Signature, VectorProduct] = {}
        self._matrix_products: dict[NumpyType, Product] = {}
        self._magnitude = (-1, 0)
        # The last vector product whose result type needs no given y to explain it.
        self.recent: VectorProduct | None = None

    def prepare(self, dtype: NumpyType | None, stream: StreamRef | None, tune: bool) -> str:
        """Set up for vectors of that type, and say what was chosen."""
        if not self._matrix.nnz:
            return "no entries"
        dtype = dtype or self._matrix.dtype
        types = pair_types("SpMVPlan", self._matrix.dtype, dtype)
        with Call("SpMVPlan", self._device, stream=stream) as call:
            product = self._vector_product(dtype, self._safe(types), tune)
            # A graph that captures the plan cannot wait for its set-up.
            call.backend.synchronize()
        return product.description

    def _vector_product(self, dtype: NumpyType, types: Types, tune: bool = False) -> VectorProduct:
        matrix, backend = self._matrix, self._matrix.backend
        signature = backend.spmv_signature(matrix.dtype, dtype, types, self._form)
        product = None if tune else self._vector_products.get(signature)
        if product is None:
            options = self._options._replace(tune=tune)
            product = backend.plan_spmv(matrix, self._form, signature, options)
            self._vector_products[signature] = product
        if pair_types("spmv", matrix.dtype, signature.x).result == signature.y:
            self.recent = product
        return product

    def _matrix_product(self, dtype: NumpyType) -> Product:
        if dtype not in self._matrix_products:
            plan = self._matrix.backend.plan_spmm
            self._matrix_products[dtype] = plan(self._matrix, self._form, dtype, self._options)
        return self._matrix_products[dtype]

    def try_borrowed(self, x: Any, y: Any, alpha: Any, beta: Any, stream: StreamRef | None) -> Any:
        """The whole call for CuPy's or PyTorch's plainest vectors on their own stream, or None."""
        adapter = adapter_of(x)
        if self.recent is None or self._device.index is None or not adapter.has_glance:
            return None
        product, x_seen = cast(GpuProduct, self.recent), adapter.glance(x)
        if x_seen is None or x_seen[0] != product.x_kind or x_seen[1] % ALIGNMENT:
            return None
        theirs = adapter.stream(x)
        if theirs is None or (stream is not None and stream.handle != theirs.handle):
            return None
        if y is None:
            if beta != 0 or type(alpha) not in (int, float):
                return None
            y = adapter.allocate((self.shape[0],), product.signature.y, "C", self._device)
        y_seen = adapter.glance(y) if type(y) is type(x) else None
        if y_seen is None or y_seen[0] != product.y_kind or y_seen[1] % ALIGNMENT:
            return None
        if not product.shortcut_borrowed((x_seen[1], x), (y_seen[1], y), alpha, beta, theirs):
            return None
        adapter.written(y)
        return y

    def check(
        self,
        dimensions: int,
        x: Any,
        y: Any,
        alpha: Any = 1,
        beta: Any = 0,
        stream: StreamRef | None = None,
    ) -> _Request:
        operation, x_name, y_name = ("spmv", "x", "y") if dimensions == 1 else ("spmm", "B", "C")
        call = Call(operation, self._device, self._matrix.dtype, stream)
        source = call.take(x, x_name)
        if len(source.shape) != dimensions:
            wanted = "be a vector" if dimensions == 1 else "have two dimensions"
            raise ValueError(
                f"dimension mismatch: {x_name} must {wanted}, but has the shape {source.shape}"
            )
        (rows, columns), width = self.shape, source.shape[1:]
        because = f"a {rows} x {columns} matrix"
        source.require_shape((columns, *width), because=because)
        alpha, beta = as_scalar(alpha, "alpha"), as_scalar(beta, "beta")
        types = pair_types(operation, self._matrix.dtype, source.dtype)
        if y is None:
            # With no y there is nothing for beta to scale.
            return _Request(call, source, None, plainest(alpha), 0, with_scalars(types, alpha))
        target = call.take(y, y_name, output=True)
        target.require_shape((rows, *width), because=because)
        alpha, beta = plainest(alpha), plainest(beta)
        if is_whole(types.result) and not is_whole(target.dtype):
            types = with_output(types, target.dtype, operation, y_name)
        types = with_output(with_scalars(types, alpha, beta), target.dtype, operation, y_name)
        return _Request(call, source, target, alpha, beta, types)

    def multiply(
        self, dimensions: int, x: Any, y: Any, alpha: Any, beta: Any, stream: StreamRef | None
    ) -> Any:
        if dimensions == 1 and self.recent is not None:
            result = self.recent.shortcut(x, y, alpha, beta, stream)
            if result is None:
                result = self.try_borrowed(x, y, alpha, beta, stream)
            if result is not None:
                return result
        call, source, target, alpha, beta, types = self.check(dimensions, x, y, alpha, beta, stream)
        with call:
            if target is None:
                shape = (self.shape[0], *source.shape[1:])
                output = new_output(call, shape, types.result, source, order_of(source.array))
            else:
                output = GivenOutput(call, target, keeps_contents=bool(beta))
            if not (alpha and self._matrix.nnz and output.array.size):
                alpha = 0
            operands = (call.load(source), output.array, alpha, beta)
            if is_whole(types.result):
                self._apply_exactly(call.operation, source.dtype, types, *operands)
            else:
                self._apply(source.dtype, types, *operands)
            return output.finish()

    def _apply(
        self, dtype: NumpyType, types: Types, x: Array, y: Array, alpha: complex, beta: complex
    ) -> None:
        backend = self._matrix.backend
        if not alpha:
            backend.assign(y, y, 0, beta)
            return
        if x.ndim == 2 and x.shape[1] == 1:
            x, y = x[:, 0], y[:, 0]
        product: Product
        if x.ndim == 1:
            product = self._vector_product(dtype, types)
        else:
            product = self._matrix_product(FLOAT64 if types.compute == INT32 else types.compute)
        signature = product.signature
        if not backend.is_ready(x, signature.x) or backend.overlaps(x, y):
            x = copy_of(backend, x, signature.x)
        if backend.is_ready(y, signature.y) and not backend.overlaps(self._matrix.data, y):
            product.run(x, y, alpha, beta)
        elif signature.y == signature.compute:
            sums = backend.empty(y.shape, signature.y, order_of(x))
            product.run(x, sums, 1, 0)
            backend.assign(y, sums, alpha, beta)
        else:
            # Half types are rounded once, after alpha and beta.
            staged = copy_of(backend, y, signature.y)
            product.run(x, staged, alpha, beta)
            backend.assign(y, staged)

    def _longest_row(self) -> int:
        return self._matrix.pattern.longest_row(self._form.transposed)

    def _safe(self, types: Types) -> Types:
        """int8 accumulates in int32 only where no row is long enough to overflow that."""
        if types.compute == INT32 and self._longest_row() * 128 * 128 >= 2**31:
            return Types(FLOAT64, INT32)
        return types

    def _apply_exactly(
        self,
        operation: str,
        dtype: NumpyType,
        types: Types,
        x: Array,
        y: Array,
        alpha: complex,
        beta: complex,
    ) -> None:
        matrix, backend = self._matrix, self._matrix.backend
        low, high = exact.type_range(types.result)
        terms = abs(alpha) * self._longest_row() if alpha else 0
        # The types alone may show that nothing can overflow, which spares a look at the data.
        bound = terms * exact.type_magnitude(matrix.dtype) * exact.type_magnitude(dtype)
        if low < 0 and not beta and bound <= min(high, 2**53):
            self._apply(dtype, self._safe(types), x, y, alpha, beta)
            return
        if self._magnitude[0] != matrix.version:
            self._magnitude = (matrix.version, exact.magnitude(backend, matrix.data))
        bound = terms * self._magnitude[1] * exact.magnitude(backend, x)
        bound += abs(beta) * exact.magnitude(backend, y) if beta else 0
        exact.require_exact(bound, operation)
        wide = copy_of(backend, y, INT64)
        self._apply(dtype, Types(FLOAT64, INT64), x, wide, alpha, beta)
        exact.require_convertible(backend, wide, types.result, f"the result of {operation}")
        backend.assign(y, wide)
