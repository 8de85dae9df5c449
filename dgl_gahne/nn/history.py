"""Turns a node's history into a part of its embedding."""

import torch
from torch import Tensor, nn

from dgl_gahne.ops.dropout import dropout
from dgl_gahne.ops.linear import glorot, project


class HistoryLayer(nn.Module):
    """H Θ + ReLU(H W_1 + b_1) W_2, for histories H [nodes, in_width]. It starts at zero."""

    def __init__(self, in_width: int, out_width: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.first = dropout, glorot(in_width, out_width)
        self.bias = nn.Parameter(torch.zeros(out_width))
        self.direct = nn.Parameter(torch.zeros(in_width, out_width))
        self.second = nn.Parameter(torch.zeros(out_width, out_width))

    def forward(self, rows: Tensor) -> Tensor:
        hidden = (project(rows, self.first) + self.bias).relu()
        rows, hidden = (dropout(each, self.dropout, self.training) for each in (rows, hidden))
        return project(rows, self.direct) + project(hidden, self.second)
