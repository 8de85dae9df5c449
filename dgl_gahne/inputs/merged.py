"""Products with A = Σ A_t, which is all relations merged, and with one A_t."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.prepared import PreparedGraph, edge_chunks
from dgl_gahne.ops.sparse import as_tensor, row_sums

_NODES_IN_CHUNK = 8192  # whose sums stay in the cache
_MOST_FILLING_HOPS = 8


def degrees(graph: PreparedGraph) -> Tensor:
    """[nodes, 1]: the row sums of A."""
    total = np.zeros(graph.num_nodes, np.float32)
    for etype, edges in zip(graph.schema.etypes, graph.adjacency, strict=True):
        total[graph.offsets[etype.dst] : graph.offsets[etype.dst + 1]] += edges.degree
    return torch.from_numpy(total)[:, None]


def sums_along(graph: PreparedGraph, etype: int, rows: Tensor) -> Tensor:
    """`A_t @ rows` for one edge type, from a row for each node of its source type."""
    edges = graph.adjacency[etype]
    weights = None if edges.weights is None else as_tensor(edges.weights)
    return row_sums(as_tensor(edges.indptr), as_tensor(edges.sources), weights, rows)


class Merged:
    """A itself. Rows and columns are global numbers."""

    def __init__(self, graph: PreparedGraph) -> None:
        offsets, arcs = graph.offsets, sum(len(edges.sources) for edges in graph.adjacency)
        typed = list(zip(graph.schema.etypes, graph.adjacency, strict=True))
        index_type: type = np.int32 if arcs < 1 << 31 else np.int64
        indptr: np.ndarray = np.zeros(graph.num_nodes + 1, index_type)
        for etype, edges in typed:
            indptr[1 + offsets[etype.dst] :][: len(edges.degree)] += np.diff(edges.indptr)
        free = np.cumsum(indptr, out=indptr)[:-1].copy()  # each node's next place
        columns = np.empty(arcs, indptr.dtype)
        weighted = any(edges.weights is not None for edges in graph.adjacency)
        values = np.ones(arcs, np.float32) if weighted else None
        for etype, edges in typed:
            sizes, own = np.diff(edges.indptr), free[offsets[etype.dst] :]
            for start, stop in edge_chunks(sizes, _NODES_IN_CHUNK):
                part = slice(edges.indptr[start], edges.indptr[stop])
                shifts = own[start:stop] - edges.indptr[start:stop]
                places = np.repeat(shifts, sizes[start:stop]) + np.arange(part.start, part.stop)
                columns[places] = edges.sources[part] + offsets[etype.src]
                if values is not None and edges.weights is not None:
                    values[places] = edges.weights[part]
                own[start:stop] += sizes[start:stop]
        self._indptr, self._columns = as_tensor(indptr), as_tensor(columns)
        self._values = None if values is None else as_tensor(values)

    def in_chunks(self, rows: Tensor, nodes: slice | None = None) -> Iterator[tuple[slice, Tensor]]:
        """`(A @ rows)[nodes]`, for one range of the nodes after another."""
        first, last, _ = (nodes or slice(None)).indices(len(rows))
        for start in range(first, last, _NODES_IN_CHUNK):
            stop = min(start + _NODES_IN_CHUNK, last)
            bounds = self._indptr[start : stop + 1]
            part = slice(int(bounds[0]), int(bounds[-1]))
            values = None if self._values is None else self._values[part]
            yield (
                slice(start, stop),
                row_sums(bounds - bounds[0], self._columns[part], values, rows),
            )

    def __matmul__(self, rows: Tensor) -> Tensor:
        return row_sums(self._indptr, self._columns, self._values, rows)


def fill_unknown(graph: PreparedGraph, table: np.ndarray, known: np.ndarray) -> None:
    """Overwrite the rows of `table` [nodes, width] that are not `known` [nodes].

    A node takes the weighted mean of its known neighbours, and then counts as known itself. One
    that is near no known node takes the mean of its type.
    """
    rows, filled = torch.from_numpy(table), known.copy()
    if known.all():
        return
    table[~known], merged = 0, Merged(graph)
    for _ in range(_MOST_FILLING_HOPS):
        totals = (merged @ torch.from_numpy(filled).float()[:, None]).numpy()
        if not len(reached := np.flatnonzero(~filled & (totals[:, 0] > 0))):
            break
        table[reached], filled[reached] = (merged @ rows).numpy()[reached] / totals[reached], True
    for start, stop in pairwise(graph.offsets):
        if not filled[start:stop].all() and filled.any():
            own = table[start:stop]
            peers = own[filled[start:stop]] if filled[start:stop].any() else table[known]
            own[~filled[start:stop]] = peers.mean(axis=0, dtype=float)
