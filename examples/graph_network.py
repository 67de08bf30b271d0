"""A graph-network layer that learns its edge weights, to tell two noisy communities apart."""

import torch

import cusparse_py as cs

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
labels = torch.arange(200, device=device) % 2
features = torch.randn(200, 4, device=device) + 0.5 * labels[:, None]
edges = torch.rand(200, 200, device=device) < torch.where(labels == labels[:, None], 0.1, 0.02)
graph = cs.SparseMatrix(edges, device=device, dtype=torch.float32)


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 2)
        # At first, each node takes the mean of its neighbours.
        mean = graph.multiply(1 / graph.sum(axis=1, like=features)[:, None])
        self.edge_weights = torch.nn.Parameter(mean.values(like=features).clone())

    def forward(self, x):
        return graph.with_values(self.edge_weights) @ self.linear(x)


layer = Layer().to(device)
optimiser = torch.optim.Adam(layer.parameters(), lr=0.03)
losses = []
for _ in range(50):
    optimiser.zero_grad()
    loss = torch.nn.functional.cross_entropy(layer(features), labels)
    loss.backward()
    optimiser.step()
    losses.append(loss.item())

print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}")
