"""Turns a node's label inputs into a part of its embedding."""

import torch
from torch import Tensor, nn

from dgl_gahne.ops.dropout import dropout
from dgl_gahne.ops.linear import glorot, project

_FIRST_BLEND = 0.9, 0.12
_SHARED_WIDTH, _GATE_WIDTH = 16, 32
# Adam moves every weight about equally fast, so these factors set each term's pace.
_SHARED_PACE, _DENSE_PACE = 3, 0.3


class _Shared(nn.Module):
    """Scores each class from its own entries in the blocks, with one function for all classes."""

    decay_factor = 0

    def __init__(self, blocks: int, linear_only: bool) -> None:
        super().__init__()
        self.linear = nn.Parameter(torch.full((1, blocks), blocks**-0.5 / _SHARED_PACE))
        self._linear_only = linear_only
        if not linear_only:
            self.first = glorot(_SHARED_WIDTH, blocks)
            self.second = nn.Parameter(torch.zeros(1, _SHARED_WIDTH))
            self.bias = nn.Parameter(torch.zeros(_SHARED_WIDTH, 1))

    def forward(self, blocks: Tensor) -> Tensor:
        if self._linear_only:  # as a product of the whole rows, which needs no copy of them
            identity = torch.eye(blocks.shape[2], device=blocks.device)
            weight = _SHARED_PACE * self.linear[0, :, None, None] * identity
            return project(blocks.flatten(1), weight.flatten(0, 1))
        entries = blocks.transpose(0, 1).flatten(1)  # [blocks, nodes * columns]
        hidden = torch.addmm(self.bias, self.first, entries).relu_()
        scores = torch.addmm(self.linear @ entries, self.second, hidden)
        return _SHARED_PACE * scores.view(len(blocks), blocks.shape[2])


class LabelStack(nn.Module):
    """Stacked generalisation (Wolpert 1992) of the label inputs L [nodes, blocks, columns].

        L'      = 2 sigmoid(gate(the largest entry of each block)) L
        E_label = [shared(L') ‖ 0] + ReLU(L' W_1 + b_1) W_2 + b_2

    The gate lets a node lean on the blocks that are sure about it. The first term has few weights,
    and needs few labels. It fills the columns of the embedding that the classifier starts out
    reading as classes. The second learns how classes bear on each other, as where neighbours tend
    to differ.

    Where the classes are `coded` in fewer columns, an entry is no class's score and its size means
    nothing. Then there is no gate, and `shared` is linear.
    """

    def __init__(
        self, blocks: int, columns: int, width: int, dropout: float, examples: int, coded: bool
    ) -> None:
        super().__init__()
        self.shared, self.dropout, self._coded = _Shared(blocks, coded), dropout, coded
        # With few labels, the stack must not come to depend on one block.
        self.block_dropout = dropout * min(0.5, 10 / max(examples, 1) ** 0.5)
        if not coded:
            self.gate = nn.Sequential(
                nn.Linear(blocks, _GATE_WIDTH), nn.ReLU(), last := nn.Linear(_GATE_WIDTH, blocks)
            )
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)
        self.first, self.first_bias = (
            glorot(blocks * columns, width),
            nn.Parameter(torch.zeros(width)),
        )
        self.second = nn.Parameter(torch.zeros(width, width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, blocks: Tensor) -> Tensor:
        """[nodes, width]"""
        kept = torch.ones_like(blocks[:, :, 0])
        shares = kept = nn.functional.dropout(kept, self.block_dropout, self.training)
        if not self._coded:
            shares = 2 * kept * self.gate(kept * blocks.amax(dim=2) - 1).sigmoid()
        if self.training or not self._coded:
            blocks = blocks * shares[:, :, None]
        hidden = (project(blocks.flatten(1), self.first * _DENSE_PACE) + self.first_bias).relu()
        rows = project(dropout(hidden, self.dropout, self.training), self.second * _DENSE_PACE)
        shared = self.shared(blocks)
        return rows + self.bias + nn.functional.pad(shared, (0, rows.shape[1] - shared.shape[1]))


class Blend(nn.Module):
    """a E_label + b E_graph. With few nodes to learn from, a and b stay near their start."""

    decay_factor = 25

    def __init__(self) -> None:
        super().__init__()
        self.change = nn.Parameter(torch.zeros(1, 2))

    def forward(self, label: Tensor, graph: Tensor) -> Tensor:
        a, b = (
            abs(first + change) for first, change in zip(_FIRST_BLEND, self.change[0], strict=True)
        )
        return a * label + b * graph
