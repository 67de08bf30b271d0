"""A graph layer with learned edge weights, forward and backward, against each framework's own."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

import cusparse_py as cs

from .targets import Figure
from .timing import elapsed

NODES, FEATURES, DEGREE = 200_000, 64, 10
ROUNDS = 5

# Each returns the gradients of the edge weights and of the features.
Steps = dict[str, Callable[[], Any]]


def graph(nodes: int) -> Any:
    """Edges between nodes chosen at random, a few of which have very many."""
    random = np.random.default_rng(0)
    popular = random.permutation(nodes)[(nodes * random.random(nodes * DEGREE) ** 2).astype(int)]
    ends = (random.integers(nodes, size=nodes * DEGREE), popular)
    weights = random.random(nodes * DEGREE, np.float32)
    return scipy.sparse.csr_array((weights, ends), shape=(nodes, nodes))


def _torch_steps(device: cs.Device, source: Any, features: Any) -> Steps:
    import torch

    def tensor(array: Any) -> Any:
        return torch.from_numpy(array).to(str(device))

    A, indptr = cs.SparseMatrix(source, device=device), tensor(source.indptr.astype(np.int64))
    edges = tensor(np.array(source.tocoo().coords, np.int64))
    weights, x = tensor(source.data).requires_grad_(), tensor(features).requires_grad_()
    upstream = tensor(features[::-1].copy())

    def step(product: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: torch.autograd.grad(product(), (weights, x), upstream)

    def theirs() -> Any:
        matrix = torch.sparse_csr_tensor(
            indptr, edges[1], weights.detach(), source.shape, check_invariants=False
        ).requires_grad_()
        # From the matrix itself, since the way back to `weights` would pass through a dense one.
        of_matrix, of_x = torch.autograd.grad(torch.sparse.mm(matrix, x), (matrix, x), upstream)
        return of_matrix.values(), of_x

    return {"ours": step(lambda: A.with_values(weights) @ x), "theirs": theirs}


def _jax_steps(device: cs.Device, source: Any, features: Any) -> Steps:
    import jax
    from jax.experimental import sparse

    place = jax.devices("cpu")[0] if device.index is None else jax.devices("gpu")[device.index]
    A, edges = cs.SparseMatrix(source, device=device), np.array(source.tocoo().coords, np.int32).T
    arguments = jax.device_put((source.data, features, features[::-1], edges), place)

    def step(matrix_of: Callable[[Any, Any], Any]) -> Callable[[], Any]:
        @jax.jit  # type: ignore[untyped-decorator]
        def both_passes(weights: Any, x: Any, upstream: Any, edges: Any) -> Any:
            result, pull_back = jax.vjp(lambda w, x: matrix_of(w, edges) @ x, weights, x)
            return pull_back(upstream), result

        return lambda: jax.block_until_ready(both_passes(*arguments))[0]

    options = {"shape": source.shape, "indices_sorted": True, "unique_indices": True}
    return {
        "ours": step(lambda weights, edges: A.with_values(weights)),
        "theirs": step(lambda weights, edges: sparse.BCOO((weights, edges), **options)),
    }


def _medians(device: cs.Device, steps: Steps) -> dict[str, float]:
    for ours, theirs in zip(steps["ours"](), steps["theirs"](), strict=True):
        found, wanted = (cs.to_device(array, "cpu") for array in (ours, theirs))
        np.testing.assert_allclose(found, wanted, atol=1e-4 * abs(wanted).max())
    rounds = [[elapsed(device, step) for step in steps.values()] for _ in range(ROUNDS)]
    return dict(zip(steps, np.median(rounds, axis=0).tolist(), strict=True))


def figures(device: cs.Device, nodes: int = NODES) -> Iterator[Figure]:
    source = graph(nodes)
    features = np.random.default_rng(1).standard_normal((nodes, FEATURES), np.float32)
    rivals = (("torch", "torch.sparse", _torch_steps, 1.5), ("jax", "JAX's BCOO", _jax_steps, 2))
    for package, rival, make_steps, target in rivals:
        name, goal = f"graph layer against {rival}", target if device.index is None else None
        if importlib.util.find_spec(package) is None:
            yield Figure(name, None, at_least=goal)
            continue
        seconds = _medians(device, make_steps(device, source, features))
        yield Figure(name, seconds["theirs"] / seconds["ours"], at_least=goal)
        yield Figure(f"graph layer in {package}, forward and backward, ms", seconds["ours"] * 1e3)
