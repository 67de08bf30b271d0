"""Computes PyTorch's CUDA operators on the host, as work on PyTorch's current stream.

Its kernels are machine code, which cannot run here. Its allocator, streams, graphs and autograd
are the real ones.
"""

import torch
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .. import dispatch
from ..driver import streams
from ..lock import exclusive
from ..memory import heap
from . import runtime

_WITHOUT_KERNELS = {
    *("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view"),
    *("record_stream", "is_pinned", "is_same_size", "is_coalesced", "_coalesced_"),
    *("_nnz", "sparse_dim", "dense_dim", "sparse_compressed_tensor"),
    "_sparse_coo_tensor_with_dims_and_tensors",
}
_PARTS = {
    torch.strided: (),
    torch.sparse_coo: ("_indices", "_values"),
    torch.sparse_csr: ("crow_indices", "col_indices", "values"),
    torch.sparse_csc: ("ccol_indices", "row_indices", "values"),
}


def _is_on_gpu(value):
    return isinstance(value, torch.Tensor) and value.is_cuda


def _names_gpu(value):
    return isinstance(value, torch.device) and value.type == "cuda"


def _parts(tensor):
    return [getattr(tensor, name)() for name in _PARTS[tensor.layout]] or [tensor]


def _assemble(like, parts):
    if like.layout == torch.strided:
        return parts[0]
    options = {"size": like.shape, "device": parts[0].device, "check_invariants": False}
    if like.layout == torch.sparse_coo:
        return torch.sparse_coo_tensor(*parts, is_coalesced=like.is_coalesced(), **options)
    return torch.sparse_compressed_tensor(*parts, layout=like.layout, **options)


def _alias(tensor, task, is_write):
    """A CPU tensor on the simulated memory of a dense one. With no task, on a copy of it."""
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    allocation = heap.find(tensor.data_ptr())
    start = tensor.data_ptr() - allocation.address
    stop = start + (last + 1) * tensor.element_size()
    if task:
        allocation.access(task.stream, task.name, start, stop, is_write)
    contents = allocation.bytes[start:stop] if task else allocation.bytes[start:stop].copy()
    alias = torch.from_numpy(contents).view(tensor.dtype).as_strided(tensor.shape, tensor.stride())
    alias = alias.conj() if tensor.is_conj() else alias
    return alias._neg_view() if tensor.is_neg() else alias


class _Operation:
    def __init__(self, operator, arguments, options, device):
        self._operator, self._given, self._device = operator, (arguments, options), device
        schema = operator._schema.arguments
        named = dict(zip((each.name for each in schema), arguments, strict=False)) | options
        self._written = _pytree.tree_leaves(
            [
                named.get(each.name)
                for each in schema
                if each.alias_info and each.alias_info.is_write
            ]
        )
        target = options.get("device") or (self._written[0].device if self._written else device)
        self.ends_on_host = target.type == "cpu"
        self._outputs = None

    def run(self, task):
        """Compute into the same outputs each time, as a graph's launch does."""
        originals = {}

        def on_host(value):
            if not _is_on_gpu(value):
                return torch.device("cpu") if _names_gpu(value) else value
            is_write = any(value is each for each in self._written)
            alias = _assemble(value, [_alias(part, task, is_write) for part in _parts(value)])
            if is_write:
                originals[id(alias)] = value
            return alias

        arguments, options = _pytree.tree_map(on_host, self._given)
        results, self._structure = _pytree.tree_flatten(self._operator(*arguments, **options))
        if self._outputs is None:
            self._outputs = [
                originals[id(each)] if id(each) in originals else self._allocate(each)
                for each in results
            ]
        for result, output in zip(results, self._outputs, strict=True):
            if _is_on_gpu(output) and id(result) not in originals:
                for source, target in zip(_parts(result), _parts(output), strict=True):
                    _alias(target, task, True).copy_(source)

    def _allocate(self, result):
        if not isinstance(result, torch.Tensor):
            self.ends_on_host |= result is not None
            return result
        if self.ends_on_host:
            return result
        parts = [torch.empty_like(part, device=self._device) for part in _parts(result)]
        return _assemble(result, parts)

    def results(self):
        return _pytree.tree_unflatten(self._outputs, self._structure)


class OnTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        values = _pytree.tree_leaves((options, arguments))
        devices = [
            getattr(each, "device", each) for each in values if _names_gpu(each) or _is_on_gpu(each)
        ]
        if (
            not devices
            or operator.is_view
            or torch.Tag.inplace_view in operator.tags
            or operator.overloadpacket.__name__ in _WITHOUT_KERNELS
        ):
            return operator(*arguments, **options)
        operation = _Operation(operator, arguments, options, devices[0])
        with torch.cuda.device(devices[0]), exclusive:
            runtime.bind_context()
            handle = torch.cuda.current_stream().cuda_stream
            stream = streams.use(handle)
            if stream.capture:
                operation.run(None)
            dispatch.current_call = str(operator)
            streams.submit(stream, operation.run)
            if operation.ends_on_host:
                streams.cuStreamSynchronize(handle)
        return operation.results()
