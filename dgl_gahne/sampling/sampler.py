"""Builds what the model reads, for a training batch and for a chunk of layer-wise inference."""

from collections.abc import Sequence

import numpy as np
import torch

from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.learned import LearnedColumns
from dgl_gahne.inputs.skip import SkipTables
from dgl_gahne.ops.sparse import Renumbering
from dgl_gahne.sampling.batch import Batch, Inputs, Layout, Operators, SkipInputs
from dgl_gahne.sampling.first_hop import ExactFirstHop, Features
from dgl_gahne.sampling.neighbours import Members, NeighbourSampler, members_among
from dgl_gahne.sampling.operators import (
    TypeColumns,
    build_layout,
    build_operators,
    prepare_gradients,
)

_NODES_IN_CHUNK = 1 << 16


class Sampler:
    """Nodes are given as sorted global numbers, and a fan-out of None takes all neighbours."""

    def __init__(
        self,
        graph: PreparedGraph,
        plan: InputPlan,
        order: int,
        fixed: Features | ExactFirstHop | None,
        own: SkipTables | None = None,
    ) -> None:
        self.graph, self.plan, self.order, self.fixed = graph, plan, order, fixed
        self.own = own
        self.learned = LearnedColumns(graph, plan)
        self.neighbours = NeighbourSampler(graph)
        self._hidden = TypeColumns(graph.schema, dict(enumerate(graph.offsets[:-1].tolist())))
        self._renumber = Renumbering(max(graph.num_nodes, self.learned.rows))

    def inputs(
        self, nodes: np.ndarray, fanout: int | None, dtype: torch.dtype = torch.float32
    ) -> Inputs:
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
            inputs.fixed = self.fixed.look_up(graph, typed, members, dtype)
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
        return None if self.own is None else self.own.look_up(self.graph.by_type(nodes))

    def batch(
        self,
        nodes: np.ndarray,
        fanouts: Sequence[int | None],
        mass: np.ndarray | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> Batch:
        """All layers for `nodes`, each reading just what the one before it computes.

        Given the `mass` of `nodes`, an earlier layer's is the share of their random walks that
        reach it. That adds up, so a mean by mass does not depend on how ranks share a batch.
        """
        layers, own = [], self.skip_inputs(nodes)
        for fanout in reversed(fanouts[1:]):
            layout, block = self.layer(nodes, fanout)
            nodes = self._compact(block)
            layers.append((self._finish(layout, mass), block))
            if mass is not None:
                mass = block.whole.to_scipy(len(nodes)).T @ mass
        inputs = self.inputs(nodes, fanouts[0], dtype)
        self._finish(inputs.layout, mass)
        if inputs.learned is not None:
            inputs.learned_rows = self._compact(inputs.learned)
        return Batch(inputs, layers[::-1], own)

    def _compact(self, block: Operators) -> np.ndarray:
        used = self._renumber(block.readers())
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
