"""The paper's scores of embeddings: KNN on a share of the held-out nodes, and K-means on all."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, f1_score, normalized_mutual_info_score
from sklearn.neighbors import NearestNeighbors

from dgl_gahne.tasks.score_names import KNN_PERCENTS, knn_name

REPEATS = 10
VOTERS = 5
FEWEST_NODES = VOTERS * 100 // min(KNN_PERCENTS)
_LISTED_NEIGHBOURS = 64  # at 20%, too few of these are fitted nodes about once in a hundred
_MOST_NODES_TO_PLACE_CENTRES = 10_000
_MOST_DISTANCES_FOR_RESTARTS = 100_000  # nodes times clusters


class Spread(NamedTuple):
    """A score over repeats."""

    mean: float
    deviation: float  # of a sample, and 0 for one value

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(float(np.mean(values)), float(np.std(values, ddof=min(1, len(values) - 1))))

    def __str__(self) -> str:
        return f"{100 * self.mean:.2f} ± {100 * self.deviation:.2f}"


def _nearest(among: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    search = NearestNeighbors(n_neighbors=min(count, len(among)), algorithm="brute")
    return search.fit(among).kneighbors(queries)


class _NeighbourLists:
    """One search over all nodes answers nearly every query of all forty divisions, exactly."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors
        self._distances, self._neighbours = _nearest(vectors, vectors, _LISTED_NEIGHBOURS)

    def voters(self, fitted: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """[queries, VOTERS]: the nearest of the `fitted` nodes."""
        is_fitted = np.zeros(len(self._vectors), bool)
        is_fitted[fitted] = True
        usable = is_fitted[self._neighbours[queries]]
        first = np.argsort(~usable, axis=1, kind="stable")[:, : VOTERS + 1]
        voters = self._neighbours[queries[:, None], first[:, :VOTERS]]
        last_in, first_out = self._distances[queries[:, None], first[:, -2:]].T
        # A list would settle a tie by node number, which often follows the class.
        unsure = (usable.sum(axis=1) <= VOTERS) | (last_in == first_out)
        if unsure.any():
            _, found = _nearest(self._vectors[fitted], self._vectors[queries[unsure]], VOTERS)
            voters[unsure] = fitted[found]
        return voters


def _majority(votes: np.ndarray) -> np.ndarray:
    """Of `votes` [nodes, VOTERS], the lowest commonest; of [nodes, VOTERS, classes], each class."""
    if votes.ndim == 3:
        return votes.sum(axis=1, dtype=np.int8) > VOTERS // 2
    votes = np.sort(votes, axis=1)
    support = (votes[:, :, None] == votes[:, None, :]).sum(axis=2)
    return votes[np.arange(len(votes)), support.argmax(axis=1)]


def _knn_scores(vectors: np.ndarray, targets: np.ndarray) -> dict[str, list[float]]:
    lists, scores = _NeighbourLists(vectors), defaultdict(list)
    for repeat in range(REPEATS):
        order = np.random.default_rng(repeat).permutation(len(vectors))
        for percent in KNN_PERCENTS:
            fitted, queries = np.split(order, [len(order) * percent // 100])
            predicted = _majority(targets[lists.voters(fitted, queries)])
            for average in ("macro", "micro"):
                value = f1_score(targets[queries], predicted, average=average, zero_division=0)
                scores[knn_name(average, percent)].append(value)
    return scores


def _clustering_scores(vectors: np.ndarray, targets: np.ndarray) -> dict[str, list[float]]:
    clusters, scores = len(np.unique(targets)), defaultdict(list)
    # Ten restarts were scikit-learn's default when the paper was written.
    restarts = 10 if len(vectors) * clusters <= _MOST_DISTANCES_FOR_RESTARTS else 1
    for repeat in range(REPEATS):
        order = np.random.default_rng(repeat).permutation(len(vectors))
        sample = np.sort(order[: max(_MOST_NODES_TO_PLACE_CENTRES, clusters)])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # too few distinct points
            kmeans = KMeans(clusters, n_init=restarts, random_state=repeat).fit(vectors[sample])
        found = kmeans.predict(vectors)
        scores["nmi"].append(normalized_mutual_info_score(targets, found))
        scores["ari"].append(adjusted_rand_score(targets, found))
    return scores


def score_embeddings(vectors: np.ndarray, targets: np.ndarray) -> dict[str, Spread]:
    """Scores over the repeats, for `vectors` [nodes, width] of at least FEWEST_NODES nodes.

    `targets` is [nodes] of class numbers, or [nodes, classes] of bool. The latter is no partition
    to compare clusters with, so it gets KNN scores only.
    """
    scores = _knn_scores(vectors, targets)
    if targets.ndim == 1:
        scores |= _clustering_scores(vectors, targets)
    return {name: Spread.of(values) for name, values in scores.items()}
