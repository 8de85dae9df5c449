"""A network's first weights, for one part of its inputs: the channels' rows or the nodes'."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.ops.dropout import drop_rows
from dgl_gahne.ops.linear import compute_type, project_groups
from dgl_gahne.sampling.batch import Inputs


class InputProjection(nn.Module):
    """Features times Θ, plus learned rows.

    Θ starts at zero, so what training never reaches adds nothing.

    part: which half of `Inputs` it reads.
    spaces: for each group of that half's rows, the spaces that its features span.
    shared: one Θ for all groups, instead of one each.
    """

    def __init__(
        self,
        part: Literal["channels", "whole"],
        plan: InputPlan,
        spaces: Sequence[Sequence[int]],
        width: int,
        dropout: float,
        shared: bool = False,
    ) -> None:
        super().__init__()
        self.part, self.width, self.dropout = part, width, dropout
        self.blocks: list[list[str]] = []  # for each group, the names of its Θ's blocks
        self.weights = nn.ParameterDict()
        for group, own in enumerate(spaces):
            self.blocks.append([f"{space}" if shared else f"{group}_{space}" for space in own])
            for name, space in zip(self.blocks[-1], own, strict=True):
                self.weights[name] = nn.Parameter(torch.zeros(plan.widths[space], width))

    def _weight(self, blocks: list[str], device: torch.device) -> Tensor:
        none = torch.zeros(0, self.width, device=device)
        return torch.cat([none, *(self.weights[name] for name in blocks)])

    def forward(self, inputs: Inputs, learned: Tensor | None, device: torch.device) -> Tensor:
        """[all groups' rows, width]"""
        terms = []
        if inputs.fixed is not None and self.blocks:
            groups = getattr(inputs.fixed, self.part)
            weights = [self._weight(blocks, device) for blocks in self.blocks]
            terms.append(project_groups(groups, weights, self.dropout * self.training))
        if inputs.learned is not None and learned is not None:
            learned = drop_rows(learned, self.dropout, self.training)
            rows = getattr(inputs.learned, self.part) @ learned
            terms.append(rows.to(device, compute_type(device)))
        return sum(terms[1:], terms[0])
