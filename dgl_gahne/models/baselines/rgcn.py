"""R-GCN (Schlichtkrull et al., 2018), in the form of OGB's reference for ogbn-mag."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dgl_gahne.models.base import ModelSpec
from dgl_gahne.models.network import Network, State
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.ops.linear import glorot, project, project_groups
from dgl_gahne.ops.sparse import Entries, Sparse, in_float32
from dgl_gahne.runtime.transfer import to_device
from dgl_gahne.sampling.batch import Filter, FirstHop, Inputs, Layout, Operators
from dgl_gahne.sampling.first_hop import side_by_side
from dgl_gahne.sampling.neighbours import InEdges
from dgl_gahne.sampling.operators import Columns, build_layout, select_nodes
from dgl_gahne.sampling.sampler import Sampler


@dataclass(kw_only=True)
class TypedLayout(Layout):
    """A layout that also says which type each node has."""

    type_sizes: list[int]  # how many of the nodes are of each type


def _shares(edges: InEdges) -> np.ndarray:
    """[edges]: each one's part in the mean over its node's neighbours."""
    degree = edges.degree.take(edges.rows)
    return np.divide(edges.weights, degree, out=np.zeros_like(edges.weights), where=degree > 0)


class RelationMeanSampler(Sampler):
    """The rows are those of edge types, without self-loops, and `whole` copies each input."""

    caches_first_hop = False

    def _layout(self, nodes: Sequence[np.ndarray], hop: Sequence[InEdges]) -> Layout:
        sizes = [len(edges.nodes) for edges in hop]
        collect = build_layout(self.graph.schema, nodes, hop).collect
        return TypedLayout(sizes, collect, type_sizes=list(map(len, nodes)))

    def _operators(
        self, nodes: Sequence[np.ndarray], hop: Sequence[InEdges], columns: Columns
    ) -> Operators:
        starts = starts_of([len(edges.nodes) for edges in hop])
        entries: list[Entries] = []
        for etype, edges, start in zip(self.graph.schema.etypes, hop, starts, strict=False):
            if (sources := columns.in_channel(etype.reverse, edges.sources)) is not None:
                entries.append((edges.rows + start, sources, _shares(edges)))
        return Operators(
            Filter(Sparse.from_entries(entries, starts[-1])), select_nodes(nodes, columns)
        )

    def _mean_features(self, source_type: int, edges: InEdges) -> Tensor:
        parts, rows = [], len(edges.nodes)
        for table, start in self._space_rows(source_type):
            means = Sparse.from_entries([(edges.rows, edges.sources + start, _shares(edges))], rows)
            table = in_float32(table, [means])
            parts.append(to_device(means, table.device) @ table)
        return side_by_side(parts, rows)

    def inputs(self, nodes: np.ndarray, fanout: int | None) -> Inputs:
        typed, etypes = self.graph.by_type(nodes), self.graph.schema.etypes
        (hop,) = self.neighbours.incoming(typed, fanout, 1)
        inputs = Inputs(self._layout(typed, hop))
        if self.plan.has_fixed:
            inputs.fixed = FirstHop(
                [
                    self._mean_features(etype.src, edges)
                    for etype, edges in zip(etypes, hop, strict=True)
                ],
                [self._features(node_type, own) for node_type, own in enumerate(typed)],
            )
        if self.plan.has_learned:
            inputs.learned = self._operators(typed, hop, self.learned)
        return inputs

    def layer(self, nodes: np.ndarray, fanout: int | None) -> tuple[Layout, Operators]:
        typed = self.graph.by_type(nodes)
        (hop,) = self.neighbours.incoming(typed, fanout, 1)
        return self._layout(typed, hop), self._operators(typed, hop, self._hidden)


class Rgcn(Network):
    """z_i' = ReLU(z_i Θ_type(i) + b_type(i) + Σ_r mean_{j ∈ N_r(i)} z_j Θ_r)

    r is a relation in one direction. The last layer has no ReLU.
    """

    title = "R-GCN"
    sampler = RelationMeanSampler
    embeds_all_types = False

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        schema, plan, config = spec.schema, spec.plan, spec.config
        width, types, later = config.hidden, len(schema.node_types), range(config.layers - 1)
        sources = [plan.spaces[etype.src] for etype in schema.etypes]
        self.first_etypes = InputProjection("channels", plan, sources, width, config.dropout)
        self.first_self = InputProjection("whole", plan, plan.spaces, width, config.dropout)
        self.etype_weights = nn.ParameterList(glorot(len(sources), width, width) for _ in later)
        self.self_weights = nn.ParameterList(glorot(types, width, width) for _ in later)
        # Flat, because the optimizer takes every matrix for a weight, and decays it.
        self.biases = nn.ParameterList(torch.zeros(types * width) for _ in range(config.layers))

    def _combine(self, layer: int, layout: Layout, etypes: Tensor, own: State) -> State:
        biases = self.biases[layer].view(len(own), -1).to(etypes.dtype)
        biased = torch.cat(list(map(torch.add, own, biases)))
        return [self.activate(layer, biased + layout.collect @ etypes)]

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        assert isinstance(inputs.layout, TypedLayout)
        own = self.first_self(inputs, learned, self.device).split(inputs.layout.type_sizes)
        return self._combine(0, inputs.layout, self.first_etypes(inputs, learned, self.device), own)

    def later_layer(self, layer: int, layout: Layout, operators: Operators, state: State) -> State:
        assert isinstance(layout, TypedLayout)
        rows = self.drop(state[0])
        means = (operators.channels @ rows).to(self.device).split(layout.channel_sizes)
        own = (operators.whole @ rows).to(self.device).split(layout.type_sizes)
        return self._combine(
            layer,
            layout,
            project_groups(means, self.etype_weights[layer - 1].unbind()),
            list(map(project, own, self.self_weights[layer - 1])),
        )

    @torch.no_grad()
    def zero_unreached(self, sampler: Sampler, seeds: np.ndarray) -> None:
        graph, fields = sampler.graph, sampler.receptive_field(seeds, self.depth - 1)
        for etypes, types, nodes in zip(
            self.etype_weights, self.self_weights, fields, strict=False
        ):
            typed = graph.by_type(nodes)
            for weight, etype, adjacency in zip(
                etypes, graph.schema.etypes, graph.adjacency, strict=True
            ):
                weight *= bool(adjacency.degree.take(typed[etype.dst]).any())
            for weight, own in zip(types, typed, strict=True):
                weight *= len(own) > 0
