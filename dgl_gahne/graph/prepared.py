"""A prepared graph: read-only arrays that all ranks of a host map from the same files.

A node has a number within its type, and a *global* number: the types laid end to end.
The rows of dated labels get the global numbers after those of the nodes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from dgl_gahne.graph.data import HeldOutEdges, Labels, Relation
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import Schema
from dgl_gahne.graph.timeline import ALWAYS, DATES, Timeline

# Bounds the index arrays of one chunk to some tens of megabytes.
_EDGES_IN_CHUNK = 1 << 20
_SMALL_EDGES, _SMALL_NODES = 2_000_000, 200_000


def edge_chunks(edges: np.ndarray, most_nodes: int) -> Iterator[tuple[int, int]]:
    """Ranges of nodes, whose edge counts are given, with a bounded number of nodes and edges."""
    for start in range(0, len(edges), most_nodes):
        bucket = np.cumsum(edges[start : start + most_nodes]) // _EDGES_IN_CHUNK
        cuts = [0, *(np.flatnonzero(np.diff(bucket)) + 1).tolist(), len(bucket)]
        yield from pairwise(start + cut for cut in cuts)


@dataclass(frozen=True)
class Adjacency:
    """One edge type's edges in CSC form: for each node, the neighbours that lead into it."""

    indptr: np.ndarray  # [nodes + 1]
    sources: np.ndarray  # [edges]
    weights: np.ndarray | None  # [edges]
    degree: np.ndarray  # [nodes] float32: the summed weight, without the self-loop
    slot: np.ndarray  # [nodes]: a member's position among the members, else -1
    members: int

    def matrix(self, columns: int) -> Any:
        """SciPy CSR [nodes, the source type's nodes], over the same memory. Repeats are kept."""
        weights = np.ones(len(self.sources), np.float32) if self.weights is None else self.weights
        return scipy.sparse.csr_matrix(
            (weights, self.sources, self.indptr), (len(self.degree), columns)
        )


@dataclass(frozen=True)
class Space:
    """One block of X: the features of a type, then the means of the types that borrow them."""

    table: np.ndarray  # [rows, width]
    starts: dict[int, int]  # each type's first row


@dataclass(frozen=True)
class Links:
    """The unit of training is a *pair*: two nodes, with every edge between them, in any relation
    and either direction. An edge is named by its *place* in all edge types' edges laid end to end.
    """

    relations: tuple[int, ...]  # the predicted ones, each as its first channel
    held_out: dict[str, HeldOutEdges]  # "valid" and "test"
    open_pairs: Callable[[], list[np.ndarray]]  # on first use, since only networks need them

    @cached_property
    def _pairs(self) -> list[np.ndarray]:
        return self.open_pairs()

    @property
    def places(self) -> np.ndarray:
        """[edges], pair by pair"""
        return self._pairs[0]

    @property
    def pair_starts(self) -> np.ndarray:
        """[pairs + 1]: where each starts in `places`"""
        return self._pairs[1]

    @property
    def pairs(self) -> int:
        return len(self.pair_starts) - 1


