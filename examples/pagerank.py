"""PageRank of a random graph. The vectors stay on the device until the end."""

import numpy as np

import cusparse_py as cs

pages, damping = 5000, 0.85
random = np.random.default_rng(0)
sources = np.repeat(np.arange(pages), random.integers(1, 16, pages))
targets = (pages * random.random(sources.size) ** 3).astype(int)

links = cs.SparseMatrix((np.ones(sources.size), (targets, sources)), shape=(pages, pages))
rank = cs.to_device(np.full(pages, 1 / pages), links.device)

# Each page shares its rank equally among its links.
links = links.multiply(1 / links.sum(axis=0, like=rank)).tune()

change = 1.0
while change > 1e-12:
    previous, rank = rank, damping * (links @ rank) + (1 - damping) / pages
    change = abs(rank - previous).sum()

rank = rank.numpy()
print(f"best pages {np.argsort(-rank)[:3].tolist()}, total rank {rank.sum():.6f}")
