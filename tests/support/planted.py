"""Graphs with planted communities, and jobs on them with every setting at its default."""

import numpy as np

from dgl_gahne.config.loading import load_config
from dgl_gahne.graph.data import GraphData, Labels, NodeSet
from dgl_gahne.jobs.train import train
from tests.support.graphs import prepared, relation
from tests.support.jobs import metrics


def split_of(count, train, held_out=None):
    """The first nodes train. Validation and test nodes follow, by default half of the rest each."""
    held_out = held_out or (count - train) // 2
    sizes = [train, held_out, held_out, count - train - 2 * held_out]
    return np.repeat(np.array([0, 1, 2, -1], np.int8), sizes)


def within(rng, sources, others, degree, purity=0.8, classes=4, shift=0):
    """Pairs from each source. A node's community is its number modulo `classes`."""
    src = np.repeat(np.arange(sources), degree)
    noise = rng.integers(classes, size=len(src))
    community = np.where(rng.random(len(src)) < purity, (src + shift) % classes, noise)
    return np.c_[src, classes * rng.integers(others // classes, size=len(src)) + community]


def friends(count, train, seed=0, useless=False, held_out=None, degree=5, **mixing):
    """Users in four communities, which only their friendships tell."""
    rng = np.random.default_rng(seed)
    edges = relation("user", "knows", "user", within(rng, count, count, degree, **mixing))
    age = rng.normal(size=(count, 1)).astype(np.float32) if useless else None
    labels = Labels("user", list("abcd"), np.arange(count) % 4, split_of(count, train, held_out))
    return GraphData({"user": NodeSet(count, features=age)}, [edges], labels)


def run_defaults(data, output, *overrides, directed=()):
    settings = "train.device=cpu", "export.report=false", f"output={output}", *overrides
    config = load_config({"data": {"source": "memory"}}, settings)
    return train(config, "test", lambda _: prepared(data, directed, "planted"))


def accuracy(data, output, *overrides):
    return metrics(run_defaults(data, output, *overrides).path)["test"]["accuracy"]
