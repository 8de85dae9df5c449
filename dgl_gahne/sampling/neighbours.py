"""Picks the edges that lead into some nodes: all of them, or a sample drawn by DGL."""

import random
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from dgl_gahne.graph.prepared import Adjacency, PreparedGraph
from dgl_gahne.ops.indices import among, distinct, spans
from dgl_gahne.runtime.dgl_import import dgl_thread
from dgl_gahne.sampling.draws import EdgeDraws


@dataclass
class Members:
    """Those of some nodes that belong to one edge type's channel."""

    nodes: np.ndarray  # [rows]: numbers within the type
    positions: np.ndarray  # [rows]: where each stood among the type's nodes asked for


@dataclass
class InEdges(Members):
    """One edge type's edges into its members, grouped by member."""

    degree: np.ndarray  # [rows]: over all neighbours, sampled or not
    rows: np.ndarray  # [edges]: which member each edge leads into
    sources: np.ndarray  # [edges]
    weights: np.ndarray  # [edges]: scaled by n/s, so that their sum is unbiased


class _Pick(NamedTuple):
    members: Members
    starts: np.ndarray  # [rows]: of each member's edges
    available: np.ndarray  # [rows]
    taken: np.ndarray  # [rows]
    frontier: Future[np.ndarray] | None  # DGL's sample; None takes all edges


def members_among(adjacency: Adjacency, nodes: np.ndarray) -> Members:
    if adjacency.members == len(adjacency.slot):
        return Members(nodes, np.arange(len(nodes), dtype=np.int32))
    positions = np.flatnonzero(adjacency.slot.take(nodes) >= 0).astype(np.int32)
    return Members(nodes.take(positions), positions)


class _Step(threading.local):
    """What holds for the batch that a thread is building."""

    hidden: Mapping[int, np.ndarray] = MappingProxyType({})
    generator: random.Random | None = None  # of each draw's seed


