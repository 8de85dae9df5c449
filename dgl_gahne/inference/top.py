"""The k highest dot products of many queries, over answers that stream by. It needs no torch."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

_QUERIES_IN_TILE, _ANSWERS_IN_TILE = 512, 2048  # a tile of scores stays in the cache


class Top(NamedTuple):
    """Sorted by query and then by falling score. Among equals the earlier answer comes first."""

    queries: np.ndarray
    answers: np.ndarray
    scores: np.ndarray

    @property
    def ranks(self) -> np.ndarray:
        """From 1."""
        return 1 + np.arange(len(self.queries)) - self.queries.searchsorted(self.queries)


def _joined(parts: Iterable[Top]) -> Top:
    return Top(*map(np.concatenate, zip(*parts, strict=True)))


class _Leaders:
    """The best so far for some queries. Few scores beat a query's k-th, and only those are kept."""

    def __init__(self, count: int, k: int) -> None:
        self._k, self._bar = k, np.full((count, 1), -np.inf, np.float32)
        self._found = [Top(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))]

    def add(self, scores: np.ndarray, first_answer: int) -> None:
        bar, k = self._bar, self._k
        if np.isinf(bar).any() and scores.shape[1] > k:
            kth = np.partition(scores, -k, axis=1)[:, -k, None]
            bar = self._bar = np.maximum(bar, np.nextafter(kth, -np.inf))
        places = np.flatnonzero(scores > bar)
        rows, columns = np.divmod(places, scores.shape[1])
        self._found.append(Top(rows, columns + first_answer, scores.reshape(-1)[places]))
        if sum(len(part.scores) for part in self._found) > 3 * k * len(bar):
            self.best()

    def best(self) -> Top:
        found = _joined(self._found)
        order = np.lexsort((-found.scores, found.queries))
        found = Top(*(column[order] for column in found))
        ranks = found.ranks
        self._bar[found.queries[ranks == self._k], 0] = found.scores[ranks == self._k]
        self._found = [Top(*(column[ranks <= self._k] for column in found))]
        return self._found[0]


def top_k(queries: np.ndarray, answers: Iterable[np.ndarray], omitted: Any, k: int) -> Top:
    """`answers` come in chunks [nodes, width]. `omitted` is SciPy CSR [queries, all answers]."""
    starts = range(0, len(queries), _QUERIES_IN_TILE)
    tiles = [slice(start, start + _QUERIES_IN_TILE) for start in starts]
    leaders = [_Leaders(len(queries[tile]), k) for tile in tiles]
    left_out, first = [omitted[tile].tocsc() for tile in tiles], 0
    for chunk in answers:
        for part in np.split(chunk, range(_ANSWERS_IN_TILE, len(chunk), _ANSWERS_IN_TILE)):
            for tile, own, linked in zip(tiles, leaders, left_out, strict=True):
                scores, indptr = (
                    queries[tile] @ part.T,
                    linked.indptr[first : first + len(part) + 1],
                )
                columns = np.repeat(np.arange(len(part)), np.diff(indptr))
                scores[linked.indices[indptr[0] : indptr[-1]], columns] = -np.inf
                own.add(scores, first)
            first += len(part)
    found = zip(starts, (own.best() for own in leaders), strict=True)
    return _joined(top._replace(queries=top.queries + start) for start, top in found)
