"""GAHNE's layer: a convolution for each channel, and their aggregation."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dgl_gahne.config.model import AggregatorName
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import Schema
from dgl_gahne.nn.aggregators import build_aggregator
from dgl_gahne.ops.linear import glorot, project_groups, relu
from dgl_gahne.runtime.transfer import Rows
from dgl_gahne.sampling.batch import Layout
from dgl_gahne.sampling.dgl_blocks import LayerBlocks, schema_of


class GahneConv(nn.Module):
    """The channel layer of GAHNE (Li, Wen, Qian and Wang 2020, arXiv:2012.12517).

        P_t = D_t⁻¹ (A_t + I)                for each channel t: a relation with its reverse
        H_t = ReLU(Σ_{k=1..K} P_tᵏ Z Θ_t)    Eq. 4; zero for a node with no edge in t
        Z'  = Aggregate(H_1 … H_T)           Eq. 5

    Sampled neighbours are scaled by the true degrees, so a block of all neighbours gives the
    result of the whole graph, and a sampled block an unbiased estimate of P_t Z.

    Args:
        graph: From `prepare_graph`. Only its node types and relations are kept.
        in_width: The width of Z. Or a width for each node type, which gives Θ_t a block for each
            of its two ends; a type that is left out then counts as zero.
        out_width: The width of Z'.
        aggregator: "gated" (Eq. 9 and 10), "attention" (Eq. 6 to 8), "pooling" (Eq. 11) or "mean".
        order: K. The layer then reads K blocks.
        activation: False leaves out the ReLU, as suits a last layer.
        attention_width: The width of the attention's query.

    Attributes:
        weight: [the channels' input widths together, out_width]: all Θ_t, one below the other.
    """

    def __init__(
        self,
        graph: Any,
        in_width: int | Mapping[str, int] | InputPlan,
        out_width: int,
        aggregator: AggregatorName = "gated",
        order: int = 1,
        activation: bool = True,
        attention_width: int = 128,
    ) -> None:
        super().__init__()
        self.schema = schema = graph if isinstance(graph, Schema) else schema_of(graph)
        if not isinstance(in_width, InputPlan):
            in_width = InputPlan.of_widths(schema, in_width)
        self.plan, self.order, self.activation = in_width, order, activation
        self._widths = list(map(self.plan.width, self.plan.channel_spaces(schema)))
        thetas = torch.cat([glorot(width, out_width).data for width in self._widths])
        self.weight = nn.Parameter(thetas, requires_grad=thetas.numel() > 0)
        self.aggregator = build_aggregator(
            aggregator, len(self._widths), out_width, attention_width
        )

    @property
    def channel_weights(self) -> tuple[Tensor, ...]:
        """Θ_t for each of `schema.channels`, as views of `weight`."""
        return self.weight.split(self._widths)

    def project(self, propagated: Sequence[Tensor | Rows], dropout: float = 0) -> Tensor:
        """[channel rows, out_width], from each channel's Σ P_tᵏ Z: [its members, its width]."""
        return project_groups(propagated, self.channel_weights, dropout * self.training)

    def aggregate(self, rows: Tensor, layout: Layout) -> Tensor:
        """[nodes, out_width], from what `project` gives."""
        return self.aggregator(relu(rows) if self.activation else rows, layout)

    def forward(self, block: Any, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """For each node type, [the destination nodes, out_width], in the block's order.

        Args:
            block: A block that was sampled from the prepared graph, or that graph itself. With
                an `order` above 1, a list of that many blocks, input side first.
            features: For each node type, [the source nodes, in_width].
        """
        (blocks,) = LayerBlocks.read(self.schema, block, 1, self.order, self.weight.device)
        propagated = blocks.first_hop(self.plan, blocks.tables(self.plan, features))
        return blocks.by_name(self.aggregate(self.project(propagated.channels), blocks.layout()))
