"""Builds what the model reads, for a training batch and for a chunk of layer-wise inference."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.learned import LearnedColumns
from dgl_gahne.ops.sparse import compact, take_rows
from dgl_gahne.sampling.batch import Batch, Inputs, Layout, Operators, SkipInputs
from dgl_gahne.sampling.first_hop import ExactFirstHop, Features, side_by_side
from dgl_gahne.sampling.neighbours import Members, NeighbourSampler, members_among
from dgl_gahne.sampling.operators import (
    TypeColumns,
    build_layout,
    build_operators,
    prepare_gradients,
)
from dgl_gahne.sampling.skip import SkipTables

_NODES_IN_CHUNK = 1 << 16


class Sampler:
    """Builds the operators of both of GAHNE's branches. Other networks narrow or replace them.

    Nodes are given as sorted global numbers, and a fan-out of None takes all neighbours.
    """

    # Which branch's operators and learned rows are built. The other's operator has no entries.
    channels: ClassVar[bool] = True
    whole: ClassVar[bool] = True
    caches_first_hop: ClassVar[bool] = True  # whether `fixed` may be an `ExactFirstHop`

    def __init__(
        self,
        graph: PreparedGraph,
        plan: InputPlan,
        config: ModelConfig,
        fixed: Features | ExactFirstHop | None = None,
        skip: SkipTables | None = None,
        order: int = 1,
    ) -> None:
        self.graph, self.plan, self.order, self.fixed, self.skip = graph, plan, order, fixed, skip
        self.neighbours = NeighbourSampler(self.sampled_graph(graph, config))
        self.learned = LearnedColumns(self.neighbours.graph, plan, self.channels, self.whole)
        starts = dict(enumerate(graph.offsets[:-1].tolist()))
        self._hidden = TypeColumns(graph.schema, starts, self.channels, self.whole)

    @classmethod
    def sampled_graph(cls, graph: PreparedGraph, config: ModelConfig) -> PreparedGraph:
        """The graph whose edges the layers read."""
        return graph

    @classmethod
    def learned_rows(cls, graph: PreparedGraph, plan: InputPlan, config: ModelConfig) -> int:
        return LearnedColumns(graph, plan, cls.channels, cls.whole).rows

    def _space_rows(self, node_type: int) -> list[tuple[Tensor, int]]:
        """For each of a type's spaces, its table and the type's first row there."""
        assert isinstance(self.fixed, Features)
        return [
            (self.fixed.tables[space], self.graph.spaces[space].starts[node_type])
            for space in self.plan.spaces[node_type]
        ]

    def _features(self, node_type: int, nodes: np.ndarray) -> Tensor:
        """[nodes, the width of the type's spaces]: X itself, before any hop."""
        parts = [take_rows(table, nodes + start) for table, start in self._space_rows(node_type)]
        return side_by_side(parts, len(nodes))

    def inputs(self, nodes: np.ndarray, fanout: int | None) -> Inputs:
        """The first layer's input. Learned columns are rows of the whole table."""
        graph, typed = self.graph, self.graph.by_type(nodes)
        members: Sequence[Members]
        if self.plan.has_learned or isinstance(self.fixed, Features):
            hops = self.neighbours.incoming(typed, fanout, self.order)
            members = hops[0]
        else:  # everything is cached, so no edge is read
            etypes = zip(graph.schema.etypes, graph.adjacency, strict=True)
            members = [members_among(adjacency, typed[etype.dst]) for etype, adjacency in etypes]
        inputs = Inputs(build_layout(graph.schema, typed, members))
        if isinstance(self.fixed, ExactFirstHop):
            inputs.fixed = self.fixed.look_up(graph, typed, members)
        elif self.fixed is not None:
            inputs.fixed = self.fixed.propagate(graph, self.plan, typed, hops)
        if self.plan.has_learned:
            inputs.learned = build_operators(graph.schema, typed, hops, self.learned)
        return inputs

    def layer(self, nodes: np.ndarray, fanout: int | None) -> tuple[Layout, Operators]:
        """A later layer's operators. Columns are global numbers."""
        schema, typed = self.graph.schema, self.graph.by_type(nodes)
        hops = self.neighbours.incoming(typed, fanout, self.order)
        return build_layout(schema, typed, hops[0]), build_operators(
            schema, typed, hops, self._hidden
        )

    def skip_inputs(self, nodes: np.ndarray) -> SkipInputs | None:
        return self.skip.look_up(self.graph.by_type(nodes)) if self.skip else None

    def batch(
        self, nodes: np.ndarray, fanouts: Sequence[int | None], mass: np.ndarray | None = None
    ) -> Batch:
        """All layers for `nodes`, each reading just what the one before it computes.

        Given the `mass` of `nodes`, an earlier layer's is the share of their random walks that
        reach it. That adds up, so a mean by mass does not depend on how ranks share a batch.
        """
        layers, skip = [], self.skip_inputs(nodes)
        for fanout in reversed(fanouts[1:]):
            layout, block = self.layer(nodes, fanout)
            nodes = self._compact(block)
            layers.append((self._finish(layout, mass), block))
            if mass is not None:
                mass = block.whole.to_scipy(len(nodes)).T @ mass
        inputs = self.inputs(nodes, fanouts[0])
        self._finish(inputs.layout, mass)
        if inputs.learned is not None:
            inputs.learned_rows = self._compact(inputs.learned)
        return Batch(inputs, layers[::-1], skip)

    def _compact(self, block: Operators) -> np.ndarray:
        used = compact(block.readers())
        prepare_gradients(block, len(used))
        return used

    @staticmethod
    def _finish(layout: Layout, mass: np.ndarray | None) -> Layout:
        layout.collect.build_transpose(sum(layout.channel_sizes))
        layout.mass = None if mass is None else torch.from_numpy(mass)
        return layout

    def receptive_field(self, nodes: np.ndarray, layers: int) -> list[np.ndarray]:
        """For each of the last `layers` layers, the nodes it must compute to embed `nodes`."""
        fields = [nodes]
        for _ in range(layers - 1):
            needed = np.full(self.graph.num_nodes, len(fields[0]) == self.graph.num_nodes)
            if not needed.all():
                for chunk in self.graph.chunks(fields[0], _NODES_IN_CHUNK):
                    for matrix in self.layer(chunk, None)[1].readers():
                        needed[matrix.columns.numpy()] = True
            fields.insert(0, np.flatnonzero(needed).astype(np.int32))
        return fields

    def channels_of(self, nodes: np.ndarray) -> list[bool]:
        """For each channel, whether any of `nodes` is a member."""
        typed = self.graph.by_type(nodes)
        found = [False] * len(self.graph.schema.channels)
        for etype, adjacency in zip(self.graph.schema.etypes, self.graph.adjacency, strict=True):
            found[etype.channel] |= len(members_among(adjacency, typed[etype.dst]).nodes) > 0
        return found
