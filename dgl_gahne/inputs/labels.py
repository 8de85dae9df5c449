"""Label inputs: what the training labels of other nodes suggest for each node of the labelled type.

There is a block for each view, from a ridge regression, and one for each number of hops, from
averaging the labels over that many. The training nodes fall into folds by a hash of their ids, and
each gets the values that were computed without its fold. So no node's own label reaches it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
import torch
from torch import Tensor

from dgl_gahne.graph.data import TRAIN
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.merged import add_neighbour_sums, degrees
from dgl_gahne.inputs.ridge import Ridge
from dgl_gahne.inputs.views import Scales, Views, most_views
from dgl_gahne.ops.sparse import Sparse
from dgl_gahne.runtime import memory
from dgl_gahne.storage import cache, files
from dgl_gahne.storage.vector_files import positions_among

_HOPS = (1, 2, 3, 4)
_MOST_DIRECT = 8  # relations within the type, whose neighbours' labels get a block each
_FEWEST_FOLDS, _MOST_FOLDS = 2, 5
# Multiply-adds with sparse entries, of which two cores do about 4e9 a second. Past these, a graph
# gets fewer folds and fewer iterations.
_WORK_OF_HOP, _WORK_OF_VIEW = 5e9, 2e9
_LEAST_CODE_WIDTH, _CODED_VALUES = 64, 1 << 25
_FLOAT32_VALUES = 1 << 26  # a larger table is float16
_RIDGE_SCALE, _HOP_SCALE = 3, 2  # to a size near 1


@dataclass(frozen=True)
class KnownLabels:
    """The training labels by id. A model keeps them, so it needs none from a changed graph."""

    ids: list[str]
    labels: list[list[int]]  # for each id, outputs of the classifier
    classes: int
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
        return cls(ids.to_pylist(), labels, graph.trained_classes, Scales.of(graph))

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
    return torch.nn.functional.normalize(torch.from_numpy(frame.U @ frame.Vh).float())


class _Averages:
    """The mean label at the end of random walks from each node of a type."""

    def __init__(self, graph: PreparedGraph, node_type: int) -> None:
        self._graph, self._type, etypes = graph, node_type, graph.schema.etypes
        within = [n for n, etype in enumerate(etypes) if etype.src == etype.dst == node_type]
        self._hops = [hops for hops in _HOPS if within or hops % 2 == 0]
        self._direct = within[:_MOST_DIRECT] if len(etypes) > 1 else []
        self.blocks = len(self._hops) + len(self._direct)

    def __call__(self, nodes: np.ndarray, targets: Tensor) -> Iterator[Tensor]:
        """For each block [the type's nodes, width + 1]: summed targets, and last their weight."""
        graph, own = self._graph, slice(*self._graph.offsets[self._type : self._type + 2])
        rows, degree = torch.zeros(graph.num_nodes, targets.shape[1] + 1), degrees(graph)
        rows[own][torch.from_numpy(nodes)] = torch.nn.functional.pad(targets, (0, 1), value=1)
        for number in self._direct:
            matrix = graph.adjacency[number].matrix(graph.counts[self._type])
            yield Sparse.from_scipy(matrix).multiply(rows[own])
        spare = torch.empty_like(rows)
        for hops in range(1, self._hops[-1] + 1):
            # D^-½ A D^-½, up to a last factor that the mean divides out.
            rows *= (degree.rsqrt() if hops == 1 else 1 / degree).nan_to_num(posinf=0)
            ends = (self._type if hops == end else None for end in (1, self._hops[-1]))
            rows, spare = add_neighbour_sums(graph, rows, spare.zero_(), *ends), rows
            if hops in self._hops:
                yield rows[own]


def working_bytes(graph: PreparedGraph, width: int) -> int:
    """About what computing them holds in memory: weighted copies of the edges, and a few tables."""
    return 24 * graph.num_edges + 24 * graph.num_nodes * width


def stored_bytes(graph: PreparedGraph, node_type: int, width: int) -> int:
    """About the size of their file."""
    blocks = most_views(graph, node_type) + _Averages(graph, node_type).blocks
    values = graph.counts[node_type] * blocks * width
    return values * (4 if values <= _FLOAT32_VALUES else 2)


def _fill(
    graph: PreparedGraph, node_type: int, known: KnownLabels, width: int, create: cache.Create
) -> None:
    memory.require(working_bytes(graph, width), "the label inputs (model.label_share) need")
    nodes, indicator = known.find(graph, node_type)
    targets = torch.from_numpy(indicator @ class_codes(known.classes, width).numpy())
    scales = known.scales or Scales.of(graph)
    views, averages = Views(graph, node_type, scales).all(), _Averages(graph, node_type)
    shape = graph.counts[node_type], len(views) + averages.blocks, width
    table = torch.from_numpy(create(shape, "f4" if np.prod(shape) <= _FLOAT32_VALUES else "f2"))
    count = int(np.clip(_WORK_OF_HOP / (scales.edges * width + 1), _FEWEST_FOLDS, _MOST_FOLDS))
    folds = (id_hashes(graph, node_type, nodes) % np.uint64(count)).astype(np.int64)
    work = _WORK_OF_VIEW * (1 + graph.num_edges) / (1 + scales.edges)
    for block in range(len(views)):
        with memory.keeping_freed_memory():
            table[:, block] = (
                Ridge(views.pop(0), nodes)
                .cross_fit(targets, torch.from_numpy(folds), count, work)
                .mul_(_RIDGE_SCALE)
            )
    for fold in range(-1, count):  # first all nodes from all labels, then each fold without its own
        chosen = torch.from_numpy(nodes[folds == fold]) if fold >= 0 else slice(None)
        sums = averages(nodes[folds != fold], targets[torch.from_numpy(folds != fold)])
        for block, rows in enumerate(sums, start=shape[1] - averages.blocks):
            rows = rows[chosen]
            means = rows[:, :-1] / rows[:, -1:].clamp_min(1e-30)
            # The root lets a rare class be seen beside a common one.
            means = means.sqrt_() if known.classes == width else means
            table[chosen, block] = means.mul_(_HOP_SCALE).to(table.dtype)


def label_inputs(
    graph: PreparedGraph, node_type: int, known: KnownLabels, width: int
) -> np.ndarray:
    """[the type's nodes, blocks, width]. They are computed once, and kept beside the graph."""
    digest = files.digest([node_type, known.ids, known.labels, repr(known.scales)])
    fill = partial(_fill, graph, node_type, known, width)
    return cache.array(graph.folder / f"labels-{width}-{digest}.npy", "the label inputs", fill)
