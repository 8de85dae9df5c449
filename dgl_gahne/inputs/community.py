"""Columns that say where in the graph a node is, from its link vector.

A link vector also remembers the node's very edges, which is noise to a search for similar nodes.
Averaging over some hops takes that out. In a graph without communities the averages are all alike,
and so these columns stay small.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.merged import sums_along
from dgl_gahne.ops.indices import sample_rows

_HOPS = 6  # even, so that in a bipartite graph a node hears from its own side
_WEIGHT = 20  # of an average of unit vectors, against the link vectors' mean length
_MOST_FITTED = 100_000


def _relation_means(graph: PreparedGraph, rows: Tensor) -> Tensor:
    """The mean over a node's relations, which count alike, of its neighbours' mean in each."""
    total, relations = torch.zeros_like(rows), torch.zeros(len(rows), 1)
    sources, totals, counts = (each.split(graph.counts) for each in (rows, total, relations))
    for number, (etype, edges) in enumerate(zip(graph.schema.etypes, graph.adjacency, strict=True)):
        degree = torch.tensor(edges.degree)[:, None]
        totals[etype.dst].addcdiv_(sums_along(graph, number, sources[etype.src]), degree + 1e-30)
        counts[etype.dst].add_(degree > 0)
    return total.div_(relations.clamp_min(1))


def community_columns(graph: PreparedGraph, vectors: Tensor, basis: Tensor) -> np.ndarray:
    """[nodes, columns]. A `basis` [width, columns] of zeros is first set, in place, to the
    averages' principal axes. One from an earlier run keeps the columns comparable with that run's.
    """
    rows = functional.normalize(vectors)
    for _ in range(_HOPS):
        rows = _relation_means(graph, rows)
    linked = torch.from_numpy(graph.has_edges())[:, None]
    for own, counted in zip(rows.split(graph.counts), linked.split(graph.counts), strict=True):
        own.sub_(own.sum(dim=0) / counted.sum().clamp_min(1)).mul_(counted)
    if not basis.any():
        sample = rows[sample_rows(len(rows), _MOST_FITTED)].double()
        axes = torch.linalg.eigh(sample.T @ sample)[1][:, -basis.shape[1] :]
        axes *= axes.gather(
            0, axes.abs().argmax(dim=0, keepdim=True)
        ).sign()  # whatever the rounding
        basis.copy_(axes * _WEIGHT * vectors.norm(dim=1).mean())
    return (rows @ basis.cpu()).numpy()
