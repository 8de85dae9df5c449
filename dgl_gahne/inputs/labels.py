"""Training labels, carried along each path to the other nodes of the labelled type."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import TRAIN
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.paths import Rows, paths_from, unit_rows

_RIDGE = 3.0
_INTERCEPT = 0.1  # added to every similarity, so that class frequencies are fitted too
_SCALE = 3.0  # the ridge shrinks its estimates well below the size of other inputs
_NODES_IN_CHUNK = 4096
_AUTO_SHARE, _AUTO_PATHS, _AUTO_VALUES = 0.5, 32, 1 << 26
# Each path inverts a matrix [training nodes, training nodes].
_AUTO_KNOWN, _MOST_KNOWN = 4_000, 10_000


@dataclass(frozen=True)
class KnownLabels:
    """The training labels by id. A model keeps them, so it needs none from a changed graph."""

    ids: list[str]
    labels: list[list[int]]  # for each id, outputs of the classifier
    classes: int

    @classmethod
    def of(cls, graph: PreparedGraph) -> "KnownLabels":
        assert graph.labels is not None
        nodes = np.flatnonzero(graph.labels.split == TRAIN)
        ids = graph.text_ids(graph.schema.type_number(graph.labels.node_type), nodes)
        values = graph.labels.values[nodes]
        labels = [np.flatnonzero(v).tolist() if v.ndim else [int(v)] for v in values]
        return cls(ids.to_pylist(), labels, graph.trained_classes)

    def find(self, graph: PreparedGraph, node_type: int) -> tuple[np.ndarray, np.ndarray]:
        """Those that `graph` has: their sorted numbers, and their targets [nodes, classes]."""
        present = graph.text_ids(node_type)
        records = pc.index_in(present, pa.array(self.ids, present.type)).fill_null(-1).to_numpy()
        nodes = np.flatnonzero(records >= 0)
        targets = np.zeros((len(nodes), self.classes))
        for row, record in zip(targets, records[nodes], strict=True):
            row[self.labels[record]] = 1
        return nodes, targets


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
    return model.label_share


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


def label_inputs(graph: PreparedGraph, node_type: int, known: KnownLabels) -> Tensor:
    """[the type's nodes, paths times classes]. No node's row depends on its own label."""
    nodes, targets = known.find(graph, node_type)
    paths = paths_from(graph.schema, graph.widths, node_type)
    table = np.zeros((graph.counts[node_type], len(paths), known.classes), np.float32)
    # Centred on a constant: the labels' own mean would hold a trace of each of them.
    targets = _SCALE * (targets - 1 / known.classes)
    for index, path in enumerate(paths):
        _estimate(unit_rows(graph, node_type, path, nodes), nodes, targets, table[:, index])
    return torch.from_numpy(table).flatten(1)
