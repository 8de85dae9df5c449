"""Label inputs: what the training labels of other nodes suggest for each node of the labelled type.

There is a block for each view, from a ridge regression; one for each number of hops, from averaging
the labels over that many; and one for each relation, from averaging the labels and, where there is
none, the regression's guess. The training nodes fall into folds by a hash of their ids, and each
gets the values that were computed without its fold. So no node's own label reaches it.
"""

from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
import torch
from torch import Tensor
from torch.nn import functional

from dgl_gahne.graph.data import TRAIN
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.averages import Averages
from dgl_gahne.inputs.ridge import Ridge
from dgl_gahne.inputs.views import Scales, Views, most_views
from dgl_gahne.runtime import memory
from dgl_gahne.storage import cache, files
from dgl_gahne.storage.vector_files import positions_among

_FEWEST_FOLDS, _MOST_FOLDS = 2, 5
# Multiply-adds with sparse entries, of which two cores do about 4e9 a second. Past these, a graph
# gets fewer folds and fewer iterations.
_WORK_OF_HOP, _WORK_OF_VIEW = 5e9, 2e9
_LEAST_CODE_WIDTH, _CODED_VALUES = 64, 1 << 25
_FLOAT32_VALUES = 1 << 26  # a larger table is float16
_NODES_IN_CHUNK = 8192
_RIDGE_SCALE, _MEAN_SCALE = 3, 2  # to a size near 1


@dataclass(frozen=True)
class KnownLabels:
    """The training labels by id. A model keeps them, so it needs none from a changed graph."""

    ids: list[str]
    labels: list[list[int]]  # for each id, outputs of the classifier
    classes: int
    multi_label: bool = False
    scales: Scales | None = None  # of the graph that they were trained on

    @classmethod
    def of(cls, graph: PreparedGraph) -> "KnownLabels":
        assert graph.labels is not None
        nodes = np.flatnonzero(graph.labels.split == TRAIN)
        ids = graph.text_ids(graph.schema.type_number(graph.labels.node_type), nodes)
        values = graph.labels.values[nodes]
        several = graph.labels.multi_label
        labels = (
            [np.flatnonzero(v).tolist() for v in values] if several else values[:, None].tolist()
        )
        return cls(ids.to_pylist(), labels, graph.trained_classes, several, Scales.of(graph))

    def find(
        self, graph: PreparedGraph, node_type: int
    ) -> tuple[np.ndarray, scipy.sparse.csr_matrix]:
        """Those that `graph` has: their sorted numbers, and 1 for each of [nodes, classes]."""
        present, lists = graph.text_ids(node_type), pa.array(self.labels, pa.list_(pa.int32()))
        records = positions_among(present, pa.array(self.ids, present.type))
        nodes, classes = np.flatnonzero(records >= 0), lists.flatten().to_numpy()
        arrays = np.ones(len(classes), np.float32), classes, lists.offsets.to_numpy()
        return nodes, scipy.sparse.csr_matrix(arrays, (len(lists), self.classes))[records[nodes]]


def id_hashes(graph: PreparedGraph, node_type: int, nodes: np.ndarray | None = None) -> np.ndarray:
    """[nodes] uint64, which do not change with the order of the nodes, or when others are added."""
    ids = graph.text_ids(node_type, nodes).to_numpy(zero_copy_only=False)
    return pd.util.hash_array(ids, categorize=False)


