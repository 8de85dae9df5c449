"""`model.label_inputs: leave_one_out`, which stored runs have: exact, and cubic in the labels."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import TRAIN
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.schema import Schema

Path = tuple[int, ...]  # edge types, the nearest first; none stands for the nodes' own features
# Nodes, by their numbers within the type, to [nodes, columns]: sparse, or dense for features.
Rows = Callable[[np.ndarray], sparse.csr_matrix | np.ndarray]

# A path that went on through a hub would reach much of the graph, and say little.
_MOST_ONWARD_NEIGHBOURS = 100
_RIDGE = 3.0
_INTERCEPT = 0.1  # added to every similarity, so that class frequencies are fitted too
_SCALE = 3.0  # the ridge shrinks its estimates well below the size of other inputs
_NODES_IN_CHUNK = 4096
_AUTO_SHARE, _AUTO_PATHS, _AUTO_VALUES = 0.5, 32, 1 << 26
# Each path inverts a matrix [training nodes, training nodes].
_AUTO_KNOWN, _MOST_KNOWN = 4_000, 10_000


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
    shared = graph.adjacency[number].matrix(graph.counts[graph.schema.etypes[number].src])
    matrix = sparse.csr_matrix(shared, dtype=float, copy=True)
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


def _cosine_rows(graph: PreparedGraph, node_type: int, path: Path, known: np.ndarray) -> Rows:
    """Rows whose products are cosines. What many of the `known` nodes reach counts less (IDF)."""
    if not path:
        features = graph.spaces[node_type].table
        return lambda nodes: _of_unit_length(features[nodes].astype(float))
    counts = _path_counts(graph, node_type, path)
    reached_by = np.asarray((counts(known) > 0).sum(axis=0)).ravel()
    rarity = sparse.diags(1 + np.log((1 + len(known)) / (1 + reached_by)))
    return lambda nodes: _of_unit_length(counts(nodes) @ rarity)


def _estimate(rows: Rows, known: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` [nodes, classes] by a ridge regression of `targets` on the `known` nodes' rows.

    A known node gets what the regression gives when fitted without it, which has a closed form:
    y_i - a_i / G_ii, with G = (K + λI)⁻¹ and a = G y.
    """
    fitted = rows(known)
    kernel = fitted @ fitted.T
    kernel = (kernel if isinstance(kernel, np.ndarray) else kernel.toarray()) + _INTERCEPT
    kernel[np.diag_indices(len(known))] += _RIDGE
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(torch.from_numpy(kernel))).numpy()
    dual = inverse @ targets
    weights, intercept = fitted.T @ dual, _INTERCEPT * dual.sum(axis=0)
    for start in range(0, len(out), _NODES_IN_CHUNK):
        nodes = np.arange(start, min(start + _NODES_IN_CHUNK, len(out)))
        out[nodes] = rows(nodes) @ weights + intercept
    out[known] = targets - dual / inverse.diagonal()[:, None]


def leave_one_out(
    graph: PreparedGraph, node_type: int, nodes: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """[the type's nodes, paths, classes]. No node's row depends on its own label."""
    paths = paths_from(graph.schema, graph.widths, node_type)
    table = np.zeros((graph.counts[node_type], len(paths), targets.shape[1]), np.float32)
    # Centred on a constant: the labels' own mean would hold a trace of each of them.
    targets = _SCALE * (targets - 1 / targets.shape[1])
    for index, path in enumerate(paths):
        _estimate(_cosine_rows(graph, node_type, path, nodes), nodes, targets, table[:, index])
    return table


def label_share(model: ModelConfig, graph: PreparedGraph) -> float:
    """`model.label_share`, with `auto` settled."""
    if model.label_share == 0 or (labels := graph.labels) is None:
        return 0.0
    node_type, known = graph.schema.type_number(labels.node_type), len(graph.nodes_in(TRAIN))
    if not (paths := len(paths_from(graph.schema, graph.widths, node_type))):
        return 0.0
    if model.label_share == "auto":
        values = graph.counts[node_type] * paths * graph.trained_classes
        cheap = paths <= _AUTO_PATHS and values <= _AUTO_VALUES and known <= _AUTO_KNOWN
        # With several labels a node, the mix leaves more classes below the threshold: F1 falls.
        return _AUTO_SHARE if cheap and graph.is_small and not labels.multi_label else 0.0
    if known > _MOST_KNOWN:
        raise GahneError(
            f"model.label_share: label inputs take up to {_MOST_KNOWN:,} training nodes, "
            f"and this graph has {known:,}. Set it to 0."
        )
    return float(model.label_share)
