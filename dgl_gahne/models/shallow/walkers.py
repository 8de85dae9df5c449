"""Random walks that take their steps from a cycle of edge sets."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import torch

from dgl_gahne.models.shallow.edges import Edges
from dgl_gahne.runtime.dgl_import import dgl, dgl_thread


class Walks(NamedTuple):
    """Both hold -1 after a dead end."""

    nodes: np.ndarray  # [walks, length]
    edges: np.ndarray  # [walks, length - 1]: positions within each step's edge set


class UniformWalker:
    """DGL's walks. node2vec's `p` and `q` need a cycle of one edge set."""

    def __init__(self, steps: Sequence[Edges], p: float = 1, q: float = 1) -> None:
        self._p, self._q, self._relations = p, q, list(map(str, range(len(steps))))
        nodes = steps[0].nodes
        ends = [(torch.from_numpy(each.src()), torch.from_numpy(each.dst)) for each in steps]
        if len(steps) == 1:
            # Only told so does DGL look for an edge by bisection, not by a scan of a hub's edges.
            graph = dgl.graph(ends[0], num_nodes=nodes, row_sorted=True, col_sorted=True)
        else:
            typed = {("node", name, "node"): ends[int(name)] for name in self._relations}
            graph = dgl.heterograph(typed, {"node": nodes})
        self._graph = graph.formats("csr")

    def _draw(self, starts: np.ndarray, length: int, seed: int) -> Walks:
        dgl.seed(seed)
        graph, first = self._graph, torch.from_numpy(starts).to(self._graph.idtype)
        if self._p == self._q == 1:
            names = self._relations if len(self._relations) > 1 else graph.etypes
            path = list(islice(cycle(names), length - 1))
            nodes, edges, _ = dgl.sampling.random_walk(
                graph, first, metapath=path, return_eids=True
            )
        else:
            nodes, edges = dgl.sampling.node2vec_random_walk(
                graph, first, self._p, self._q, length - 1, return_eids=True
            )
        return Walks(nodes.numpy(), edges.numpy())

    def walk(self, starts: np.ndarray, length: int, seed: int) -> Walks:
        return dgl_thread().submit(self._draw, starts, length, seed).result()


def _running_shares(edges: Edges) -> np.ndarray:
    """[edges + 1]: a running sum to which each node's edges add 1, however light they are."""
    src = edges.src()
    weights = np.ones(len(src)) if edges.weights is None else edges.weights
    return np.concatenate([[0], np.cumsum(weights / np.bincount(src, weights)[src])])


class WeightedWalker:
    """The same walks, by bisection. DGL reads all of a node's weights at every visit."""

    def __init__(self, steps: Sequence[Edges], p: float = 1, q: float = 1) -> None:
        self._steps = [(edges, _running_shares(edges)) for edges in steps]
        self._acceptance = np.array([1 / p, 1, 1 / q]) / max(1 / p, 1, 1 / q)
        self._keys = None if p == q == 1 else steps[0].src().astype(np.int64) << 32 | steps[0].dst

    def _rejected(self, previous: np.ndarray, chosen: np.ndarray, draws: np.ndarray) -> np.ndarray:
        assert self._keys is not None
        back = chosen.astype(np.int64) << 32 | previous
        linked = self._keys.take(np.searchsorted(self._keys, back), mode="clip") == back
        distance = np.where(chosen == previous, 0, 2 - linked)
        return np.asarray(draws >= self._acceptance[distance])

    def walk(self, starts: np.ndarray, length: int, seed: int) -> Walks:
        random = np.random.default_rng(seed)
        nodes, taken = np.full((length, len(starts)), -1), np.full((length - 1, len(starts)), -1)
        nodes[0], alive = starts, np.arange(len(starts))
        for step, (edges, shares) in zip(range(length - 1), cycle(self._steps)):
            here = nodes[step]
            alive = waiting = alive[edges.indptr[here[alive]] < edges.indptr[here[alive] + 1]]
            while len(waiting):
                first, stop = edges.indptr[here[waiting]], edges.indptr[here[waiting] + 1]
                points = random.uniform(shares[first], shares[stop])
                chosen = np.minimum(np.searchsorted(shares, points, "right"), stop) - 1
                taken[step, waiting], nodes[step + 1, waiting] = chosen, edges.dst[chosen]
                if self._keys is None or step == 0:
                    break
                draws = random.random(len(waiting))
                waiting = waiting[
                    self._rejected(nodes[step - 1, waiting], edges.dst[chosen], draws)
                ]
        return Walks(nodes.T, taken.T)


def walker_of(steps: Sequence[Edges], p: float = 1, q: float = 1) -> UniformWalker | WeightedWalker:
    weighted = any(edges.weights is not None for edges in steps)
    return (WeightedWalker if weighted else UniformWalker)(steps, p, q)
