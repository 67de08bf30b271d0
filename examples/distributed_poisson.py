"""Poisson's equation on a cube, of which each MPI rank assembles and holds only its own rows.

mpiexec -n 2 python -m mpi4py examples/distributed_poisson.py [SIDE]
"""

import sys

import numpy as np
import scipy.sparse
from mpi4py import MPI

import cusparse_py as cs
from cusparse_py.distributed import DistributedMatrix

comm = MPI.COMM_WORLD
side = int(sys.argv[1]) if sys.argv[1:] else 40
size = side**3
nodes = np.arange(size * comm.rank // comm.size, size * (comm.rank + 1) // comm.size)

# Rows have local numbers, and columns global ones. Beyond the boundary, the solution is zero.
local = np.arange(len(nodes))
rows, columns, values = [local], [nodes], [np.full(len(nodes), 6.0)]
exact = np.ones(len(nodes))
for stride in (1, side, side**2):
    position = nodes // stride % side
    exact *= (position + 1) * (side - position) / side**2 * 4
    for step in (-1, 1):
        inside = (position + step >= 0) & (position + step < side)
        rows.append(local[inside])
        columns.append(nodes[inside] + step * stride)
        values.append(np.full(inside.sum(), -1.0))
triplets = (np.concatenate(values), (np.concatenate(rows), np.concatenate(columns)))

A = DistributedMatrix(scipy.sparse.coo_array(triplets, shape=(len(nodes), size)))
b = A @ cs.to_device(exact, A.device)
x, info = cs.cg(A, b, M=cs.ic0(A.diagonal_block), rtol=1e-8)

error = comm.allreduce(abs(x.numpy() - exact).max(initial=0), MPI.MAX)
if comm.rank == 0:
    print(f"{size} unknowns on {comm.size} ranks ({A.device}): info {info}, error {error:.1e}")
