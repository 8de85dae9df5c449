"""Products with A = Σ A_t, all relations merged, straight from the prepared graph's arrays."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dgl_gahne.graph.prepared import Adjacency, PreparedGraph
from dgl_gahne.ops.sparse import as_tensor

_NODES_IN_CHUNK = 2048  # whose sums stay in the cache
_MOST_FILLING_HOPS = 8


def degrees(graph: PreparedGraph) -> Tensor:
    """[nodes, 1]: the row sums of A."""
    total = np.zeros(graph.num_nodes, np.float32)
    for etype, edges in zip(graph.schema.etypes, graph.adjacency, strict=True):
        total[graph.offsets[etype.dst] : graph.offsets[etype.dst + 1]] += edges.degree
    return torch.from_numpy(total)[:, None]


def _sums_of_chunk(edges: Adjacency, start: int, rows: Tensor) -> Tensor:
    bounds = as_tensor(edges.indptr[start : start + _NODES_IN_CHUNK + 1])
    part = slice(int(bounds[0]), int(bounds[-1]))
    weights = None if edges.weights is None else as_tensor(edges.weights)[part].to(rows.dtype)
    return functional.embedding_bag(
        as_tensor(edges.sources)[part],
        rows,
        bounds - bounds[0],
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )


def sums_along(graph: PreparedGraph, etype: int, rows: Tensor, out: Tensor | None = None) -> Tensor:
    """`out += A_t @ rows` for one edge type, from a row for each node of its source type."""
    edges = graph.adjacency[etype]
    out = torch.zeros(len(edges.degree), rows.shape[1]) if out is None else out
    for start in range(0, len(edges.degree) if len(edges.sources) else 0, _NODES_IN_CHUNK):
        out[start : start + _NODES_IN_CHUNK] += _sums_of_chunk(edges, start, rows)
    return out


def neighbour_sums(graph: PreparedGraph, rows: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """`A @ rows` in float32, for one range of the global numbers after another."""
    sources, etypes = rows.split(graph.counts), graph.schema.etypes
    for node_type, (first, stop) in enumerate(pairwise(graph.offsets.tolist())):
        into = [
            (edges, sources[etype.src])
            for etype, edges in zip(etypes, graph.adjacency, strict=True)
            if etype.dst == node_type and len(edges.sources)
        ]
        for start in range(first, stop, _NODES_IN_CHUNK):
            sums = torch.zeros(min(_NODES_IN_CHUNK, stop - start), rows.shape[1])
            for edges, table in into:
                sums += _sums_of_chunk(edges, start - first, table)
            yield slice(start, start + len(sums)), sums


def add_neighbour_sums(
    graph: PreparedGraph, rows: Tensor, out: Tensor, src: int | None = None, dst: int | None = None
) -> Tensor:
    """`out += A @ rows`, for tables [nodes, width] in the order of the global numbers.

    `src` and `dst` keep only the edges from, or into, that node type.
    """
    sources, targets = rows.split(graph.counts), out.split(graph.counts)
    for number, etype in enumerate(graph.schema.etypes):
        if src in (None, etype.src) and dst in (None, etype.dst):
            sums_along(graph, number, sources[etype.src], targets[etype.dst])
    return out


def fill_unknown(graph: PreparedGraph, table: np.ndarray, known: np.ndarray) -> None:
    """Overwrite the rows of `table` [nodes, width] that are not `known` [nodes].

    A node takes the weighted mean of its known neighbours, and then counts as known itself. One
    that is near no known node takes the mean of its type.
    """
    rows, filled = torch.from_numpy(table), known.copy()
    table[~known] = 0
    for _ in range(0 if known.all() else _MOST_FILLING_HOPS):
        counted = torch.from_numpy(filled).float()[:, None]
        totals = add_neighbour_sums(graph, counted, torch.zeros_like(counted))
        if not len(reached := np.flatnonzero(~filled & (totals[:, 0] > 0).numpy())):
            break
        sums = add_neighbour_sums(graph, rows, torch.zeros_like(rows))
        table[reached], filled[reached] = sums.numpy()[reached] / totals.numpy()[reached], True
    for start, stop in pairwise(graph.offsets):
        if not filled[start:stop].all() and filled.any():
            own = table[start:stop]
            peers = own[filled[start:stop]] if filled[start:stop].any() else table[known]
            own[~filled[start:stop]] = peers.mean(axis=0, dtype=float)
