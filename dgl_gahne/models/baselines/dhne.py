"""DHNE: the discriminative network embedding of ActiveHNE (Chen et al., 2019)."""

import numpy as np
import torch
from torch import Tensor, nn

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.base import ModelSpec
from dgl_gahne.models.network import Network, State
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.indices import distinct
from dgl_gahne.ops.linear import glorot, project
from dgl_gahne.sampling.batch import Inputs, Layout, Operators, SkipInputs
from dgl_gahne.sampling.sampler import Sampler

_NODES_IN_CHUNK = 1 << 16


def _channels_read(sampler: Sampler, nodes: np.ndarray) -> np.ndarray:
    """[t, s]: whether channel t, to compute `nodes`, reads any member of channel s."""
    graph = sampler.graph
    read = np.zeros((len(graph.schema.channels),) * 2, bool)
    for chunk in graph.chunks(nodes, _NODES_IN_CHUNK):
        (hop,) = sampler.neighbours.incoming(graph.by_type(chunk), None, 1)
        for etype, edges in zip(graph.schema.etypes, hop, strict=True):
            ends = edges.nodes + graph.offsets[etype.dst], edges.sources + graph.offsets[etype.src]
            read[etype.channel] |= sampler.channels_of(distinct(np.concatenate(ends)))
    return read


class _ChannelSampler(Sampler):
    whole = False


class Dhne(Network):
    """H_t = ReLU(P_t Z Θ_t), zero for non-members, and Z' = [H_1 ‖ … ‖ H_T].

    The last layer has no ReLU, and E = Z W + b brings its concatenation down to `hidden`.
    """

    title = "DHNE"
    sampler = _ChannelSampler
    embeds_all_types = False

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        schema, plan, config = spec.schema, spec.plan, spec.config
        channels, width, spaces = len(schema.channels), config.hidden, plan.channel_spaces(schema)
        self.first = InputProjection("channels", plan, spaces, width, config.dropout)
        self.weights = nn.ParameterList(
            glorot(channels, channels * width, width) for _ in range(config.layers - 1)
        )
        self.fusion_weight = glorot(channels * width, width)
        self.fusion_bias = nn.Parameter(torch.zeros(width))

    @classmethod
    def state_tables(cls, schema: Schema, config: ModelConfig) -> int:
        return len(schema.channels)

    def _concatenate(self, layer: int, layout: Layout, channels: State) -> State:
        """For each channel, [nodes, width]."""
        collect = layout.collect
        owners = torch.empty_like(collect.columns)  # each channel row's node
        owners[collect.columns] = torch.repeat_interleave(
            collect.indptr.diff(), output_size=len(owners)
        )
        return [
            rows.new_zeros(collect.num_rows, rows.shape[1]).index_put_(
                (nodes,), self.activate(layer, rows)
            )
            for nodes, rows in zip(owners.split(layout.channel_sizes), channels, strict=True)
        ]

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        rows = self.first(inputs, learned, self.device)
        return self._concatenate(0, inputs.layout, rows.split(inputs.layout.channel_sizes))

    def later_layer(self, layer: int, layout: Layout, operators: Operators, state: State) -> State:
        parts = [operators.channels @ self.drop(part) for part in state]
        rows = torch.cat(parts, dim=1).to(self.device).split(layout.channel_sizes)
        channels = list(map(project, rows, self.weights[layer - 1].unbind()))
        return self._concatenate(layer, layout, channels)

    def fuse(self, state: State, skip: SkipInputs | None) -> Tensor:
        return project(torch.cat(list(state), dim=1), self.fusion_weight) + self.fusion_bias

    @torch.no_grad()
    def zero_unreached(self, sampler: Sampler, seeds: np.ndarray) -> None:
        fields = sampler.receptive_field(seeds, len(self.weights))
        for weight, nodes in zip(self.weights, fields, strict=False):
            unread = torch.from_numpy(~_channels_read(sampler, nodes))
            weight.unflatten(1, (len(weight), -1))[unread] = 0
