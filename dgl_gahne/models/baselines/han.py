"""HAN: the heterogeneous graph attention network (Wang et al., 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.baseline import Baseline
from dgl_gahne.models.network import State
from dgl_gahne.nn.aggregators import Attention
from dgl_gahne.nn.graph_attention import GraphAttention
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.linear import glorot, project
from dgl_gahne.sampling.attended import MetapathSampler, Neighbourhoods
from dgl_gahne.sampling.batch import Inputs, Layout, Operators


class Han(Baseline):
    """H_p = ELU(GraphAttention_p(Z Θ_p)) for each meta-path p, and Z' = Σ_p μ_p H_p.

    μ is the semantic attention. The state between two steps is Z Θ_p for each meta-path.
    """

    title = "HAN"
    sampler = MetapathSampler
    embeds_all_types = False

    def __init__(self, schema: Schema, plan: InputPlan, classes: int, config: ModelConfig) -> None:
        super().__init__(schema, plan, classes, config)
        width, paths, layers = config.hidden, len(config.metapaths), range(config.layers)
        spaces = [plan.spaces[schema.type_number(path[0])] for path in config.metapaths]
        self.first = InputProjection("channels", plan, spaces, width, config.dropout)
        self.weights = nn.ParameterList(glorot(paths, width, width) for _ in layers[1:])
        self.of_nodes = nn.ModuleList(  # by layer, then by meta-path
            GraphAttention(width, config.heads, config.dropout) for _ in range(len(layers) * paths)
        )
        self.of_paths = nn.ModuleList(
            Attention(paths, width, config.attention_width) for _ in layers
        )

    @classmethod
    def describe(cls, config: ModelConfig) -> str:
        return f"{cls.title}, {len(config.metapaths)} meta-path(s), {config.heads} head(s)"

    @classmethod
    def state_tables(cls, schema: Schema, config: ModelConfig) -> int:
        return len(config.metapaths)

    @property
    def depth(self) -> int:
        return self.layers + 1

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        return self.first(inputs, learned, self.device).split(inputs.layout.channel_sizes)

    def later_layer(self, layer: int, layout: Layout, block: Operators, state: State) -> State:
        assert isinstance(block, Neighbourhoods)
        first = (layer - 1) * len(state)
        paths = [
            functional.elu(self.of_nodes[first + path](graph, block.whole, state[path]))
            for path, graph in enumerate(block.graphs)
        ]
        rows = self.of_paths[layer - 1](torch.cat(paths), layout)
        if layer == self.layers:
            return [rows]
        return [project(self.drop(rows), weight) for weight in self.weights[layer - 1]]
