"""Turns a step's pairs into edges to hide, and into queries with positives and negatives.

An edge asks in both directions: along this edge type, which node leads into that one?
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.ops.indices import positions_in, spans

_MOST_WEIGHT = 5  # or a relation of a few edges would decide a step's direction


@dataclass
class Queries:
    """Nodes that each ask for their neighbours in one relation, all of the same type.

    Nodes are given as positions among those of the step.
    """

    nodes: Tensor  # [queries]
    etypes: Tensor  # [queries]
    query: Tensor  # [edges]
    positives: Tensor  # [edges]: an answer to that query
    weights: Tensor  # [edges]: in the loss
    negatives: Tensor  # [drawn]: nodes drawn uniformly from the answers' type
    false_negatives: Tensor  # places in the flat [queries, drawn] where a drawn node is linked
    drawn_share: float  # of that type's nodes


@dataclass
class _TypeQueries:
    """One edge type's queries. Nodes have their numbers within the type."""

    etype: int
    nodes: np.ndarray  # [queries], sorted and distinct
    query: np.ndarray  # [edges]
    answer: np.ndarray  # [edges]


class LinkSampler:
    """Finds the edges of a step's pairs, and draws the negatives that they share."""

    def __init__(self, graph: PreparedGraph, negatives: int) -> None:
        assert graph.links is not None
        self._graph, self._links, self._negatives = graph, graph.links, negatives
        self._etype_starts = np.cumsum([0, *(len(edges.sources) for edges in graph.adjacency)])
        # Relations count alike. By their edges, DBLP's terms would drown out its venues.
        counts = np.maximum(graph.edge_counts, 1)
        by_channel = np.minimum(counts[list(self._links.relations)].mean() / counts, _MOST_WEIGHT)
        self._weights = [float(by_channel[etype.channel]) for etype in graph.schema.etypes]

    def edges(self, pairs: np.ndarray) -> dict[int, np.ndarray]:
        """For each edge type that has any, the sorted positions of these pairs' edges."""
        starts = self._links.pair_starts
        places = np.sort(
            self._links.places[spans(starts[pairs], starts[pairs + 1] - starts[pairs])]
        )
        parts = np.split(places, places.searchsorted(self._etype_starts[1:-1]))
        return {
            etype: own - self._etype_starts[etype] for etype, own in enumerate(parts) if len(own)
        }

    def _predicted(self, edges: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        schema = self._graph.schema
        return {
            etype: own
            for etype, own in edges.items()
            if schema.relation_of[schema.etypes[etype].channel] in self._links.relations
        }

    def total_weight(self, edges: dict[int, np.ndarray]) -> float:
        """Of the positives that `ask` gives for these edges."""
        return sum(self._weights[etype] * len(own) for etype, own in self._predicted(edges).items())

    def ask(
        self, edges: dict[int, np.ndarray], seed: int
    ) -> tuple[np.ndarray, np.ndarray, list[Queries]]:
        """The nodes to embed; how often each is a positive; and the
        queries, by the type of their answers. Equal seeds draw equal negatives.
        """
        graph, etypes = self._graph, self._graph.schema.etypes
        by_type: dict[int, list[_TypeQueries]] = {}
        answers = [np.empty(0, np.int32)]
        for etype, own in self._predicted(edges).items():
            adjacency = graph.adjacency[etype]
            into = adjacency.indptr.searchsorted(own.astype(adjacency.indptr.dtype), "right") - 1
            is_new = np.diff(into, prepend=-1) > 0
            asked = _TypeQueries(etype, into[is_new], is_new.cumsum() - 1, adjacency.sources[own])
            by_type.setdefault(etypes[etype].src, []).append(asked)
            # Each node that asks is also an answer, in the opposite direction.
            answers.append(asked.answer + graph.offsets[etypes[etype].src])
        negatives = {node_type: self._draw(node_type, seed) for node_type in by_type}
        needed = [*answers, *(nodes + graph.offsets[t] for t, nodes in negatives.items())]
        nodes = np.unique(np.concatenate(needed, dtype=np.int32))
        position = np.empty(graph.num_nodes, np.int64)  # not kept, as threads ask at once
        position[nodes] = np.arange(len(nodes))
        uses = np.bincount(position[np.concatenate(answers)], minlength=len(nodes))
        queries = [self._queries(t, own, negatives[t], position) for t, own in by_type.items()]
        return nodes, uses, queries

    def _draw(self, node_type: int, seed: int) -> np.ndarray:
        count, generator = self._graph.counts[node_type], np.random.default_rng([seed, node_type])
        return np.sort(generator.choice(count, min(count, self._negatives), replace=False))

    def _false_negatives(self, asked: _TypeQueries, negatives: np.ndarray) -> np.ndarray:
        """Places in [queries, negatives] of nodes that are linked, or one and the same."""
        schema = self._graph.schema
        # From the drawn nodes' side: those that ask are hubs far more often.
        opposite = self._graph.adjacency[schema.opposite(asked.etype)]
        sizes = opposite.indptr[negatives + 1] - opposite.indptr[negatives]
        nodes = opposite.sources[spans(opposite.indptr[negatives], sizes)]
        columns = np.repeat(np.arange(len(negatives)), sizes)
        if schema.etypes[asked.etype].src == schema.etypes[asked.etype].dst:
            nodes, columns = (
                np.append(nodes, negatives),
                np.append(columns, np.arange(len(negatives))),
            )
        rows = positions_in(nodes, asked.nodes)
        return (rows * len(negatives) + columns)[rows >= 0]

    def _queries(
        self, node_type: int, parts: list[_TypeQueries], negatives: np.ndarray, position: np.ndarray
    ) -> Queries:
        graph, schema = self._graph, self._graph.schema
        of_answers = position[graph.offsets[node_type] :]
        columns, first = [], 0
        for asked in parts:
            etype = schema.etypes[asked.etype]
            columns.append(
                (
                    position[asked.nodes + graph.offsets[etype.dst]],
                    np.full(len(asked.nodes), asked.etype),
                    asked.query + first,
                    of_answers[asked.answer],
                    np.full(len(asked.answer), self._weights[asked.etype], np.float32),
                    self._false_negatives(asked, negatives) + first * len(negatives),
                )
            )
            first += len(asked.nodes)
        nodes, etypes, query, positives, weights, false_negatives = (
            torch.from_numpy(np.concatenate(column)) for column in zip(*columns, strict=True)
        )
        drawn, share = (
            torch.from_numpy(of_answers[negatives]),
            len(negatives) / graph.counts[node_type],
        )
        return Queries(nodes, etypes, query, positives, weights, drawn, false_negatives, share)
