"""What the nodes of one type reach along each short path of relations."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.schema import Schema

Path = tuple[int, ...]  # edge types, the nearest first; none stands for the nodes' own features
# Nodes, by their numbers within the type, to [nodes, columns]: sparse, or dense for features.
Rows = Callable[[np.ndarray], sparse.csr_matrix | np.ndarray]

# A path that went on through a hub would reach much of the graph, and say little.
_MOST_ONWARD_NEIGHBOURS = 100


def paths_from(schema: Schema, widths: tuple[int, ...], node_type: int) -> list[Path]:
    """Own features, each relation, and each pair of relations that does not turn straight back."""
    paths: list[Path] = [()] if widths[node_type] else []
    for first, near in enumerate(schema.etypes):
        if near.dst == node_type:
            paths.append((first,))
            paths += [
                (first, second)
                for second, far in enumerate(schema.etypes)
                if far.dst == near.src and second != near.reverse
            ]
    return paths


def _etype_matrix(graph: PreparedGraph, number: int) -> sparse.csr_matrix:
    """[nodes that the edge type leads into, nodes that it comes from]"""
    etype, edges = graph.schema.etypes[number], graph.adjacency[number]
    weights = np.ones(len(edges.sources)) if edges.weights is None else edges.weights
    shape = graph.counts[etype.dst], graph.counts[etype.src]
    matrix = sparse.csr_matrix((weights, edges.sources, edges.indptr), shape, float, copy=True)
    matrix.sum_duplicates()
    return matrix


def _path_counts(graph: PreparedGraph, node_type: int, path: Path) -> Rows:
    near, *onward = (_etype_matrix(graph, etype) for etype in path)
    onward = [sparse.diags(1.0 * (m.getnnz(1) <= _MOST_ONWARD_NEIGHBOURS)) @ m for m in onward]
    # A node that reaches itself overlaps with the nodes it is linked to, not only with theirs.
    returns = graph.schema.etypes[path[-1]].src == node_type
    itself = sparse.identity(graph.counts[node_type], format="csr")

    def counts(nodes: np.ndarray) -> sparse.csr_matrix:
        rows = near[nodes] @ onward[0] if onward else near[nodes]
        return rows + itself[nodes] if returns else rows

    return counts


def _of_unit_length(rows: sparse.csr_matrix | np.ndarray) -> sparse.csr_matrix | np.ndarray:
    squares = rows**2 if isinstance(rows, np.ndarray) else rows.multiply(rows)
    lengths = np.sqrt(np.asarray(squares.sum(axis=1)).ravel())
    return sparse.diags(1 / np.where(lengths > 0, lengths, 1)) @ rows


def unit_rows(graph: PreparedGraph, node_type: int, path: Path, known: np.ndarray) -> Rows:
    """Rows whose products are cosines. What many of the `known` nodes reach counts less (IDF)."""
    if not path:
        features = graph.spaces[node_type].table
        return lambda nodes: _of_unit_length(features[nodes].astype(float))
    counts = _path_counts(graph, node_type, path)
    reached_by = np.asarray((counts(known) > 0).sum(axis=0)).ravel()
    rarity = sparse.diags(1 + np.log((1 + len(known)) / (1 + reached_by)))
    return lambda nodes: _of_unit_length(counts(nodes) @ rarity)
