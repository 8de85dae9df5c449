"""Σ_k P_tᵏ Z Θ_t for each channel, and P Z_w Θ_w for the whole graph, before any activation.

Each returns the channel rows [rows, width] and the whole graph's [nodes, width].
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import Schema
from dgl_gahne.ops.dropout import drop_rows, dropout, project_dropped
from dgl_gahne.ops.linear import compute_type, glorot, project, project_groups
from dgl_gahne.sampling.batch import Inputs, Layout, Operators


class InputConvolution(nn.Module):
    """The first layer: propagated features times Θ, plus propagated learned rows.

    Θ starts at zero, like the learned rows; the random layers above break the symmetry. So a
    feature, node or relation that training never reaches adds nothing, instead of noise.
    """

    def __init__(self, schema: Schema, plan: InputPlan, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.whole_spaces = plan.whole_spaces(schema)
        self.widths = list(plan.widths)
        if plan.has_fixed:
            self.channel_weights = nn.ParameterList(
                torch.zeros(plan.width(spaces), width) for spaces in plan.channel_spaces(schema)
            )
            self.whole_weight = nn.Parameter(torch.zeros(sum(plan.widths), width))

    def _fixed(self, channels: list[Tensor], whole: list[Tensor]) -> tuple[Tensor, Tensor]:
        blocks = self.whole_weight.split(self.widths)
        whole_weights = [
            torch.cat([self.whole_weight[:0], *(blocks[space] for space in spaces)])
            for spaces in self.whole_spaces
        ]
        share = self.dropout * self.training
        return (
            project_dropped(channels, list(self.channel_weights), share),
            project_dropped(whole, whole_weights, share),
        )

    def forward(
        self, inputs: Inputs, learned: Tensor | None, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        if inputs.learned is None or learned is None:
            assert inputs.fixed is not None
            return self._fixed(inputs.fixed.channels, inputs.fixed.whole)
        learned, dtype = drop_rows(learned, self.dropout, self.training), compute_type(device)
        channels = (inputs.learned.channels @ learned).to(device, dtype)
        whole = (inputs.learned.whole @ learned).to(device, dtype)
        if inputs.fixed is None:
            return channels, whole
        fixed_channels, fixed_whole = self._fixed(inputs.fixed.channels, inputs.fixed.whole)
        return fixed_channels.add_(channels), fixed_whole.add_(whole)


class HiddenConvolution(nn.Module):
    """A later layer. It propagates before it projects, since fewer rows come out than go in."""

    reached: Tensor

    def __init__(self, channels: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.channel_weights = glorot(channels, width, width)
        self.whole_weight = glorot(width, width)
        # 0 for a channel that the loss cannot reach here: its Θ would stay random.
        self.register_buffer("reached", torch.ones(channels))

    def forward(
        self, layout: Layout, block: Operators, state: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        # In inference the state may be too large for the device, and is then read on the host.
        device = self.whole_weight.device
        merged, whole = (dropout(part, self.dropout, self.training) for part in state)
        rows = (block.channels @ merged).to(device).split(layout.channel_sizes)
        weights = (self.channel_weights * self.reached[:, None, None]).unbind()
        channels = project_groups(rows, weights)
        return channels, project((block.whole @ whole).to(device), self.whole_weight)
