"""Implicit time steps of a nonlinear heat equation, whose matrix changes its values each step."""

import numpy as np

import cusparse_py as cs

side, dt = 30, 0.5
nodes = np.arange(side * side).reshape(side, side)
start = np.concatenate([nodes[:, :-1].ravel(), nodes[:-1].ravel()])
end = np.concatenate([nodes[:, 1:].ravel(), nodes[1:].ravel()])

# Each node gives one triplet and each edge four. The duplicates are summed.
rows = np.concatenate([nodes.ravel(), start, end, start, end])
columns = np.concatenate([nodes.ravel(), start, end, end, start])
values = cs.to_device(np.ones(rows.size))
A = cs.SparseMatrix((values, (rows, columns)))

# Its product with a value for each node adds up the two ends of each edge.
identity = cs.eye(nodes.size)
both_ends = identity[start] + identity[end]

temperature = cs.to_device(np.where(nodes < nodes.size // 10, 2.0, 0.0).ravel())
heat = temperature.sum()

for _ in range(10):
    conduction = dt * (1 + (both_ends @ temperature) ** 2)
    for quarter, sign in enumerate([1, 1, -1, -1]):
        first = nodes.size + quarter * start.size
        values[first : first + start.size] = sign * conduction
    A.set_values(values, order="source")
    temperature, failed = cs.cg(A, temperature, x0=temperature, M=cs.jacobi(A), rtol=1e-10)
    assert not failed

print(f"peak {temperature.max():.3f}, heat kept {temperature.sum() / heat:.6f}, on {A.device}")
