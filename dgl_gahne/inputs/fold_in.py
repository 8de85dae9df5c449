"""A node's link vector from its neighbours' vectors and its features, with no training or torch.

    e_v = residual_v + [m_v, m_v / √n_v, x_v, log(1 + n_v), 1] B

m_v is a weighted mean of the queries with which v's n_v neighbours ask for it, and x_v its
projected features. B is a ridge regression of the trained vectors, one for each node type. The
residual is what it misses: so a known node with its old edges gets its trained vector, and a new
node has none.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from dgl_gahne.graph.link_scores import queries_of
from dgl_gahne.graph.schema import Schema
from dgl_gahne.ops.indices import sample_rows

_MOST_FITTED, _ROWS_IN_CHUNK = 30_000, 1 << 15
_PENALTIES = 10.0 ** np.arange(-5, 2.1, 0.5)  # as shares of the mean eigenvalue
_TYPICAL_POPULARITY = 2
_HALF_TRUSTED = 10  # about the links of a neighbour that has half the weight of a hub
DIRECTIONS = ("both", "forward", "backward")
# Of one edge type: a CSR matrix of links, the vectors of its columns, the matrix with which those
# ask, and its row of `link_kinds`.
Neighbours = tuple[Any, np.ndarray, np.ndarray, np.ndarray]


def link_kinds(schema: Schema, most_types: int) -> np.ndarray:
    """[edge types, kinds]: 1 where its links count. The kinds are the DIRECTIONS, and then the
    neighbours' types, up to `most_types` of them, for nodes that are linked to several.

    Types are counted apart since a film's many writers say little about how many users will see it.
    """
    kinds = np.zeros((len(schema.etypes), len(DIRECTIONS) + most_types), np.float32)
    used = 0
    for number, etype in enumerate(schema.etypes):
        kinds[number, DIRECTIONS.index(schema.channels[etype.channel].direction)] = 1
        types = sorted({each.src for each in schema.etypes if each.dst == etype.dst})
        if len(types) > 1 and (column := types.index(etype.src)) < most_types:
            kinds[number, len(DIRECTIONS) + column], used = 1, max(used, column + 1)
    return kinds[:, : len(DIRECTIONS) + used].copy()


def count_links(linked: Any, kinds: np.ndarray) -> np.ndarray:
    """[nodes, kinds], for the CSR matrix of an edge type and its row of `link_kinds`."""
    return np.outer(np.diff(linked.indptr).astype(np.float32), kinds)


def set_popularity(vectors: Any, popularity: Any) -> None:
    """A vector starts with these columns, and ends with a 1 for each."""
    vectors[:, : popularity.shape[1]], vectors[:, -popularity.shape[1] :] = popularity, 1


def popularity(counts: np.ndarray, outer: int) -> np.ndarray:
    """A vector's first columns, from `counts` [nodes, kinds]. The 1 or 2 `outer` ones say how many
    links a node has, and how much more it is a destination than a source. The types' follow.
    """
    by_direction, by_type = np.hsplit(counts, [len(DIRECTIONS)])
    total, incoming, outgoing = np.log1p([by_direction.sum(axis=1), *by_direction.T[1:]])
    first = [total - _TYPICAL_POPULARITY, incoming - outgoing][:outer]
    return np.column_stack([*first, np.log1p(by_type)])


def _trust(first_column: np.ndarray) -> np.ndarray:
    """A neighbour's weight. The vector of one with few links mostly repeats those of the nodes that
    it was trained with, so it tells much more about them than about a new node.
    """
    links = np.exp(first_column + _TYPICAL_POPULARITY)
    return np.asarray(links / (links + _HALF_TRUSTED))


@dataclass
class Evidence:
    """What is known of some nodes of one type."""

    means: np.ndarray  # [nodes, width] of their neighbours' queries
    counts: np.ndarray  # [nodes, kinds] of their links
    features: np.ndarray  # [nodes, a width], which is 0 for a type without

    @classmethod
    def of(
        cls, features: np.ndarray, width: int, kinds: int, parts: Iterable[Neighbours]
    ) -> "Evidence":
        sums, weights, counts = (
            np.zeros((len(features), n), np.float32) for n in (width, 1, kinds)
        )
        for linked, vectors, matrix, own_kinds in parts:
            trust = _trust(vectors[linked.indices, 0])
            weighted = scipy.sparse.csr_matrix((trust, linked.indices, linked.indptr), linked.shape)
            members = np.flatnonzero(np.diff(linked.indptr))
            for rows in np.split(members, range(_ROWS_IN_CHUNK, len(members), _ROWS_IN_CHUNK)):
                sums[rows] += queries_of(weighted[rows] @ vectors, matrix)
            weights += weighted.sum(axis=1)
            counts += count_links(linked, own_kinds)
        return cls(np.divide(sums, weights, out=sums, where=weights > 0), counts, features)

    @cached_property
    def links(self) -> np.ndarray:
        return np.asarray(self.counts[:, : len(DIRECTIONS)].sum(axis=1))

    def design(self, rows: np.ndarray, alone: bool) -> np.ndarray:
        """`alone` leaves out the neighbours."""
        links = self.links[rows, None]
        own = [self.features[rows], np.ones_like(links)]
        if alone:
            return np.hstack(own)
        means = self.means[rows]
        return np.hstack([means, means / np.sqrt(links), np.log1p(links), *own])


def _ridge(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The design's last column is 1. The penalty is chosen by generalised cross-validation."""
    if not len(design):
        return np.zeros((design.shape[1], targets.shape[1]), np.float32)
    centre, mean = design[:, :-1].mean(axis=0), targets.mean(axis=0)
    x, y = (design[:, :-1] - centre).astype(float), (targets - mean).astype(float)
    values, basis = np.linalg.eigh(x.T @ x)
    along = basis.T @ (x.T @ y)
    inverses = 1 / (values + _PENALTIES[:, None] * (values.sum() / max(len(values), 1) + 1e-9))
    explained = (inverses * (2 - values * inverses)) @ np.square(along).sum(axis=1)
    freedom = np.maximum(len(x) - 1 - inverses @ values, 1e-9)
    best = np.argmin((np.square(y).sum() - explained) / freedom**2)
    slopes = basis @ (inverses[best, :, None] * along)
    return np.vstack([slopes, mean - centre @ slopes]).astype(np.float32)


@dataclass
class FoldIn:
    """B for the nodes of one type that have neighbours, and another for those that have none."""

    linked: np.ndarray
    alone: np.ndarray

    @classmethod
    def fit(cls, evidence: Evidence, vectors: np.ndarray) -> "FoldIn":
        rows = np.flatnonzero(evidence.links)
        rows = rows[sample_rows(len(rows), _MOST_FITTED)]
        return cls(
            *(_ridge(evidence.design(rows, alone), vectors[rows]) for alone in (False, True))
        )

    def predict(self, evidence: Evidence, outer: int) -> np.ndarray:
        """[nodes, width], without residuals. The popularity is counted, not estimated."""
        vectors = np.empty_like(evidence.means)
        for alone, weights in ((False, self.linked), (True, self.alone)):
            nodes = np.flatnonzero((evidence.links == 0) == alone)
            for rows in np.split(nodes, range(_ROWS_IN_CHUNK, len(nodes), _ROWS_IN_CHUNK)):
                vectors[rows] = evidence.design(rows, alone) @ weights
        set_popularity(vectors, popularity(evidence.counts, outer))
        return vectors
