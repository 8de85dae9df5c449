"""Weisfeiler-Lehman subgraphs of a collection, each named by a 64-bit hash of its shape and kinds.

A name depends on nothing but the subgraph, so a new collection needs no table of earlier names.
Model files hold these names: another hash function would be another format.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from dgl_gahne.data.collection import EDGE, GRAPH, KIND, KIND_OF, MEMBERSHIP, NODE
from dgl_gahne.data.tables.spelling import normalise
from dgl_gahne.graph.prepared import Adjacency, PreparedGraph
from dgl_gahne.ops.indices import distinct, positions_in


def _scramble(values: np.ndarray) -> np.ndarray:
    """SplitMix64's bijection of uint64, after which sums of different multisets differ."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values ^ values >> np.uint64(31)


def _into_nodes(graph: PreparedGraph, relation: tuple[str, str, str]) -> list[Adjacency]:
    """Directed edges have two."""
    schema = graph.schema
    return [
        adjacency
        for etype, adjacency in zip(schema.etypes, graph.adjacency, strict=True)
        if schema.channels[etype.channel].relation == relation[1]
        and schema.node_types[etype.dst] == NODE
    ]


def _kind_names(graph: PreparedGraph) -> np.ndarray:
    """[nodes] uint64: by the text of each node's kind, or else by its degree."""
    if KIND not in graph.schema.node_types:
        degrees = [np.diff(edges.indptr) for edges in _into_nodes(graph, EDGE)]
        return np.sum(degrees, axis=0).astype(np.uint64)
    kinds = normalise(graph.named_ids[graph.schema.type_number(KIND)]).to_pylist()
    digests = b"".join(blake2b(kind.encode(), digest_size=8).digest() for kind in kinds)
    return np.frombuffer(digests, "<u8")[_into_nodes(graph, KIND_OF)[0].sources]


def subgraph_names(graph: PreparedGraph, depth: int) -> Iterator[np.ndarray]:
    """[nodes] int64 for each number of hops from 0 to `depth`: the subgraph round each node."""
    names = _scramble(_kind_names(graph))
    yield names.view(np.int64)
    for _ in range(depth):
        as_neighbour, names = _scramble(~names), _scramble(names)
        for edges in _into_nodes(graph, EDGE):
            # A sum, wrapping round, names the neighbours' multiset without sorting it.
            totals = np.zeros(len(edges.sources) + 1, np.uint64)
            np.cumsum(as_neighbour[edges.sources], out=totals[1:])
            names = _scramble(names + np.diff(totals[edges.indptr]))
        yield names.view(np.int64)


@dataclass(frozen=True)
class Documents:
    """Each graph as the multiset of its subgraphs that are in a vocabulary."""

    vocabulary: np.ndarray  # [words] sorted names
    words: np.ndarray  # [occurrences] positions in `vocabulary`, graph by graph and sorted within
    starts: np.ndarray  # [graphs + 1]

    @classmethod
    def of(cls, graph: PreparedGraph, depth: int, vocabulary: np.ndarray) -> "Documents":
        owners, keys = _into_nodes(graph, MEMBERSHIP)[0].sources.astype(np.int64) << 32, []
        for names in subgraph_names(graph, depth):
            words = positions_in(names, vocabulary)
            keys.append((owners | words)[words >= 0])
        ordered = np.concatenate(keys)
        ordered.sort()
        graphs = graph.counts[graph.schema.type_number(GRAPH)]
        starts = ordered.searchsorted(np.arange(graphs + 1) << 32)
        return cls(vocabulary, (ordered & 0xFFFFFFFF).astype(np.int32), starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, graph: int) -> np.ndarray:
        return self.words[self.starts[graph] : self.starts[graph + 1]]


def find_vocabulary(graph: PreparedGraph, depth: int, min_graphs: int) -> np.ndarray:
    """The sorted names of the subgraphs that at least `min_graphs` graphs hold."""
    owners, found = _into_nodes(graph, MEMBERSHIP)[0].sources.astype(np.int64) << 32, []
    for names in subgraph_names(graph, depth):
        different, codes = np.unique(names, return_inverse=True)
        holders = np.bincount(distinct(owners | codes) & 0xFFFFFFFF)
        found.append(different[holders >= min_graphs])
    return distinct(np.concatenate(found))