@dataclass(frozen=True)
class PreparedGraph:
    """A graph's edges, features, ids and labels, mapped from the cache."""

    folder: Path
    fingerprint: str
    schema: Schema
    counts: tuple[int, ...]
    edge_counts: tuple[int, ...]  # of each channel's relation, as given
    adjacency: tuple[Adjacency, ...]  # for each of schema.etypes
    widths: tuple[int, ...]  # of each type's own features
    spaces: dict[int, Space]  # by the type whose features they are; after those, the structure
    named_ids: dict[int, pa.Array]
    labels: Labels | None
    trained_classes: int  # classes that occur in training come first in labels.classes
    generated: bool
    encoders: dict[str, Any]
    feature_spans: dict[str, dict[str, list[int]]]
    sparse: tuple[dict[str, Any], ...]  # for each type, as `NodeSet.sparse`
    notes: list[str]
    held_out: dict[str, HeldOutEdges] = field(default_factory=dict)  # a given link split
    # The sorted keys of pairs that an earlier run has trained on, and that cannot test this one.
    seen_pairs: np.ndarray | None = None
    links: Links | None = None  # in link training, where `adjacency` lacks the held-out edges
    whole: "PreparedGraph | None" = None  # then the graph with them, whose life keeps the files
    timeline: Timeline | None = None  # with dated labels

    @cached_property
    def offsets(self) -> np.ndarray:
        """[types + 1]: each type's first global number."""
        return np.cumsum([0, *self.counts])

    @property
    def num_nodes(self) -> int:
        return int(self.offsets[-1])

    @property
    def is_small(self) -> bool:
        """Whether one step over the whole graph takes well under a second on a laptop."""
        if self.timeline:
            return self.timeline.period.training_edges <= _SMALL_EDGES
        return self.num_edges <= _SMALL_EDGES and self.num_nodes <= _SMALL_NODES

    @property
    def num_edges(self) -> int:
        """Counted in both directions."""
        return sum(len(adjacency.sources) for adjacency in self.adjacency)

    @property
    def links_by_date(self) -> bool:
        """Whether `held_out` has the links that come after the graph's end."""
        return bool(self.encoders.get(DATES, {}).get("by_date"))

    def ids(self, node_type: int, nodes: np.ndarray) -> pa.Array:
        """The user's ids of some of one type's nodes."""
        if node_type in self.named_ids:
            return self.named_ids[node_type].take(nodes)
        return pa.array(nodes, pa.int64())

    def exported_ids(self, node_type: int, nodes: np.ndarray) -> pa.Array:
        """As `ids`, for a chunk of a file, in the type of text that every reader knows."""
        ids = self.ids(node_type, nodes)
        return ids.cast(pa.string()) if ids.type == "large_string" else ids

    def text_ids(self, node_type: int, nodes: np.ndarray | None = None) -> pa.Array:
        """As `ids`, by default of all the type's nodes, in the form in which ids are matched."""
        nodes = np.arange(self.counts[node_type]) if nodes is None else nodes
        return self.ids(node_type, nodes).cast(pa.large_string())

    def relation(self, channel: int) -> Relation:
        """The edges of the relation whose first channel this is, each once."""
        named, edges = self.schema.channels[channel], self.adjacency[self.schema.etype_of(channel)]
        dst = np.repeat(np.arange(len(edges.degree), dtype=np.int32), np.diff(edges.indptr))
        src, weight = edges.sources, edges.weights
        if named.src_type == named.dst_type and named.direction == "both":
            once = src <= dst
            src, dst, weight = src[once], dst[once], None if weight is None else weight[once]
        return Relation(named.src_type, named.relation, named.dst_type, src, dst, weight)

    def linked(self, etype: int) -> Any:
        """SciPy CSR [nodes, the source type's nodes]: 1 where there is an edge, or several."""
        matrix = self.adjacency[etype].matrix(self.counts[self.schema.etypes[etype].src]).copy()
        matrix.sum_duplicates()
        matrix.data[:] = 1
        return matrix

    def has_edges(self) -> np.ndarray:
        """[nodes] of bool"""
        found = np.zeros(self.num_nodes, bool)
        for etype, edges in zip(self.schema.etypes, self.adjacency, strict=True):
            found[self.offsets[etype.dst] : self.offsets[etype.dst + 1]] |= edges.slot >= 0
        return found

    def plan_inputs(self, borrow: bool) -> InputPlan:
        plan = InputPlan.of(self.schema, self.widths, borrow)
        structure = self.spaces.get(len(self.counts))
        return plan if structure is None else plan.with_structure(structure.table.shape[1])

    @property
    def feature_type(self) -> np.dtype:
        """float16 only where all features are."""
        return np.result_type(
            *[space.table.dtype for space in self.spaces.values()] or [np.dtype("f4")]
        )

    def by_type(self, nodes: np.ndarray) -> list[np.ndarray]:
        """Split sorted global numbers into each type's own numbers."""
        cuts = np.searchsorted(nodes, self.offsets.astype(nodes.dtype))
        return [
            nodes[cuts[t] : cuts[t + 1]] - int(self.offsets[t]) for t in range(len(self.counts))
        ]

    def nodes_in(self, split: int) -> np.ndarray:
        """The global numbers of the labelled nodes in TRAIN, VALID or TEST."""
        assert self.labels is not None
        nodes = np.flatnonzero(self.labels.split == split).astype(np.int32)
        return nodes + self.label_start

    @property
    def label_start(self) -> int:
        """The global number that the first entry of the labels' arrays belongs to."""
        assert self.labels is not None
        return self.num_nodes if self.timeline else self.offset_of(self.labels.node_type)

    def predicted_nodes(self) -> np.ndarray:
        """The global numbers of all that get a prediction, with a label or without."""
        assert self.labels is not None
        first = self.timeline.period.first_predicted if self.timeline else 0
        return np.arange(first, len(self.labels.split), dtype=np.int32) + self.label_start

    def label_keys(self, rows: np.ndarray) -> dict[str, pa.Array]:
        """The columns that name some entries of the labels' arrays in a file."""
        assert self.labels is not None
        labels, node_type = self.labels, self.schema.type_number(self.labels.node_type)
        if labels.nodes is None or labels.times is None:
            return {"id": self.exported_ids(node_type, rows)}
        times = pa.array(labels.times[rows], pa.timestamp("us"), labels.times[rows] == ALWAYS)
        return {"id": self.exported_ids(node_type, labels.nodes[rows]), "time": times}

    def offset_of(self, node_type: str) -> int:
        return int(self.offsets[self.schema.type_number(node_type)])

    def of_type(self, *node_types: int) -> np.ndarray:
        """The global numbers of all nodes of these types."""
        ranges = (np.arange(*self.offsets[t : t + 2], dtype=np.int32) for t in node_types)
        return np.concatenate([np.empty(0, np.int32), *ranges])

    def chunks(self, nodes: np.ndarray, most_nodes: int) -> Iterator[np.ndarray]:
        """Cut sorted global numbers into pieces with a bounded number of nodes and of edges."""
        typed = self.by_type(nodes)
        edges = [np.zeros(len(own), np.int64) for own in typed]
        for etype, adjacency in zip(self.schema.etypes, self.adjacency, strict=True):
            own = typed[etype.dst]
            edges[etype.dst] += adjacency.indptr[own + 1] - adjacency.indptr[own]
        for start, stop in edge_chunks(np.concatenate(edges), most_nodes):
            yield nodes[start:stop]


@dataclass(frozen=True)
class NodeVectors:
    """The embeddings of some nodes. Index it with global numbers."""

    graph: PreparedGraph
    nodes: np.ndarray  # sorted global numbers
    array: np.ndarray  # [nodes, width] float32

    def __getitem__(self, nodes: np.ndarray) -> np.ndarray:
        return self.array[self.nodes.searchsorted(nodes)]

    @cached_property
    def by_type(self) -> dict[str, np.ndarray]:
        """[its nodes, width] for each type whose nodes are all here."""
        cuts = self.nodes.searchsorted(self.graph.offsets[1:].astype(self.nodes.dtype))
        parts = zip(self.graph.schema.node_types, np.split(self.array, cuts)[:-1], strict=True)
        counts = iter(self.graph.counts)
        return {name: rows for name, rows in parts if len(rows) == next(counts)}
