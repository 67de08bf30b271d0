"""A graph-attention layer with four heads, which learns which of a node's neighbours to trust."""

import torch

import cusparse_py as cs

NODES, HEADS, WIDTH = 200, 4, 4

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
labels = torch.arange(NODES, device=device) % 2
edges = torch.rand(NODES, NODES, device=device) < torch.where(labels == labels[:, None], 0.15, 0.01)
graph = cs.SparseMatrix(edges, device=device)

# A third of the nodes know their community. The others say anything, and a feature tells which.
is_informed = torch.rand(NODES, device=device) < 1 / 3
claims = torch.where(is_informed, 2.0 * labels - 1, 3 * torch.randn(NODES, device=device))
features = torch.stack([claims, is_informed.float()], dim=1)


def attend(q, k, v):
    return (cs.sddmm(graph, q, k.T) / WIDTH**0.5).softmax(axis=1) @ v


class Attention(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(2, 3 * HEADS * WIDTH)
        self.classify = torch.nn.Linear(HEADS * WIDTH, 2)

    def forward(self, x):
        q, k, v = self.project(x).view(NODES, 3, HEADS, WIDTH).unbind(1)
        heads = torch.vmap(attend, in_dims=1, out_dims=1)(q, k, v)
        return self.classify(heads.flatten(1))


layer = Attention().to(device)
optimiser = torch.optim.Adam(layer.parameters(), lr=0.1)
losses = []
for _ in range(30):
    optimiser.zero_grad()
    loss = torch.nn.functional.cross_entropy(layer(features), labels)
    loss.backward()
    optimiser.step()
    losses.append(loss.item())

with torch.no_grad():
    accuracy = (layer(features).argmax(1) == labels).float().mean().item()
print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, accuracy {accuracy:.0%}")
