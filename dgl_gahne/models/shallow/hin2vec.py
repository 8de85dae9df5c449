"""HIN2Vec (Fu, Lee and Lei 2017): nodes and meta-paths learn to tell which path joins two nodes.

P(r | x, y) = sigmoid(sum(W[x] * W[y] * step(R[r]))). The step from 0 to 1 has no slope, so it
learns with a sigmoid's. The pairs of a group share their path and their wrong nodes, which turns
most of the work into matrix products.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from dgl_gahne.config.schema import Config
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.models.shallow.corpus import Corpus
from dgl_gahne.models.shallow.path_pairs import PathPairs
from dgl_gahne.models.shallow.walk_method import Learner, WalkMethod
from dgl_gahne.models.shallow.walkers import Walks

_PAIRS_IN_GROUP = 32
_FEWEST_GROUPS, _MOST_GROUPS = 8, 256  # in a batch
_PAIRS_AT_ONCE = 1 << 22
# A batch adds up its gradients. A row that expects more terms than this, as a hub's does, gets a
# lower rate in proportion, or it would overshoot.
_MOST_TERMS = 128


def ascent(
    first: Tensor, last: Tensor, wrong: Tensor, paths: Tensor, counted: Tensor
) -> tuple[float, list[Tensor]]:
    """The summed loss, and the gradients of its negative for the first four arguments.

    first, last: [groups, pairs, width]; wrong: [groups, negatives, width]; paths: [groups, width];
    counted: [groups, 1 + negatives, pairs], 1 for the terms that count and else 0.
    """
    gates, soft = (paths >= 0).to(paths.dtype)[:, None], paths.sigmoid()
    gated = first * gates
    # The chance of a mistake: a true pair taken for a wrong one, or the reverse.
    mistakes = torch.cat([-(gated * last).sum(dim=2)[:, None], wrong @ gated.mT], dim=1)
    mistakes = mistakes.sigmoid_().mul_(counted)
    toward, away = mistakes[:, 0, :, None], mistakes[:, 1:]
    pull = (last * toward).baddbmm_(away.mT, wrong, alpha=-1)
    for_paths = (pull * first).sum(dim=1) * soft * (1 - soft)
    for_wrong = (away @ gated).neg_()
    loss = -float((1 - mistakes).clamp_min_(1e-7).log_().sum())
    return loss, [pull.mul_(gates), gated.mul_(toward), for_wrong, for_paths]


class WrongNodes:
    """Draws nodes of a given node's type, in proportion to their visits to the power 3/4."""

    def __init__(self, visits: np.ndarray, offsets: np.ndarray) -> None:
        self._offsets, self._types = (
            offsets,
            np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)),
        )
        weights = visits**0.75
        chances = weights / np.bincount(self._types, weights)[self._types]
        self._running = np.concatenate([[0], np.cumsum(chances)])
        # [nodes]: of a draw for a random visit.
        self.shares = chances * np.bincount(self._types, visits)[self._types] / visits.sum()

    def like(self, nodes: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """[nodes, count]"""
        types = self._types[nodes, None]
        start, stop = self._offsets[types], self._offsets[types + 1]
        points = random.uniform(self._running[start], self._running[stop], (len(nodes), count))
        return np.asarray(np.minimum(np.searchsorted(self._running, points, "right"), stop) - 1)


class PathLearner:
    """Trains the vectors of nodes and meta-paths on walks."""

    def __init__(self, config: Config, graph: PreparedGraph, corpus: Corpus) -> None:
        ((edges,),), visits = corpus.routes, corpus.visits()
        self._pairs = PathPairs(edges.kinds, config.walks.window)
        self._wrong, self._negatives = WrongNodes(visits, graph.offsets), config.walks.negatives
        self._groups = int(np.clip(graph.num_nodes // 16, _FEWEST_GROUPS, _MOST_GROUPS))
        # A pair's first node is in 1 + negatives terms, its last node and each wrong one in one.
        in_pairs = (2 + self._negatives) * visits / visits.sum()
        self._damping = self._damped(in_pairs + self._negatives * self._wrong.shares)
        width, random = config.model.hidden, np.random.default_rng(config.train.seed)
        vectors = (random.random((graph.num_nodes, width), np.float32) - 0.5) / width**0.5
        paths = torch.zeros(self._pairs.paths, width)
        self.state = {"vectors": torch.from_numpy(vectors), "paths": paths}

    def _damped(self, terms_a_pair: np.ndarray) -> Tensor:
        """[rows, 1]: the share of the learning rate that each row gets."""
        terms = terms_a_pair * self._groups * _PAIRS_IN_GROUP
        return torch.from_numpy(1 / np.maximum(terms / _MOST_TERMS, 1)).float()[:, None]

    def _learn(self, walks: Walks, rate: float, random: np.random.Generator) -> tuple[float, int]:
        paths, first, last, real = self._pairs.groups(walks, _PAIRS_IN_GROUP, random)
        wrong = self._wrong.like(last[:, 0], self._negatives, random)
        path_shares = np.bincount(paths) / max(len(paths), 1)
        tables = [self.state["vectors"]] * 3 + [self.state["paths"]]
        dampings = [self._damping] * 3 + [self._damped((1 + self._negatives) * path_shares)]
        loss = 0.0
        for start in range(0, len(paths), self._groups):
            batch = slice(start, start + self._groups)
            counted = np.repeat(real[batch, None], 1 + self._negatives, axis=1)
            for ends in (first, last):
                counted[:, 1:] &= wrong[batch, :, None] != ends[batch, None]
            rows = [torch.from_numpy(each[batch]).long() for each in (first, last, wrong, paths)]
            inputs = [*map(embedding, rows, tables), torch.from_numpy(counted.astype(np.float32))]
            part, steps = ascent(*inputs)
            loss += part
            for own, table, damping, step in zip(rows, tables, dampings, steps, strict=True):
                step = step.mul_(rate * damping.take(own)[..., None])
                table.index_add_(0, own.ravel(), step.view(-1, table.shape[1]))
        return loss, int(real.sum())

    def learn(self, walks: Walks, rates: Sequence[float], seed: int) -> float:
        """Returns the mean loss of a pair with its wrong nodes."""
        random = np.random.default_rng(seed)
        parts = -(-walks.nodes.size * self._pairs.window // _PAIRS_AT_ONCE)
        sums = [
            self._learn(Walks(walks.nodes[a:b], walks.edges[a:b]), sum(rates) / 2, random)
            for a, b in pairwise(np.linspace(0, len(walks.nodes), parts + 1, dtype=int))
        ]
        loss, pairs = np.sum(sums, axis=0)
        return float(loss / max(pairs, 1))


class Hin2Vec(WalkMethod):
    """Fu, Lee and Lei 2017."""

    title = "HIN2Vec"

    def learner(self, corpus: Corpus) -> Learner:
        return PathLearner(self.config, self.graph, corpus)
