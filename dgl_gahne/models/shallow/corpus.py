"""All walks of a run, drawn a piece at a time. An epoch has one walk from each start."""

from collections.abc import Sequence

import numpy as np

from dgl_gahne.models.shallow.edges import Edges
from dgl_gahne.models.shallow.walkers import UniformWalker, Walks, WeightedWalker, walker_of
from dgl_gahne.ops.indices import derived_seed

# A second or two of training: that bounds the memory, and the wait after a signal.
_NODES_IN_STEP = 1 << 19


class Corpus:
    """`routes` holds a cycle of edge sets for each kind of walk. With `refills`, a walk that meets
    a dead end is followed by others from the same start, and has no `edges` for those.
    """

    refills = False

    def __init__(
        self, routes: Sequence[Sequence[Edges]], length: int, seed: int, p: float, q: float
    ) -> None:
        self.routes, self._length, self._seed = routes, length, seed
        self.walkers = [walker_of(route, p, q) for route in routes]
        self._starts = [np.flatnonzero(np.diff(route[0].indptr)) for route in routes]
        self.steps = -(-sum(map(len, self._starts)) * length // _NODES_IN_STEP)
        self._shuffled_for = -1
        self._shuffled: list[np.ndarray] = []

    def _walk(self, walker: UniformWalker | WeightedWalker, starts: np.ndarray, seed: int) -> Walks:
        walks = walker.walk(starts, self._length, seed)
        nodes, filled = walks.nodes, (walks.nodes >= 0).sum(axis=1)
        while self.refills and len(short := np.flatnonzero(filled < self._length - 1)):
            seed = derived_seed(seed)
            more = walker.walk(starts[short], int(self._length - filled[short].min()), seed).nodes
            places = filled[short, None] + np.arange(more.shape[1])
            fits = (more >= 0) & (places < self._length)
            nodes[short[fits.nonzero()[0]], places[fits]] = more[fits]
            filled[short] += fits.sum(axis=1)
        return walks

    def walks(self, epoch: int, step: int) -> Walks:
        """The routes' walks, mixed."""
        if epoch != self._shuffled_for:
            random = np.random.default_rng([self._seed, epoch])
            self._shuffled_for, self._shuffled = epoch, list(map(random.permutation, self._starts))
        seeds = [derived_seed(self._seed, epoch, step, i + 1) for i in range(len(self.walkers))]
        parts = [
            self._walk(walker, starts[step :: self.steps].copy(), seed)
            for walker, starts, seed in zip(self.walkers, self._shuffled, seeds, strict=True)
            if step < len(starts)
        ]
        if len(parts) == 1:
            return parts[0]
        nodes, edges = map(np.concatenate, zip(*parts, strict=True))
        order = np.random.default_rng(seeds).permutation(len(nodes))
        return Walks(nodes[order], edges[order])

    def visits(self) -> np.ndarray:
        """[nodes]: how common each is, from one epoch of walks. Later ones may reach any other."""
        visits = np.ones(self.routes[0][0].nodes + 1, np.int64)  # the last takes a dead end's -1
        for step in range(self.steps):
            np.add.at(visits, self.walks(0, step).nodes.ravel(), 1)
        return visits[:-1]