class NeighbourSampler:
    """Picks edges for each edge type. A fan-out of None takes all. Threads may share it."""

    def __init__(self, graph: PreparedGraph) -> None:
        self.graph = graph
        self._step = _Step()

    @contextmanager
    def hiding(self, edges: Mapping[int, np.ndarray]) -> Iterator[None]:
        """Act as if the graph lacked these edges, given as sorted positions for some edge types."""
        # A graph of meta-paths has no `links`: its edges are not those that a task predicts.
        self._step.hidden = edges if self.graph.links else {}
        try:
            yield
        finally:
            self._step.hidden = {}

    def seed(self, seed: int) -> None:
        """Decide the samples that this thread asks for next."""
        self._step.generator = random.Random(seed)

    @cached_property
    def _draws(self) -> list[EdgeDraws]:
        graph = self.graph
        etypes = zip(graph.schema.etypes, graph.adjacency, strict=True)
        return [EdgeDraws(adjacency, graph.counts[etype.src]) for etype, adjacency in etypes]

    def incoming(
        self, nodes: Sequence[np.ndarray], fanout: int | None, order: int
    ) -> list[list[InEdges]]:
        """For each of `order` hops and each edge type, the edges into `nodes`, given by type.

        A later hop stays within a channel: it starts from the rows and sources of the hop before.
        Hops are drawn independently, which keeps their product unbiased.
        """
        etypes = self.graph.schema.etypes
        hops = [self._hop([nodes[etype.dst] for etype in etypes], fanout)]
        for _ in range(order - 1):
            last = hops[-1]
            reached = [
                distinct(np.concatenate([own.nodes, last[etype.reverse].sources], dtype=np.int32))
                for etype, own in zip(etypes, last, strict=True)
            ]
            hops.append(self._hop(reached, fanout))
        return hops

    def _hop(self, nodes_by_etype: list[np.ndarray], fanout: int | None) -> list[InEdges]:
        # All draws are ordered first, so that DGL makes later ones while earlier ones are read.
        picks = [self._pick(index, nodes, fanout) for index, nodes in enumerate(nodes_by_etype)]
        return [self._etype(index, pick) for index, pick in enumerate(picks)]

    def _hidden_range(self, index: int, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each node's edges start and stop among the edge type's hidden ones."""
        indptr, hidden = self.graph.adjacency[index].indptr, self._step.hidden[index]
        return hidden.searchsorted(indptr.take(nodes)), hidden.searchsorted(indptr.take(nodes + 1))

    def _visible(self, index: int, nodes: np.ndarray) -> np.ndarray:
        indptr, (first, stop) = self.graph.adjacency[index].indptr, self._hidden_range(index, nodes)
        return indptr.take(nodes + 1) - indptr.take(nodes) - (stop - first)

    def _visible_degree(self, index: int, pick: _Pick) -> np.ndarray:
        adjacency, hidden = self.graph.adjacency[index], self._step.hidden[index]
        nodes = pick.members.nodes
        if adjacency.weights is None:
            return self._visible(index, nodes).astype(np.float32)
        first, stop = self._hidden_range(index, nodes)
        lost = np.append(0, adjacency.weights[hidden].cumsum(dtype=np.float64))
        stored = adjacency.degree.take(nodes)
        degree = (stored - (lost[stop] - lost[first])).astype(np.float32)
        # Where nearly all weight is hidden, the difference has no digits left.
        unsure = np.flatnonzero(degree < stored / 100)
        edges = spans(pick.starts[unsure], pick.available[unsure])
        rows = np.repeat(np.arange(len(unsure)), pick.available[unsure])
        weights = adjacency.weights.take(edges) * ~among(edges, hidden)
        degree[unsure] = np.bincount(rows, weights, len(unsure))
        return degree

    def _members(self, index: int, nodes: np.ndarray) -> Members:
        members, schema = members_among(self.graph.adjacency[index], nodes), self.graph.schema
        if index not in self._step.hidden:
            return members
        edges = self._visible(index, members.nodes)
        if schema.channels[schema.etypes[index].channel].direction != "both":
            edges += self._visible(schema.opposite(index), members.nodes)
        return Members(members.nodes[edges > 0], members.positions[edges > 0])

    def _pick(self, index: int, nodes: np.ndarray, fanout: int | None) -> _Pick:
        indptr, members = self.graph.adjacency[index].indptr, self._members(index, nodes)
        starts = indptr.take(members.nodes)
        available = indptr.take(members.nodes + 1) - starts
        if fanout is None or available.max(initial=0) <= fanout:
            return _Pick(members, starts, available, available, None)
        seed = self._step.generator.getrandbits(31) if self._step.generator else None
        frontier = dgl_thread().submit(self._draws[index], members.nodes, fanout, seed)
        return _Pick(members, starts, available, np.minimum(available, fanout), frontier)

    def _etype(self, index: int, pick: _Pick) -> InEdges:
        adjacency, nodes = self.graph.adjacency[index], pick.members.nodes
        degree = adjacency.degree.take(nodes)
        rows = np.repeat(np.arange(len(nodes), dtype=np.int32), pick.taken)
        edges = pick.frontier.result() if pick.frontier else spans(pick.starts, pick.taken)
        if (hidden := self._step.hidden.get(index)) is not None:
            # An edge that is left was still drawn with the chance s/n, so its weight stays.
            kept = ~among(edges, hidden)
            rows, edges, degree = rows[kept], edges[kept], self._visible_degree(index, pick)
        if pick.frontier is not None:
            weights = (pick.available / np.maximum(pick.taken, 1)).astype(np.float32).take(rows)
        else:
            weights = np.ones(len(rows), np.float32)
        if adjacency.weights is not None:
            weights *= adjacency.weights.take(edges)
        sources = adjacency.sources.take(edges)
        return InEdges(nodes, pick.members.positions, degree, rows, sources, weights)
