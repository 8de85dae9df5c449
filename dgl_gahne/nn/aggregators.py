"""Four ways to combine a node's channels h_1 … h_T into one vector (Eq. 5 of the paper).

Each takes the channel rows [rows, width] and returns [nodes, width]. A node outside a channel has
h_t = 0 there, and no row.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.ops.gate import gated_sum
from dgl_gahne.ops.linear import glorot, project, relu
from dgl_gahne.sampling.batch import Layout


class Mean(nn.Module):
    """z = mean_t h_t, the paper's ablation."""

    def forward(self, rows: Tensor, layout: Layout) -> Tensor:
        return layout.collect @ rows / len(layout.channel_sizes)


class Gated(nn.Module):
    """z = Σ_t sigmoid(W_t h_t) ⊙ h_t (Eq. 9 and 10)."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.weight = glorot(channels, width, width)

    def forward(self, rows: Tensor, layout: Layout) -> Tensor:
        return gated_sum(rows, self.weight, layout.channel_sizes, layout.collect)


class Pooling(nn.Module):
    """z = mean_t ReLU(W h_t + b) (Eq. 11)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = glorot(width, width)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, rows: Tensor, layout: Layout) -> Tensor:
        channels, hidden = len(layout.channel_sizes), project(rows, self.weight)
        bias = self.bias.to(hidden.dtype)
        present = layout.collect @ relu(hidden.add_(bias))
        absent = channels - layout.collect.indptr.diff()  # each gives ReLU(b)
        return torch.addcmul(present, absent[:, None].to(bias.dtype), relu(bias)) / channels


class Attention(nn.Module):
    """z = Σ_t μ_t h_t, with μ = softmax_t(mean_v qᵀ tanh(W h_tᵛ + b)) (Eq. 6 to 8).

    Eq. 6 has a sum over the nodes, under which μ turns one-hot. The authors' program has the mean.

    Training takes the mean over the batch's nodes on all ranks, and keeps a running average of μ.
    Evaluation uses that average, so an embedding never depends on its batch.
    """

    shares: Tensor
    decay_factor = 0  # under L2 its weights shrink until μ is uniform, and it attends to nothing

    def __init__(self, channels: int, width: int, attention_width: int) -> None:
        super().__init__()
        self.weight = glorot(width, attention_width)
        self.bias = nn.Parameter(torch.zeros(attention_width))
        self.query = glorot(attention_width, 1)
        self.register_buffer("shares", torch.full((channels,), 1 / channels))
        self.momentum = 0.1
        self.sum_over_ranks: Callable[[Tensor], Tensor] = torch.clone

    def _score(self, rows: Tensor) -> Tensor:
        """Up to a constant, since tanh(x) = 2 sigmoid(2x) - 1. On a CPU, tanh is slower."""
        hidden = project(rows, 2 * self.weight)
        hidden = hidden.add_(2 * self.bias.to(hidden.dtype)).sigmoid_()
        return project(hidden, 2 * self.query).float()

    def _estimate(self, rows: Tensor, layout: Layout) -> Tensor:
        # The softmax ignores what all channels share, so scores count from that of h_t = 0.
        scores = self._score(rows) - self._score(rows.new_zeros(1, rows.shape[1]))
        mass = layout.mass
        if mass is None:
            mass = scores.new_ones(layout.collect.num_rows)
        else:
            assert layout.collect.transposed is not None
            scores = scores * (layout.collect.transposed @ mass[:, None])
        sums = [part.sum() for part in scores.split(layout.channel_sizes)]
        totals = self.sum_over_ranks(torch.stack([*sums, mass.sum()]))
        return torch.softmax(totals[:-1] / totals[-1].clamp_min(1e-12), dim=0)

    def forward(self, rows: Tensor, layout: Layout) -> Tensor:
        shares = self.shares
        if self.training:
            shares = self._estimate(rows, layout)
            self.shares.lerp_(shares.detach(), self.momentum)
        return layout.collect @ layout.scaled(rows, shares)


def build_aggregator(name: str, channels: int, width: int, attention_width: int) -> nn.Module:
    builders: dict[str, Callable[[], nn.Module]] = {
        "gated": lambda: Gated(channels, width),
        "attention": lambda: Attention(channels, width, attention_width),
        "pooling": lambda: Pooling(width),
        "mean": Mean,
    }
    if name not in builders:
        raise GahneError(f"aggregator: there is none named '{name}'. {suggest(name, builders)}")
    return builders[name]()
