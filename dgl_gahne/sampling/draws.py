"""DGL's draw of neighbours, without the graph that `sample_neighbors` builds round its result.

Building that graph takes a millisecond under the GIL, which is longer than a batch's draw. So this
calls the routine underneath, whose arguments are the same in every release of DGL 2.
"""

from functools import cache
from typing import Any

import numpy as np
import torch

from dgl_gahne.graph.prepared import Adjacency
from dgl_gahne.ops.sparse import as_tensor
from dgl_gahne.runtime.dgl_import import dgl


@cache
def _array(*values: int) -> Any:
    return dgl.backend.to_dgl_nd(torch.tensor(values, dtype=torch.int64))


class EdgeDraws:
    """Of one edge type with so many `sources`. DGL reads its mapped arrays in place."""

    def __init__(self, adjacency: Adjacency, sources: int) -> None:
        indptr, columns = as_tensor(adjacency.indptr), as_tensor(adjacency.sources)
        # With no edge ids given, an edge's id is its position in `columns`.
        edges = {("from", "to", "into"): ("csc", (indptr, columns, columns[:0]))}
        self.graph = dgl.heterograph(edges, {"from": sources, "into": len(indptr) - 1})
        self._index_type = adjacency.indptr.dtype

    def __call__(self, nodes: np.ndarray, fanout: int, seed: int | None) -> np.ndarray:
        """The places of the drawn edges, grouped by node in the order of `nodes`."""
        if seed is not None:
            dgl.seed(seed)
        seeds = dgl.backend.to_dgl_nd(torch.from_numpy(nodes.astype(self._index_type)))
        # A single draw is the same with replacement, and then needs no pass over a node's edges.
        replace, unweighted = fanout == 1, [_array()]
        drawn = dgl.sampling.neighbor._CAPI_DGLSampleNeighbors(
            self.graph._graph, [_array(), seeds], _array(fanout), "in", unweighted, [], replace
        )
        return drawn.induced_edges[0].numpy()
