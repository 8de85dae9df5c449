"""HAN: the heterogeneous graph attention network (Wang et al., 2019)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.config.schema import Config
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.base import ModelSpec
from dgl_gahne.models.network import Network, State
from dgl_gahne.nn.aggregators import Attention
from dgl_gahne.nn.graph_attention import GraphAttention
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.linear import glorot, project
from dgl_gahne.sampling.batch import Inputs, Layout, Operators
from dgl_gahne.sampling.metapaths import check_metapaths
from dgl_gahne.sampling.neighbourhoods import MetapathSampler, Neighbourhoods


class Han(Network):
    """H_p = ELU(GraphAttention_p(Z Θ_p)) for each meta-path p, and Z' = Σ_p μ_p H_p.

    μ is the semantic attention. The state between two steps is Z Θ_p for each meta-path.
    """

    title = "HAN"
    sampler = MetapathSampler
    embeds_all_types = False

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        schema, plan, config = spec.schema, spec.plan, spec.config
        self.depth += 1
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
    def describe(cls, config: Config) -> str:
        return (
            f"{cls.title}, {len(config.model.metapaths)} meta-path(s), {config.model.heads} head(s)"
        )

    @classmethod
    def state_tables(cls, schema: Schema, config: ModelConfig) -> int:
        return len(config.metapaths)

    @classmethod
    def check_types(cls, schema: Schema, config: ModelConfig, trained: Sequence[int]) -> None:
        check_metapaths(schema, config.metapaths, [schema.node_types[t] for t in trained])

    def attends_to(self) -> tuple[str, list[str]]:
        return "Meta-path", list(map("-".join, self.config.metapaths))

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        return self.first(inputs, learned, self.device).split(inputs.layout.channel_sizes)

    def later_layer(self, layer: int, layout: Layout, operators: Operators, state: State) -> State:
        assert isinstance(operators, Neighbourhoods)
        first = (layer - 1) * len(state)
        paths = [
            functional.elu(self.of_nodes[first + path](graph, operators.whole, state[path]))
            for path, graph in enumerate(operators.graphs)
        ]
        rows = self.of_paths[layer - 1](torch.cat(paths), layout)
        if layer == self.config.layers:
            return [rows]
        return [project(self.drop(rows), weight) for weight in self.weights[layer - 1]]
