"""A graph as a data source delivers it. Any array may be memory-mapped."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dgl_gahne.graph.timeline import Period

WARNING = "warning: "  # a note that starts with it is shown as a warning
SPLITS = ("train", "valid", "test")
TRAIN, VALID, TEST = range(3)
NO_SPLIT = -1


def _take(record: Any, index: np.ndarray | slice) -> Any:
    """A copy of a dataclass, with only these entries of each of its arrays."""
    arrays = {name: a for name, a in vars(record).items() if isinstance(a, np.ndarray)}
    return replace(record, **{name: array[index] for name, array in arrays.items()})


@dataclass
class NodeSet:
    """The nodes of one type, numbered from 0."""

    count: int
    ids: pa.Array | pa.ChunkedArray | None = None  # as the user wrote them; None means 0, 1, ...
    features: np.ndarray | None = None  # [count, width], finite, float32 or float16
    # The columns of `features` that each of the user's columns became, as [start, stop).
    feature_spans: dict[str, tuple[int, int]] = field(default_factory=dict)
    # By name, the CSR matrices [count, a width] of which `features` holds only a projection.
    sparse: dict[str, Any] = field(default_factory=dict)
    time: np.ndarray | None = None  # [count]: since when each exists


@dataclass
class Relation:
    """Edges of one kind, each given once: reverse edges are added when the graph is prepared."""

    src_type: str
    name: str
    dst_type: str
    src: np.ndarray  # [edges], integer node numbers
    dst: np.ndarray  # [edges]
    weight: np.ndarray | None = None  # [edges], float32, finite and above 0
    time: np.ndarray | None = None  # [edges]: since when each exists

    def take(self, edges: np.ndarray | slice) -> "Relation":
        return _take(self, edges)


@dataclass
class Labels:
    """The target on one node type."""

    node_type: str
    classes: list[str] | list[int]
    # Single-label: [count] positions in `classes`, -1 without a label.
    # Multi-label: [count, classes] of bool, all False without a label.
    values: np.ndarray
    split: np.ndarray  # [count] int8: TRAIN, VALID, TEST, or NO_SPLIT, as every unlabelled node
    # For regression, [count] float64, NaN without a label. The classes are then ranges of these.
    numbers: np.ndarray | None = None
    # Dated labels have an entry for each *row* in all these arrays, and a node may have many rows.
    nodes: np.ndarray | None = None  # [rows] int32
    times: np.ndarray | None = None  # [rows]

    @property
    def multi_label(self) -> bool:
        return self.values.ndim == 2

    def take(self, entries: np.ndarray) -> "Labels":
        return _take(self, entries)


@dataclass
class HeldOutEdges:
    """Edges that are scored, and that are in none of the graph's relations."""

    relation: np.ndarray  # [edges]: positions in GraphData.relations; once prepared, channels
    src: np.ndarray  # [edges]: numbers within the relation's source type
    dst: np.ndarray  # [edges]
    # [edges, a count]: a benchmark's own wrong sources and destinations, to rank each edge among.
    wrong_src: np.ndarray | None = None
    wrong_dst: np.ndarray | None = None

    @classmethod
    def joined(cls, relations: list[Relation]) -> "HeldOutEdges":
        """From some edges of each of a graph's relations. Repeats count once."""
        rows = [[np.full(len(each.src), n), each.src, each.dst] for n, each in enumerate(relations)]
        return cls(*np.unique(np.concatenate(rows, axis=1), axis=1))

    def of(self, relation: int, like: Relation) -> Relation:
        mine = self.relation == relation
        return Relation(like.src_type, like.name, like.dst_type, self.src[mine], self.dst[mine])


@dataclass
class GraphData:
    """What a data source returns: nodes by type, relations and any labels."""

    nodes: dict[str, NodeSet]
    relations: list[Relation]
    labels: Labels | None
    generated: bool = False  # made by `gahne synth` or the synthetic source, not real data
    # JSON: how columns became features. Stored with a model and handed back to encode new nodes.
    encoders: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # lines for the start-up summary
    # A given link split, under "valid", "test" or both.
    held_out: dict[str, HeldOutEdges] = field(default_factory=dict)
    period: Period | None = None  # with dated labels. Only then are the times of edges stored