def code_width(classes: int, nodes: int, hidden: int) -> int:
    """The columns of a block: one a class, where the embedding and the table have room."""
    return min(classes, hidden, max(_LEAST_CODE_WIDTH, _CODED_VALUES // max(nodes, 1)))


def class_codes(classes: int, width: int) -> Tensor:
    """[classes, width]: the identity, or for more classes rows of length 1 that overlap little."""
    if classes <= width:
        return torch.eye(classes)
    # NumPy keeps this generator's numbers the same in every release.
    frame = np.linalg.svd(np.random.RandomState(0).randn(classes, width), full_matrices=False)
    return functional.normalize(torch.from_numpy(frame.U @ frame.Vh).float())


def working_bytes(graph: PreparedGraph, width: int) -> int:
    """About what computing them holds in memory: weighted copies of the edges, and a few tables."""
    return 24 * graph.num_edges + 24 * graph.num_nodes * width


def stored_bytes(graph: PreparedGraph, node_type: int, width: int) -> int:
    """About the size of their file."""
    blocks = most_views(graph, node_type) + Averages(graph, node_type).blocks
    values = graph.counts[node_type] * blocks * width
    return values * (4 if values <= _FLOAT32_VALUES else 2)


def _as_labels(predicted: Tensor, known: KnownLabels) -> Tensor:
    """A regression's predictions, which it shrinks, brought to the size of true labels."""
    if predicted.shape[1] < known.classes:
        return functional.normalize(predicted)
    if known.multi_label:
        return predicted.clamp_(0, 1)
    return functional.normalize(predicted.clamp_min_(0).square_(), p=1)


def _means(sums: Tensor, known: KnownLabels) -> Tensor:
    means = sums[:, :-1] / sums[:, -1:].clamp_min(1e-30)
    # The root lets a rare class be seen beside a common one.
    return (means.sqrt_() if means.shape[1] == known.classes else means).mul_(_MEAN_SCALE)


@memory.keeping_freed_memory()
def _fill(
    graph: PreparedGraph, node_type: int, known: KnownLabels, width: int, create: cache.Create
) -> None:
    memory.require(working_bytes(graph, width), "the label inputs (model.label_share) need")
    nodes, indicator = known.find(graph, node_type)
    targets = torch.from_numpy(indicator @ class_codes(known.classes, width).numpy())
    scales = known.scales or Scales.of(graph)
    views, averages = Views(graph, node_type, scales).all(), Averages(graph, node_type)
    joint, count = len(views) - 1, graph.counts[node_type]
    shape = count, len(views) + averages.blocks, width
    table = torch.from_numpy(create(shape, "f4" if np.prod(shape) <= _FLOAT32_VALUES else "f2"))
    fold_count = int(np.clip(_WORK_OF_HOP / (scales.edges * width + 1), _FEWEST_FOLDS, _MOST_FOLDS))
    folds = (id_hashes(graph, node_type, nodes) % np.uint64(fold_count)).astype(np.int64)
    work = _WORK_OF_VIEW * (1 + graph.num_edges) / (1 + scales.edges)
    fitting = targets, torch.from_numpy(folds), fold_count, work
    for block in range(joint):
        table[:, block] = Ridge(views.pop(0), count, nodes).cross_fit(*fitting).mul_(_RIDGE_SCALE)
    ridge = Ridge(views.pop(), count, nodes)
    predictions = [ridge.predict(weights) for weights, _ in ridge.without_each_fold(*fitting)]
    del ridge

    # A node outside training gets all folds together.
    others = torch.from_numpy(np.delete(np.arange(count), nodes))
    mean = torch.stack([rows[others] for rows in predictions]).mean(dim=0)
    table[others, joint] = mean.mul_(_RIDGE_SCALE).to(table)
    totals = torch.zeros(averages.blocks, len(others), width + 1)
    for fold in range(fold_count):
        held, used, predicted = (
            torch.from_numpy(nodes[folds == fold]),
            folds != fold,
            predictions.pop(0),
        )
        table[held, joint] = predicted[held].mul_(_RIDGE_SCALE).to(table)
        given, guesses = targets[torch.from_numpy(used)], _as_labels(predicted, known)
        guesses[torch.from_numpy(nodes[used])] = given
        blocks = chain(averages.over_hops(nodes[used], given), averages.over_relations(guesses))
        for block, sums in enumerate(blocks):
            for part in held.split(_NODES_IN_CHUNK):
                table[part, joint + 1 + block] = _means(sums.index_select(0, part), known).to(table)
            totals[block] += sums.index_select(0, others)
    for block, sums in enumerate(totals, start=joint + 1):
        table[others, block] = _means(sums, known).to(table)


def label_inputs(
    graph: PreparedGraph, node_type: int, known: KnownLabels, width: int
) -> np.ndarray:
    """[the type's nodes, blocks, width]. They are computed once, and kept beside the graph."""
    digest = files.digest([node_type, known.ids, known.labels, repr(known.scales)])
    fill = partial(_fill, graph, node_type, known, width)
    return cache.array(graph.folder / f"labels-{width}-{digest}.npy", "the label inputs", fill)
