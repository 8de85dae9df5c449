"""Picks the edges that lead into nodes at given times, from those that are dated up to then.

The visible edges are a prefix of a node's list. Of a long one, one edge is taken from each of some
strata, and stands for its stratum. The strata grow towards the past, so the latest edges are all
read and a sum over them is still unbiased. Without a seed, each stratum gives its middle edge.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dgl_gahne.graph.prepared import Adjacency, PreparedGraph
from dgl_gahne.ops.jit import kernel
from dgl_gahne.sampling.neighbours import InEdges, NeighbourSampler

_UNDATED = np.empty(0, np.int64)
_UNDATED.flags.writeable = False  # as a mapped file, or Numba would compile each kernel twice
OLDEST = 1e6  # in units; an undated edge among dated ones has this age
_RECENT = 4.0  # an edge of this age counts half as much as one of age 0


class Moments(NamedTuple):
    """Nodes of one type, each at a time. A node may occur at several."""

    nodes: np.ndarray  # int32
    times: np.ndarray


@dataclass
class PastEdges(InEdges):
    """`degree` counts only the visible edges. `weights` add up to it, and favour recent ones."""

    times: np.ndarray  # [rows]
    stands_for: np.ndarray  # [edges]: the summed weight of its stratum, whatever its age
    ages: np.ndarray | None  # [edges], in units
    newest: np.ndarray | None  # [rows]: the age of the latest edge

    def sums(self, values: np.ndarray) -> np.ndarray:
        """[rows], from [edges]."""
        return np.bincount(self.rows, values, len(self.nodes)).astype(np.float32)


@kernel
def count_visible(
    indptr: np.ndarray, edge_times: np.ndarray, nodes: np.ndarray, times: np.ndarray
) -> np.ndarray:
    counts = np.empty(len(nodes), np.int64)
    for i, node in enumerate(nodes):
        low, high = np.int64(indptr[node]), np.int64(indptr[node + 1])
        while len(edge_times) and low < high:
            middle = (low + high) >> 1
            if edge_times[middle] <= times[i]:
                low = middle + 1
            else:
                high = middle
        counts[i] = high - indptr[node]
    return counts


@kernel
def _from_strata(
    last: np.ndarray, counts: np.ndarray, fanout: int, growing: bool, lots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the taken edges, latest first, and the sizes of their strata."""
    edges, sizes, entry = np.empty(len(lots), np.int64), np.ones(len(lots), np.float32), 0
    for i, count in enumerate(counts):
        start, bound, growth = 0, 1.0, 1.0
        if count > fanout and growing:
            growth = (1 + 2 * count / fanout) ** (1 / fanout)
        for stratum in range(1, min(count, fanout) + 1):
            stop, bound = start + 1, bound * growth
            if count > fanout:
                reach = (bound - 1) * fanout / 2 if growing else count * stratum / fanout
                stop = count if stratum == fanout else max(stop, int(reach))
            edges[entry] = last[i] - start - int(lots[entry] * (stop - start))
            sizes[entry], start, entry = stop - start, stop, entry + 1
    return edges, sizes


def past_edges(
    adjacency: Adjacency,
    edge_times: np.ndarray | None,
    moments: Moments,
    fanout: int | None,
    unit: float,
    generator: np.random.Generator | None = None,
) -> PastEdges:
    """`unit` is the time that counts as an age of 1."""
    dated = edge_times is not None
    counts = count_visible(adjacency.indptr, edge_times if dated else _UNDATED, *moments)
    positions = np.flatnonzero(counts).astype(np.int32)
    nodes, times, counts = (each.take(positions) for each in (*moments, counts))
    fanout = fanout or int(counts.max(initial=1))
    rows = np.repeat(np.arange(len(nodes), dtype=np.int32), np.minimum(counts, fanout))
    lots = np.full(len(rows), 0.5) if generator is None else generator.random(len(rows))
    last = adjacency.indptr.take(nodes) + counts - 1
    places, sizes = _from_strata(last, counts, fanout, dated, lots)
    if adjacency.weights is not None:
        sizes *= adjacency.weights.take(places)
    sources, degree = adjacency.sources.take(places), counts.astype(np.float32)
    edges = PastEdges(nodes, positions, degree, rows, sources, sizes, times, sizes, None, None)
    if adjacency.weights is not None:
        edges.degree = edges.sums(sizes)
    if edge_times is not None:
        edges.ages = ages_at(times.take(rows), edge_times.take(places), unit)
        edges.newest = ages_at(times, edge_times.take(last), unit)
        weights = sizes / (edges.ages + _RECENT)
        edges.weights = weights * (edges.degree / edges.sums(weights).clip(1e-37)).take(rows)
    return edges


def ages_at(times: np.ndarray, since: np.ndarray, unit: float) -> np.ndarray:
    return ((times - since) / unit).clip(0, OLDEST).astype(np.float32)


class PastSampler(NeighbourSampler):
    """Picks edges for each edge type of a graph with a timeline. Threads may share it."""

    def __init__(self, graph: PreparedGraph, unit: float) -> None:
        super().__init__(graph)
        assert graph.timeline is not None
        self._edge_times, self._unit = graph.timeline.edge_times, unit

    def past(self, moments: Sequence[Moments], fanout: int | None, draws: bool) -> list[PastEdges]:
        """For each edge type, the edges into `moments`, which are given by type."""
        seeds = self._step.generator or random.Random()
        generator = np.random.default_rng(seeds.getrandbits(63)) if draws else None
        etypes = zip(self.graph.schema.etypes, self.graph.adjacency, self._edge_times, strict=True)
        return [
            past_edges(adjacency, times, moments[etype.dst], fanout, self._unit, generator)
            for etype, adjacency, times in etypes
        ]
