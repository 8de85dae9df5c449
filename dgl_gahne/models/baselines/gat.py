"""GAT (Veličković et al., 2018) on all relations merged."""

from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.config.schema import Config
from dgl_gahne.models.base import ModelSpec
from dgl_gahne.models.network import Network, State
from dgl_gahne.nn.graph_attention import GraphAttention
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.linear import glorot, project
from dgl_gahne.sampling.batch import Inputs, Layout, Operators
from dgl_gahne.sampling.neighbourhoods import MergedGraphSampler, Neighbourhoods


class Gat(Network):
    """Z' = ELU(GraphAttention(Z Θ)), with the heads side by side. The last layer has no ELU.

    The state between two steps is Z Θ, so each node is projected once.
    """

    title = "GAT"
    sampler = MergedGraphSampler

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        plan, config = spec.plan, spec.config
        self.depth += 1
        width, share = config.hidden, config.dropout
        self.first = InputProjection("whole", plan, plan.spaces, width, share, shared=True)
        self.weights = nn.ParameterList(glorot(width, width) for _ in range(config.layers - 1))
        self.attention = nn.ModuleList(
            GraphAttention(width, config.heads, share) for _ in range(config.layers)
        )

    @classmethod
    def describe(cls, config: Config) -> str:
        return f"{cls.title}, {config.model.heads} head(s)"

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        return [self.first(inputs, learned, self.device)]

    def later_layer(self, layer: int, layout: Layout, operators: Operators, state: State) -> State:
        assert isinstance(operators, Neighbourhoods)
        rows = self.attention[layer - 1](operators.graphs[0], operators.whole, state[0])
        if layer == self.config.layers:
            return [rows]
        return [project(self.drop(functional.elu(rows)), self.weights[layer - 1])]
