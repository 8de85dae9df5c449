"""Embeddings for the types that a network does not embed: means over the nearest trained nodes."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial

import numpy as np

from dgl_gahne.graph.input_plan import feature_routes
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.ops.sparse import Entries, Sparse
from dgl_gahne.sampling.metapaths import by_priority, path_ends


class NearestMeans:
    """A node takes the mean over the trained nodes at the end of one shortest path of types."""

    def __init__(self, graph: PreparedGraph, trained: Sequence[int]) -> None:
        self._graph, self._routes = graph, {node_type: [node_type] for node_type in trained}
        starts = starts_of([graph.counts[node_type] for node_type in trained])
        self._starts = dict(zip(trained, starts, strict=False))
        is_trained = [node_type in trained for node_type in range(len(graph.counts))]
        for node_type, inward in feature_routes(graph.schema, is_trained).items():
            self._routes[node_type] = [node_type, *self._routes[graph.schema.etypes[inward[0]].src]]
        order, routes = cache(partial(by_priority, graph)), self._routes
        # Of one type at a time, since chunks come in order of type.
        self._ends = lru_cache(1)(lambda t: path_ends(graph, routes[t], order(routes[t][-1])))

    def means(self, nodes: np.ndarray) -> Sparse:
        """[nodes, the trained types' nodes]. A node that reaches none has an empty row."""
        typed = self._graph.by_type(nodes)
        starts = starts_of(list(map(len, typed)))
        entries: list[Entries] = []
        for node_type, route in self._routes.items():
            if len(typed[node_type]):
                ends = self._ends(node_type)[typed[node_type]]
                sizes = np.diff(ends.indptr)
                rows = np.repeat(np.arange(len(sizes)), sizes)
                columns = ends.indices + self._starts[route[-1]]
                entries.append((rows + starts[node_type], columns, 1 / sizes.take(rows)))
        return Sparse.from_entries(entries, len(nodes))
