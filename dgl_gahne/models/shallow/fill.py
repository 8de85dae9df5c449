"""Vectors for the nodes that no walk reached, or that came after training."""

from itertools import pairwise

import numpy as np
import scipy.sparse

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.models.shallow.edges import merge_etypes

_MOST_HOPS = 8


def fill_unknown(graph: PreparedGraph, table: np.ndarray, known: np.ndarray) -> None:
    """Overwrite the rows of `table` [nodes, width] that are not `known` [nodes].

    A node takes the weighted mean of its known neighbours, and then counts as known itself. One
    that is near no known node takes the mean of its type.
    """
    if known.all():
        return
    edges = merge_etypes(graph, range(len(graph.adjacency)))
    weights = np.ones(len(edges.dst)) if edges.weights is None else edges.weights.astype(float)
    links = scipy.sparse.csr_matrix((weights, edges.dst, edges.indptr), (len(table), len(table)))
    filled = known.copy()
    table[~known] = 0
    for _ in range(_MOST_HOPS):
        totals = links @ filled
        reached = np.flatnonzero(~filled & (totals > 0))
        shares = scipy.sparse.diags(1 / totals[reached]) @ links[reached].multiply(filled)
        table[reached], filled[reached] = shares.astype(np.float32) @ table, True
    for start, stop in pairwise(graph.offsets):
        if not filled[start:stop].all():
            own = table[start:stop]
            peers = own[filled[start:stop]] if filled[start:stop].any() else table[known]
            own[~filled[start:stop]] = peers.mean(axis=0, dtype=float)
