"""GAT (Veličković et al., 2018) on all relations merged."""

from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.baseline import Baseline
from dgl_gahne.models.network import State
from dgl_gahne.nn.graph_attention import GraphAttention
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.linear import glorot, project
from dgl_gahne.sampling.attended import MergedGraphSampler, Neighbourhoods
from dgl_gahne.sampling.batch import Inputs, Layout, Operators


class Gat(Baseline):
    """Z' = ELU(GraphAttention(Z Θ)), with the heads side by side. The last layer has no ELU.

    The state between two steps is Z Θ, so each node is projected once.
    """

    title = "GAT"
    sampler = MergedGraphSampler
    embeds_all_types = True

    def __init__(self, schema: Schema, plan: InputPlan, classes: int, config: ModelConfig) -> None:
        super().__init__(schema, plan, classes, config)
        width, share = config.hidden, config.dropout
        self.first = InputProjection("whole", plan, plan.spaces, width, share, shared=True)
        self.weights = nn.ParameterList(glorot(width, width) for _ in range(config.layers - 1))
        self.attention = nn.ModuleList(
            GraphAttention(width, config.heads, share) for _ in range(config.layers)
        )

    @classmethod
    def describe(cls, config: ModelConfig) -> str:
        return f"{cls.title}, {config.heads} head(s)"

    @property
    def depth(self) -> int:
        return self.layers + 1

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        return [self.first(inputs, learned, self.device)]

    def later_layer(self, layer: int, layout: Layout, block: Operators, state: State) -> State:
        assert isinstance(block, Neighbourhoods)
        rows = self.attention[layer - 1](block.graphs[0], block.whole, state[0])
        if layer == self.layers:
            return [rows]
        return [project(self.drop(functional.elu(rows)), self.weights[layer - 1])]
