"""GAHNE: Graph-Aggregated Heterogeneous Network Embedding (Li, Wen, Qian and Wang, 2020)."""

from torch import Tensor, nn

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.ablations import Ablation
from dgl_gahne.models.fused import FusedNetwork
from dgl_gahne.models.network import State
from dgl_gahne.nn.aggregators import build_aggregator
from dgl_gahne.nn.convolutions import HiddenConvolution, InputConvolution
from dgl_gahne.ops.linear import relu
from dgl_gahne.sampling.batch import Inputs, Layout, Operators


class GahneNetwork(FusedNetwork):
    """Two branches of the same depth, fused into one embedding a node.

        H_t = ReLU(Σ_k P_tᵏ Z Θ_t),  Z' = Aggregate(H_1 … H_T),  Z_w' = ReLU(P Z_w Θ_w)

    The last layer has no ReLU.
    """

    def __init__(
        self,
        schema: Schema,
        plan: InputPlan,
        classes: int,
        config: ModelConfig,
        own_width: int = 0,
        label_width: int = 0,
    ) -> None:
        super().__init__(classes, config, own_width, label_width)
        channels, width = len(schema.channels), config.hidden
        self.first = InputConvolution(schema, plan, width, config.dropout)
        self.later = nn.ModuleList(
            HiddenConvolution(channels, width, config.dropout) for _ in range(config.layers - 1)
        )
        self.aggregators = nn.ModuleList(
            build_aggregator(config.aggregator, channels, width, config.attention_width)
            for _ in range(config.layers)
        )
        self._ablate = Ablation(schema, config)

    @property
    def depth(self) -> int:
        return len(self.aggregators)

    def _combine(self, layer: int, layout: Layout, channels: Tensor, whole: Tensor) -> State:
        channels, whole = self._ablate(layout, channels, whole)
        if layer < self.depth - 1:
            channels, whole = relu(channels), relu(whole)
        return self.aggregators[layer](channels, layout), whole

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        return self._combine(0, inputs.layout, *self.first(inputs, learned, self.classifier.device))

    def later_layer(self, layer: int, layout: Layout, block: Operators, state: State) -> State:
        return self._combine(layer, layout, *self.later[layer - 1](layout, block, state))
