"""Seeded academic graphs with the counts of OGB's, at any scale.

A paper's features are a noisy view of its class. Its edges follow its *community*, which is its
class about half of the time and a related class otherwise. Neither view settles the label alone:
the edges narrow it down to a few classes, and the features choose among those.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from dgl_gahne.config.sources import SyntheticData
from dgl_gahne.graph.data import NO_SPLIT, GraphData, Labels, NodeSet, Relation
from dgl_gahne.storage import files

Triple = tuple[str, str, str]
AFFILIATED = ("author", "affiliated_with", "institution")
WRITES = ("author", "writes", "paper")
CITES = ("paper", "cites", "paper")
HAS_TOPIC = ("paper", "has_topic", "field_of_study")

CHUNK = 1 << 21  # edges or feature values made at a time
OWN_COMMUNITY = 0.45  # share of papers whose community is their class
RELATED_CLASSES = 6  # at most; the other papers of a community have one of the next few classes
SIGNAL_RANK = 32  # classes differ in few directions, as word vectors do
FEATURE_SPREAD = 0.25


@dataclass(frozen=True)
class Shape:
    """The counts of a graph. Papers have the features and the labels."""

    nodes: dict[str, int]
    edges: dict[Triple, int]
    splits: tuple[int, ...]  # train, valid, test
    classes: int
    width: int
    dtype: type[np.floating]

    def scaled(self, scale: float) -> "Shape":
        """The same mean degrees at another size, with floors that keep a tiny graph learnable."""
        papers = self.nodes["paper"]
        scale = max(scale, 200 / papers)
        split_scale = max(scale, min(1000, papers * scale / 2) / sum(self.splits))
        nodes = {name: max(32, round(size * scale)) for name, size in self.nodes.items()}
        train, valid, test = (round(size * split_scale) for size in self.splits)
        if sum(self.splits) == papers:  # rounding must leave no paper out
            train = nodes["paper"] - valid - test
        return replace(
            self,
            nodes=nodes,
            edges={triple: round(size * scale) for triple, size in self.edges.items()},
            splits=(train, valid, test),
            classes=min(self.classes, max(4, train // 750)),
        )


OGBN_MAG = Shape(
    nodes={"author": 1_134_649, "field_of_study": 59_965, "institution": 8_740, "paper": 736_389},
    edges={AFFILIATED: 1_043_998, WRITES: 7_145_660, CITES: 5_416_271, HAS_TOPIC: 7_505_078},
    splits=(629_571, 64_879, 41_939),
    classes=349,
    width=128,
    dtype=np.float32,
)
MAG240M = Shape(
    nodes={"author": 122_383_112, "institution": 25_721, "paper": 121_751_666},
    edges={AFFILIATED: 44_592_586, WRITES: 386_022_720, CITES: 1_297_748_926},
    splits=(1_112_392, 138_949, 146_818),
    classes=153,
    width=768,
    dtype=np.float16,
)


@dataclass(frozen=True)
class Wiring:
    """How a relation's edges fall. A skew is the sigma of a log-normal weight on each node."""

    least: int  # edges that every source has
    src_skew: float
    dst_skew: float
    homophily: float  # share of edges drawn within the source's community


WIRING = {
    AFFILIATED: Wiring(least=0, src_skew=0.3, dst_skew=2.2, homophily=0.3),
    WRITES: Wiring(least=1, src_skew=1.5, dst_skew=0.6, homophily=0.6),
    CITES: Wiring(least=0, src_skew=0.9, dst_skew=1.5, homophily=0.6),
    HAS_TOPIC: Wiring(least=8, src_skew=0.0, dst_skew=2.8, homophily=0.4),
}


def source_files(config: SyntheticData) -> list[Path]:
    return []


def read(config: SyntheticData, scratch: Path, encoders: dict[str, Any] | None = None) -> GraphData:
    shape = OGBN_MAG.scaled(config.scale)
    return generate(replace(shape, classes=config.classes or shape.classes), scratch, config.seed)


