"""The rival, and list scores that share no code with the product's."""

import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from benchmarks.measure import show


def matrix_of(pairs: pd.DataFrame, users: pd.Index, items: pd.Index) -> Any:
    places = users.get_indexer(pairs["user"]), items.get_indexer(pairs["item"])
    shape = len(users), len(items)
    return scipy.sparse.csr_matrix((np.ones(len(pairs), np.float32), places), shape).sign()


def list_scores(
    queries: np.ndarray, items: np.ndarray, known: Any, wanted: Any
) -> dict[str, float]:
    """Means over the users who have a `wanted` item, among all items that are not `known`."""
    users, hits = np.flatnonzero(wanted.getnnz(axis=1)), []
    for block in np.array_split(users, 1 + len(users) // 500):
        scores = queries[block] @ items.T
        scores[known[block].nonzero()] = -np.inf
        top = np.argpartition(scores, -20, axis=1)[:, -20:]
        top = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1)
        hits.append(np.take_along_axis(wanted[block].astype(bool).toarray(), top, 1))
    hit, counts = np.concatenate(hits), wanted.getnnz(axis=1)[users]
    gains = 1 / np.log2(np.arange(2, 12))
    ndcg = hit[:, :10] @ gains / gains.cumsum()[np.minimum(counts, 10) - 1]
    return {"recall@20": float(np.mean(hit.sum(axis=1) / counts)), "ndcg@10": float(ndcg.mean())}


def fit(pairs: Any, width: int, alpha: float, penalty: float) -> tuple[Any, float]:
    """The model, and the seconds that it took."""
    with threadpool_limits(1, "blas"):  # as implicit advises: its own threads use the cores
        started = time.perf_counter()
        model = AlternatingLeastSquares(width, penalty, alpha, random_state=0)
        model.fit(pairs, show_progress=False)
    return model, time.perf_counter() - started


def tuned(
    train: Any, valid: Any, score: str, widths: Sequence[int], start: tuple[float, float]
) -> tuple[int, float, float]:
    """The width, alpha and penalty, by doubling or halving the last two until nothing gains."""

    @cache
    def merit(settings: tuple[int, float, float]) -> float:
        model = fit(train, *settings)[0]
        found = list_scores(model.user_factors, model.item_factors, train, valid)[score]
        show(f"  ALS, validation {score} at {settings}", f"{found:.4f}")
        return found

    def climb(width: int, alpha: float, penalty: float) -> tuple[int, float, float]:
        steps = (1, 1), (2, 2), (0.5, 0.5), (1, 2), (1, 0.5)
        best = max(((width, alpha * a, penalty * p) for a, p in steps), key=merit)
        return best if best == (width, alpha, penalty) else climb(*best)

    return max((climb(width, *start) for width in widths), key=merit)
