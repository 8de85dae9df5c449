"""The pairs of nodes in walks, grouped by the meta-path that joins them."""

from typing import NamedTuple

import numpy as np

from dgl_gahne.models.shallow.walkers import Walks

_MOST_PATHS = 1 << 16  # which NumPy still sorts in linear time


class Groups(NamedTuple):
    """Pairs of nodes in groups that share a meta-path."""

    paths: np.ndarray  # [groups]
    first: np.ndarray  # [groups, size]: the earlier node of each pair
    last: np.ndarray  # [groups, size]
    real: np.ndarray  # [groups, size]: false where a pair is repeated to fill its group


class PathPairs:
    """A meta-path is a sequence of at most `window` kinds of edge. `kinds` has each edge's.

    Its number is that of the path without its last edge, times the kinds, plus the last kind.
    Where there are too many paths, some that end in the same kind share a number.
    """

    def __init__(self, kinds: np.ndarray, window: int) -> None:
        self._kinds, self._base, self.window = kinds, int(kinds.max()) + 1, window
        prefixes = sum(self._base**hops for hops in range(window))
        # An odd bound, as a multiple of the base would forget the first kinds altogether.
        self._prefixes = min(prefixes, (max(_MOST_PATHS // self._base, 2) - 1) | 1)
        self.paths = self._prefixes * self._base

    def pairs(self, walks: Walks, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Paths, first nodes and last nodes. A walk back to the same node makes no pair.

        `reach` [walks, length] is the most steps from each node to a later partner.
        """
        kinds, nodes, found = self._kinds[walks.edges], walks.nodes, []
        prefix = np.zeros(nodes.shape, np.int32)
        for hops in range(1, min(self.window + 1, nodes.shape[1])):
            path = prefix[:, :-1] * self._base + kinds[:, hops - 1 :]
            first, last = nodes[:, :-hops], nodes[:, hops:]
            kept = (last >= 0) & (first != last) & (reach[:, :-hops] >= hops)
            found.append((path[kept], first[kept], last[kept]))
            prefix = (path + 1) % self._prefixes
        paths, first, last = map(np.concatenate, zip(*found, strict=True))
        return paths.astype(np.min_scalar_type(self.paths - 1)), first, last

    def groups(self, walks: Walks, size: int, random: np.random.Generator) -> Groups:
        """In random order. As in skip-gram, each node draws its own window, up to the full one."""
        reach = random.integers(1, self.window + 1, walks.nodes.shape, np.int8)
        paths, first, last = self.pairs(walks, reach)
        order, counts = np.argsort(paths, kind="stable"), np.bincount(paths)
        groups = -(-counts // size)
        path = np.repeat(np.arange(len(counts)), groups)
        rank = np.arange(len(path)) - (groups.cumsum() - groups)[path]
        shuffled = random.permutation(len(path))
        path, rank = path[shuffled], rank[shuffled]
        stop = counts.cumsum()[path, None]
        places = stop - counts[path, None] + rank[:, None] * size + np.arange(size)
        chosen = order[np.minimum(places, stop - 1)]
        return Groups(path, first[chosen], last[chosen], places < stop)
