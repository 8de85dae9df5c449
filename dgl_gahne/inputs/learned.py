"""Where learned inputs stand in their table.

With an identity input, a first-layer Θ is a table with a row a node. One array holds them all:
for each channel a row a member, then for the whole graph a row a node.
"""

from collections.abc import Iterator

import numpy as np

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph

_WHOLE_GRAPH = -1


class LearnedColumns:
    """The row of the learned table that each node has in each branch."""

    def __init__(
        self, graph: PreparedGraph, plan: InputPlan, channels: bool = True, whole: bool = True
    ) -> None:
        """A model that reads only one of the two parts leaves the other out."""
        self._graph = graph
        self._etype_starts: dict[int, int] = {}
        self._type_starts: dict[int, int] = {}
        self.rows = 0
        for index, etype in enumerate(graph.schema.etypes):
            if channels and plan.is_learned(etype.dst):
                self._etype_starts[index] = self.rows
                self.rows += graph.adjacency[index].members
        for node_type, count in enumerate(graph.counts):
            if whole and plan.is_learned(node_type):
                self._type_starts[node_type] = self.rows
                self.rows += count
        if self.rows > np.iinfo(np.int32).max:
            raise GahneError(
                f"Learned inputs would need {self.rows:,} rows, and the limit is 2.1 billion. "
                "Give the nodes features, and set model.inputs=mean."
            )

    def in_channel(self, etype: int, nodes: np.ndarray) -> np.ndarray | None:
        if etype not in self._etype_starts:
            return None
        return self._graph.adjacency[etype].slot.take(nodes) + self._etype_starts[etype]

    def in_whole(self, node_type: int, nodes: np.ndarray) -> np.ndarray | None:
        return nodes + self._type_starts[node_type] if node_type in self._type_starts else None

    def owners(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """The table's parts in order: the channel (-1: whole graph), the type and its nodes."""
        for index in self._etype_starts:
            etype = self._graph.schema.etypes[index]
            yield etype.channel, etype.dst, np.flatnonzero(self._graph.adjacency[index].slot >= 0)
        for node_type in self._type_starts:
            yield _WHOLE_GRAPH, node_type, np.arange(self._graph.counts[node_type])
