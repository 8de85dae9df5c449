"""A seeded graph with the counts of ogbl-biokg, at any scale.

Every node has a hidden community and a log-normal popularity, and most edges stay within a
community. So popularity predicts links somewhat, and a model of the communities does better.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse
from numpy.random import Generator

from dgl_gahne.data.ogb.biokg_counts import HELD_OUT_EDGES, NODES, TRAINING_EDGES, WRONG_ANSWERS
from dgl_gahne.graph.data import GraphData, HeldOutEdges, NodeSet, Relation
from dgl_gahne.storage import files

_LEAST_NODES, _LEAST_SCALE = 100, 0.001
_LEAST_COMMUNITIES, _COMMUNITIES = 4, 40
_HOMOPHILY, _SKEW = 0.85, 1.2
_CELLS_IN_TILE = 1 << 22


@dataclass(frozen=True)
class _Population:
    """One type's nodes on a line from 0 to 1, each as wide as it is popular.

    The communities are equal stretches of the line, the same for all types.
    """

    nodes: np.ndarray  # [count], in their order on the line
    ends: np.ndarray  # [count]: where each ends

    @classmethod
    def draw(cls, rng: Generator, count: int) -> "_Population":
        widths = rng.lognormal(sigma=_SKEW, size=count)
        widths[0] = 0  # a node without edges, so that every question has a wrong answer
        return cls(rng.permutation(count), widths.cumsum() / widths.sum())

    def at(self, places: np.ndarray) -> np.ndarray:
        return self.nodes[self.ends[:-1].searchsorted(places, "right")]


def _distinct_pairs(
    rng: Generator, src: _Population, dst: _Population, count: int, communities: int
) -> np.ndarray:
    """[2, count] in random order. Within one type there is no loop, and no pair twice."""
    keys = np.empty(0, np.int64)
    while len(keys) < count:
        here, there, coin = rng.random((3, 2 * (count - len(keys)) + 16))
        nearby = (np.floor(here * communities) + there) / communities
        pairs = np.stack([src.at(here), dst.at(np.where(coin < _HOMOPHILY, nearby, there))])
        if src is dst:
            pairs = np.sort(pairs[:, pairs[0] != pairs[1]], axis=0)
        keys = np.union1d(keys, pairs[0] << 32 | pairs[1])
    return np.stack(np.divmod(rng.permutation(keys)[:count], 1 << 32))


def _wrong_answers(
    rng: Generator, linked: scipy.sparse.csr_array, asking: np.ndarray
) -> np.ndarray:
    """[asking, WRONG_ANSWERS]: columns of `linked` that each asking row lacks."""
    answers = linked.shape[1]
    wrong = rng.integers(answers, size=(len(asking), WRONG_ANSWERS), dtype=np.int32)
    step = max(1, _CELLS_IN_TILE // answers)
    for start in range(0, len(asking), step):
        taken, tile = linked[asking[start : start + step]].toarray(), wrong[start : start + step]
        rows, columns = np.nonzero(np.take_along_axis(taken, tile, axis=1))
        while len(rows):
            tile[rows, columns] = drawn = rng.integers(answers, size=len(rows))
            again = taken[rows, drawn]
            rows, columns = rows[again], columns[again]
    return wrong


def _apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole shares that add up to exactly `total`."""
    return np.diff(weights.cumsum() * total // weights.sum(), prepend=0)


class BiokgStandIn:
    """Generates a graph in the shape of ogbl-biokg."""

    def disk_bytes(self, scale: float) -> float:
        wrong_answers = 2 * WRONG_ANSWERS * sum(HELD_OUT_EDGES.values())
        return scale * (2 * 4 * wrong_answers + 48 * sum(TRAINING_EDGES.values()))

    def generate(self, scale: float, scratch: Path, seed: int) -> GraphData:
        """As in the real files, a relation within one type lists both directions."""
        rng, scale = np.random.default_rng(seed), max(scale, _LEAST_SCALE)
        counts = {name: max(_LEAST_NODES, round(size * scale)) for name, size in NODES.items()}
        populations = {name: _Population.draw(rng, count) for name, count in counts.items()}
        communities = max(_LEAST_COMMUNITIES, round(_COMMUNITIES * scale**0.5))
        weights, held_out = np.array(list(TRAINING_EDGES.values())), {}
        for split, total in HELD_OUT_EDGES.items():
            numbers = np.repeat(np.arange(len(weights)), _apportion(round(total * scale), weights))
            shape = len(numbers), WRONG_ANSWERS
            wrong = [
                files.create_array(scratch / f"{split}-{e}.npy", shape, np.int32) for e in "st"
            ]
            held_out[split] = HeldOutEdges(numbers, numbers.copy(), numbers.copy(), *wrong)

        relations = []
        for number, (name, size) in enumerate(TRAINING_EDGES.items()):
            src_type, dst_type = name.split("_")[0].split("-")
            src, dst = populations[src_type], populations[dst_type]
            rows = [np.flatnonzero(edges.relation == number) for edges in held_out.values()]
            cuts = np.cumsum([len(own) for own in rows])
            trained = max(1, round(size * scale / (2 if src is dst else 1)))
            pairs = _distinct_pairs(rng, src, dst, cuts[-1] + trained, communities)
            *scored, train = np.split(pairs, cuts, axis=1)
            if src is dst:
                pairs, train = np.c_[pairs, pairs[::-1]], np.c_[train, train[::-1]]
            relations.append(Relation(src_type, name, dst_type, train[0], train[1]))
            entries = np.ones(pairs.shape[1], bool), tuple(pairs)
            linked = scipy.sparse.csr_array(entries, (counts[src_type], counts[dst_type]))
            for edges, own, ends in zip(held_out.values(), rows, scored, strict=True):
                assert edges.wrong_src is not None and edges.wrong_dst is not None
                edges.src[own], edges.dst[own] = ends
                edges.wrong_src[own] = _wrong_answers(rng, linked.T.tocsr(), ends[1])
                edges.wrong_dst[own] = _wrong_answers(rng, linked, ends[0])
        nodes = {name: NodeSet(count) for name, count in counts.items()}
        return GraphData(nodes, relations, None, generated=True, held_out=held_out)
