"""What a node's past says at a time: how many edges it has, how old they are, where they lead, and
which labels were known by then.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.data import TEST, VALID
from dgl_gahne.graph.prepared import Adjacency, PreparedGraph
from dgl_gahne.graph.timeline import DAY
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.ops.sparse import Sparse, as_tensor, in_float32
from dgl_gahne.sampling.past import (
    OLDEST,
    Moments,
    PastEdges,
    ages_at,
    count_visible,
    past_edges,
)

EXACT_EDGES = 32  # of a node in one relation. Of more, inference reads this many
AGE_COLUMNS = 3
_HALF_LIVES, _AGE_QUANTILES, _LEAST_SPAN = 4, (0.03, 0.9), 16
_SAMPLED_ROWS, _MOST_HOPS, _MOST_PATHS = 2000, 3, 16
_WIDEST_REPEATED = 256  # wider features get one mean, and not one for each half-life


def _logarithm(values: np.ndarray) -> np.ndarray:
    return np.log1p(values) / 2  # near 1, as features are


def half_lives(graph: PreparedGraph, node_type: int, seeds: Moments) -> tuple[float, ...]:
    """They span the ages of the nearest dated edges that the training `seeds` see."""
    assert graph.timeline is not None
    etypes = [*zip(graph.schema.etypes, graph.adjacency, graph.timeline.edge_times, strict=True)]
    reached, ages = [(node_type, seeds)], np.empty(0)
    for _ in range(_MOST_HOPS):
        hop = [
            (etype.src, past_edges(edges, times, _some(moments), EXACT_EDGES, DAY))
            for into, moments in reached[:_MOST_PATHS]
            for etype, edges, times in etypes
            if etype.dst == into
        ]
        ages = np.concatenate([ages, *(past.ages for _, past in hop if past.ages is not None)])
        if len(ages := ages[(ages > 0) & (ages < OLDEST)]):
            break
        reached = [(src, _sources(past)) for src, past in hop]
    low, high = np.quantile(ages, _AGE_QUANTILES) if len(ages) else (1, 1)
    return tuple((DAY * np.geomspace(low, max(high, _LEAST_SPAN * low), _HALF_LIVES)).tolist())


def _some(moments: Moments) -> Moments:
    rows = sample_rows(len(moments.nodes), _SAMPLED_ROWS)
    return Moments(moments.nodes[rows], moments.times[rows])


def _sources(past: PastEdges) -> Moments:
    return Moments(past.sources.astype(np.int32, copy=False), past.times.take(past.rows))


def _means(past: PastEdges, weights: np.ndarray, table: Tensor, columns: np.ndarray) -> np.ndarray:
    """[rows, the table's width], over the table's rows `columns` [edges]."""
    shares = weights / past.sums(weights).clip(1e-37).take(past.rows)
    matrix = Sparse.from_entries([(past.rows, columns, shares)], len(past.nodes))
    return (matrix @ in_float32(table, [matrix])).numpy()


class KnownLabelRows:
    """Each node's labels, in the order in which they become known.

    Args:
        codes: [label rows, a width], NaN for a row without a label.
        dates: The record DATES of the data that the model is trained on.
    """

    def __init__(
        self, graph: PreparedGraph, node_type: int, codes: np.ndarray, dates: Mapping[str, Any]
    ) -> None:
        labels, horizon = graph.labels, graph.timeline and graph.timeline.period.horizon
        assert labels is not None and labels.nodes is not None and labels.times is not None
        # Never at its own time, or a row would read its own label.
        known = labels.times + max(horizon or 0, 1)
        # In a split by node, held-out labels would reach the rows that fit or choose the weights.
        for part, last in ((VALID, dates["end"]), (TEST, dates.get("validated", dates["end"]))):
            known[(labels.split == part) & (known <= last)] = last + 1
        rows = np.flatnonzero(~np.isnan(codes[:, 0]))
        rows = rows[np.lexsort((labels.times[rows], known[rows], labels.nodes[rows]))]
        self.times = known[rows]
        indptr = labels.nodes[rows].searchsorted(np.arange(graph.counts[node_type] + 1))
        sources, unused = np.arange(len(rows), dtype=np.int32), np.empty(0)
        self.adjacency = Adjacency(indptr.astype(np.int32), sources, None, unused, unused, 0)
        # The last column tells that there is a label, and the last row stands for none.
        table = np.zeros((len(rows) + 1, codes.shape[1] + 1), np.float32)
        table[:-1, :-1], table[:-1, -1] = codes[rows], 1
        self.table = torch.from_numpy(table)
        for array in (self.times, self.adjacency.indptr):
            array.flags.writeable = False  # as mapped files, for which the kernels are compiled

    def latest(self, moments: Moments) -> np.ndarray:
        """Rows of `table`."""
        indptr = self.adjacency.indptr
        counts = count_visible(indptr, self.times, *moments)
        return np.where(counts > 0, indptr.take(moments.nodes) + counts - 1, len(self.times))


class History:
    """Turns picked edges into inputs. Ages count in units of the shortest half-life.

    Args:
        node_type: The labelled one.
        codes: As for `KnownLabelRows`, or None if labels are no inputs.
        dates: As for `KnownLabelRows`.
    """

    def __init__(
        self,
        graph: PreparedGraph,
        node_type: int,
        half_lives: Sequence[float],
        codes: np.ndarray | None,
        dates: Mapping[str, Any],
    ) -> None:
        assert graph.timeline is not None
        self._graph, self._timeline, self.node_type = graph, graph.timeline, node_type
        self.unit = half_lives[0]
        self._half_lives = [np.float32(each / self.unit) for each in half_lives]
        self._labels = None if codes is None else KnownLabelRows(graph, node_type, codes, dates)
        self._hop_width = hop_width(codes)

    def exists(self, node_type: int, moments: Moments) -> np.ndarray:
        """[moments] of bool. A label may come before its node, whose features are then hidden."""
        since = self._timeline.node_times[node_type]
        count = len(moments.nodes)
        return np.ones(count, bool) if since is None else since[moments.nodes] <= moments.times

    def of_edges(self, src_type: int, past: PastEdges) -> np.ndarray:
        """[rows, `hop_width`]: the degree, the latest and the mean age, the neighbours' labels."""
        rows = np.zeros((len(past.nodes), self._hop_width), np.float32)
        rows[:, 0] = _logarithm(past.degree)
        if past.ages is not None and past.newest is not None:
            rows[:, 1] = _logarithm(past.newest)
            rows[:, 2] = past.sums(past.stands_for * _logarithm(past.ages)) / past.degree
        if self._labels and src_type == self.node_type:
            latest = self._labels.latest(_sources(past))
            rows[:, AGE_COLUMNS:] = _means(past, past.weights, self._labels.table, latest)
        return rows

    def of_nodes(self, node_type: int, moments: Moments) -> np.ndarray:
        """[moments, `hop_width`]: a constant, the node's age, and its latest label."""
        rows = np.zeros((len(moments.nodes), self._hop_width), np.float32)
        rows[:, 0] = 1
        if (since := self._timeline.node_times[node_type]) is not None:
            rows[:, 1] = _logarithm(ages_at(moments.times, since[moments.nodes], self.unit))
        if self._labels and node_type == self.node_type:
            rows[:, AGE_COLUMNS:] = self._labels.table.numpy()[self._labels.latest(moments)]
        return rows

    def _summary(self, past: PastEdges, table: Tensor | None) -> Iterator[np.ndarray]:
        """For each half-life, the count of the edges and the mean of their sources' rows."""
        weights = [past.weights]
        if past.ages is not None and past.newest is not None:
            # Counted from the latest edge, so that a long pause cannot bring all weights to zero.
            behind = past.ages - past.newest.take(past.rows)
            decayed = [past.stands_for * np.exp2(-behind / each) for each in self._half_lives]
            for own, each in zip(decayed, self._half_lives, strict=True):
                yield _logarithm(past.sums(own) * np.exp2(-past.newest / each))[:, None]
            weights = decayed if table is None or table.shape[1] <= _WIDEST_REPEATED else weights
        if table is not None:
            yield from (_means(past, own, table, past.sources) for own in weights)

    @cached_property
    def _features(self) -> dict[int, Tensor]:
        return {t: as_tensor(space.table) for t, space in self._graph.spaces.items()}

    def rows(self, moments: Moments, fanout: int | None) -> np.ndarray:
        """[moments, a width]: the whole history of some of the labelled type's nodes."""
        graph, node_type, count = self._graph, self.node_type, len(moments.nodes)
        parts = [self.of_nodes(node_type, moments)[:, 1:]]
        if node_type in graph.spaces:
            features = graph.spaces[node_type].table[moments.nodes].astype(np.float32)
            parts.append(features * self.exists(node_type, moments)[:, None])

        def add(past: PastEdges, *columns: np.ndarray) -> None:
            parts.append(np.zeros((count, sum(each.shape[1] for each in columns)), np.float32))
            parts[-1][past.positions] = np.hstack(columns)

        etypes = zip(graph.schema.etypes, graph.adjacency, self._timeline.edge_times, strict=True)
        for etype, edges, times in etypes:
            if etype.dst == node_type:
                past = past_edges(edges, times, moments, fanout, self.unit)
                table = self._features.get(etype.src)
                add(past, self.of_edges(etype.src, past), *self._summary(past, table))
        if labels := self._labels:
            past = past_edges(labels.adjacency, labels.times, moments, fanout, self.unit)
            add(past, *self._summary(past, labels.table))
        return np.hstack(parts)


def hop_width(codes: np.ndarray | None) -> int:
    """Of what time adds to each row of the first hop."""
    return AGE_COLUMNS + (0 if codes is None else codes.shape[1] + 1)