def generate(shape: Shape, scratch: Path, seed: int) -> GraphData:
    """Make a graph of this shape, with its edges and features in files under `scratch`."""
    rng = np.random.default_rng(seed)
    papers = shape.nodes["paper"]
    class_shares = rng.permutation(np.arange(2, shape.classes + 2) ** -0.5)
    class_shares /= class_shares.sum()
    community = {
        name: rng.choice(shape.classes, size, p=class_shares).astype(np.int16)
        for name, size in shape.nodes.items()
    }
    related = min(RELATED_CLASSES, max(1, shape.classes // 4))
    shift = rng.integers(1, related + 1, papers) * (rng.random(papers) >= OWN_COMMUNITY)
    classes = (community["paper"] + shift) % shape.classes

    nodes = {name: NodeSet(size) for name, size in shape.nodes.items()}
    nodes["paper"].features = _features(rng, shape, classes, scratch / "features.npy")
    relations = []
    for triple, size in shape.edges.items():
        edges = files.create_array(scratch / f"{triple[1]}.npy", (2, size), np.int32)
        done = 0
        for chunk in _edge_chunks(rng, triple, size, community, shape.classes):
            edges[:, done : done + len(chunk[0])] = chunk
            done += len(chunk[0])
        relations.append(Relation(*triple, src=edges[0], dst=edges[1]))

    split = np.full(papers, NO_SPLIT, np.int8)
    split[: sum(shape.splits)] = np.repeat(np.arange(3), shape.splits)
    rng.shuffle(split)
    values = np.where(split == NO_SPLIT, -1, classes)
    labels = Labels("paper", list(range(shape.classes)), values, split)
    return GraphData(nodes, relations, labels, generated=True)


def _features(rng: Generator, shape: Shape, classes: np.ndarray, path: Path) -> np.ndarray:
    basis, _ = np.linalg.qr(rng.standard_normal((shape.width, SIGNAL_RANK)))
    centres = rng.standard_normal((shape.classes, SIGNAL_RANK)) @ basis.T  # [classes, width]
    # The best of C wrong classes scores about sqrt(2 ln C) by luck, so this length keeps the
    # features about as telling for any class count.
    length = 0.8 * math.sqrt(2 * math.log(shape.classes))
    centres = (centres * length / np.linalg.norm(centres, axis=1, keepdims=True)).astype(np.float32)
    features = files.create_array(path, (len(classes), shape.width), shape.dtype)
    step = CHUNK // shape.width
    for start in range(0, len(classes), step):
        rows = centres[classes[start : start + step]]
        rows += rng.standard_normal(rows.shape, np.float32)
        # Two decimals survive a trip through a small CSV file unchanged.
        features[start : start + step] = (rows * FEATURE_SPREAD).round(2)
    return features


def _skewed_counts(rng: Generator, size: int, total: int, skew: float, most: int) -> np.ndarray:
    """`size` heavy-tailed counts of at most `most` that sum to exactly `total`."""
    weights = rng.lognormal(sigma=skew, size=size)
    counts = np.zeros(size, np.int64)
    while missing := total - counts.sum():
        weights[counts == most] = 0
        counts = np.minimum(counts + rng.multinomial(missing, weights / weights.sum()), most)
    return counts


class _Urn:
    """Tickets for the targets of a relation, grouped by community. A hub holds many."""

    def __init__(self, tickets: np.ndarray, community: np.ndarray, communities: int) -> None:
        order = np.argsort(community, kind="stable").astype(np.int32)
        self.holders = np.repeat(order, tickets[order])
        self.sizes = np.bincount(community, tickets, communities).astype(np.int64)
        self.starts = self.sizes.cumsum() - self.sizes

    def draw(self, rng: Generator, community: np.ndarray, homophily: float) -> np.ndarray:
        within = (rng.random(len(community)) < homophily) & (self.sizes[community] > 0)
        size = np.where(within, self.sizes[community], len(self.holders))
        offset = (rng.random(len(community)) * size).astype(np.int64)
        return self.holders[self.starts[community] * within + offset]


def _edge_chunks(
    rng: Generator, triple: Triple, total: int, community: dict[str, np.ndarray], communities: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Exactly `total` distinct edges without self-loops, as (src, dst), sorted by source."""
    wiring = WIRING[triple]
    src_community, dst_community = community[triple[0]], community[triple[2]]
    sources, targets = len(src_community), len(dst_community)
    # With at most half of the targets taken, a redrawn edge soon finds a free one.
    degrees = wiring.least + _skewed_counts(
        rng, sources, total - wiring.least * sources, wiring.src_skew, targets // 2 - wiring.least
    )
    tickets = 1 + _skewed_counts(rng, targets, total, wiring.dst_skew, sources)
    urn = _Urn(tickets, dst_community, communities)

    step = CHUNK * sources // total
    for start in range(0, sources, step):
        stop = min(start + step, sources)
        src = np.repeat(np.arange(start, stop), degrees[start:stop])
        keys = np.empty(0, np.int64)  # src * targets + dst
        for attempt in count():
            if attempt < 4:
                dst = urn.draw(rng, src_community[src], wiring.homophily)
            else:  # the urn keeps offering hubs that these sources already have
                dst = rng.integers(targets, size=len(src))
            # The stable sort merges two sorted runs in linear time.
            keys = np.sort(np.concatenate([keys, np.sort(src * targets + dst)]), kind="stable")
            rejected = np.diff(keys, prepend=-1) == 0
            if triple[0] == triple[2]:
                rejected |= keys % (targets + 1) == 0  # src == dst
            src, keys = keys[rejected] // targets, keys[~rejected]
            if not len(src):
                break
        yield np.divmod(keys, targets)
