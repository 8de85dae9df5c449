"""Embeddings for the types that a model does not embed: means over the nearest labelled nodes."""

from functools import cached_property
from typing import Any

import numpy as np

from dgl_gahne.graph.input_plan import feature_routes
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.ops.sparse import Entries, Sparse
from dgl_gahne.sampling.metapaths import by_priority, path_ends


class StandIns:
    """A node stands for the labelled type's nodes at the end of one shortest path of types."""

    def __init__(self, graph: PreparedGraph, labelled: int) -> None:
        self._graph, self._labelled, etypes = graph, labelled, graph.schema.etypes
        self._routes = {labelled: [labelled]}
        embedded = [node_type == labelled for node_type in range(len(graph.counts))]
        for node_type, inward in feature_routes(graph.schema, embedded).items():
            self._routes[node_type] = [node_type, *self._routes[etypes[inward[0]].src]]
        self._ends: dict[int, Any] = {}  # of one type at a time: chunks come in order of type

    @cached_property
    def _order(self) -> np.ndarray:
        return by_priority(self._graph, self._labelled)

    def _ends_of(self, node_type: int) -> Any:
        if node_type not in self._ends:
            self._ends = {node_type: path_ends(self._graph, self._routes[node_type], self._order)}
        return self._ends[node_type]

    def means(self, nodes: np.ndarray) -> Sparse:
        """[nodes, the labelled type's nodes]. A node that reaches none has an empty row."""
        typed = self._graph.by_type(nodes)
        starts = starts_of(list(map(len, typed)))
        entries: list[Entries] = []
        for node_type, own in enumerate(typed):
            if len(own) and node_type in self._routes:
                ends = self._ends_of(node_type)[own]
                sizes = np.diff(ends.indptr)
                rows = np.repeat(np.arange(len(own)), sizes)
                entries.append((rows + starts[node_type], ends.indices, 1 / sizes.take(rows)))
        return Sparse.from_entries(entries, len(nodes))
