"""Whether the linked nodes of one type are alike: friends are, and buyers and sellers are not."""

import numpy as np

from dgl_gahne.graph.prepared import PreparedGraph

_DRAWN_EDGES = 100_000


def shared_neighbours(graph: PreparedGraph, channel: int) -> np.ndarray:
    """[2]: how much the ends of a same-type relation's edges have in common, and how much the same
    ends have when they are paired at random. Both are estimated sums over the edges.

    A neighbour of both ends, in any one relation, counts as one over its number of such links.
    """
    rng, schema, totals = np.random.default_rng(0), graph.schema, np.zeros(2)
    edges, node_type = graph.relation(channel), schema.etypes[schema.etype_of(channel)].dst
    if not len(others := np.flatnonzero(edges.src != edges.dst)):
        return totals
    drawn = rng.choice(others, _DRAWN_EDGES)
    first, second = rng.permuted(np.stack([edges.src[drawn], edges.dst[drawn]]), axis=0)
    for etype in (number for number, each in enumerate(schema.etypes) if each.dst == node_type):
        linked = graph.linked(etype)
        degree, uses = np.diff(linked.indptr), np.bincount(linked.indices)
        start, end = first[degree[first] > 0], second[degree[first] > 0]
        via = linked.indices[linked.indptr[start] + rng.integers(degree[start])]
        # An end is no third node, and a node that is paired with itself shares everything.
        is_third = (schema.etypes[etype].src != node_type) | ((via != start) & (via != end))
        for index, partner in enumerate((end, rng.permutation(end))):
            if (counted := is_third & (partner != start)).any():
                shared = np.asarray(linked[partner[counted], via[counted]]).ravel()
                totals[index] += (shared / uses[via[counted]]).sum()
    return totals * len(others) / _DRAWN_EDGES
