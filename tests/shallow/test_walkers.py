"""Walks against transition probabilities that are worked out from the edge lists."""

import time
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import chisquare

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import GraphData, NodeSet
from dgl_gahne.jobs.assembly import new_model
from dgl_gahne.models.shallow import corpus as corpus_module
from dgl_gahne.runtime.ranks import World
from dgl_gahne.training.defaults import resolve
from tests.support.graphs import academic, configured, prepared, relation

# Two triangles, a square, a leaf, a repeated edge and a loop. Directed, it has a dead end.
PAIRS = [(0, 1), (1, 2), (2, 0), (1, 3), (3, 2), (3, 4), (4, 5), (5, 1), (1, 6), (1, 3), (4, 4)]
PAIRS += [(2, 1)]


def corpus_of(graph, *overrides):
    return new_model(resolve(configured(*overrides), graph), graph, World()).corpus()


def one_type(pairs, weights=None, directed=False):
    nodes = {"n": NodeSet(int(np.max(pairs)) + 1)}
    data = GraphData(nodes, [relation("n", "r", "n", pairs, weights)], None)
    return prepared(data, ["r"] * directed)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (3, 0.5)])
def test_steps_have_the_frequencies_of_node2vec(p, q, weighted, directed):
    weights = np.linspace(0.5, 3, len(PAIRS), dtype=np.float32) if weighted else None
    matrix = np.zeros((7, 7))
    np.add.at(matrix, tuple(np.transpose(PAIRS)), 1 if weights is None else weights)
    if not directed:
        matrix += matrix.T - np.diag(matrix.diagonal())
    settings = "model.name=node2vec", f"walks.p={p}", f"walks.q={q}"
    (walker,) = corpus_of(one_type(PAIRS, weights, directed), *settings).walkers
    walks = walker.walk(np.tile(np.arange(6), 4000), 5, seed=1).nodes

    def check(chosen, odds):
        counts = np.bincount(chosen, minlength=7)
        assert not counts[odds == 0].any()
        if np.count_nonzero(odds) > 1:
            expected = odds[odds > 0] / odds.sum() * len(chosen)
            assert chisquare(counts[odds > 0], expected).pvalue > 1e-5

    for start in range(6):
        check(walks[walks[:, 0] == start, 1], matrix[start])
    triples = np.concatenate([walks[:, i : i + 3] for i in range(3)])
    for before, here in np.argwhere(matrix):
        chosen = triples[(triples[:, 0] == before) & (triples[:, 1] == here), 2]
        assert len(chosen) > 100
        if matrix[here].any():
            # As in node2vec's own program, a node is near if it has an edge to the previous one.
            bias = np.where(matrix[:, before] > 0, 1, 1 / q)
            bias[before] = 1 / p
            check(chosen, matrix[here] * bias)
        else:
            assert (chosen == -1).all()
    assert (triples[triples[:, 1] == -1, 2] == -1).all()


@pytest.mark.parametrize("weighted", [False, True])
def test_metapath_walks_repeat_their_types_along_real_edges(weighted):
    data = academic(weighted=weighted)
    graph, path = prepared(data), ["author", "paper", "field", "paper", "author"]
    settings = "model.name=metapath2vec", f"model.metapaths=[{path}]", "walks.length=11"
    corpus = corpus_of(graph, *settings)
    named = [(name, node) for name, nodes in data.nodes.items() for node in range(nodes.count)]
    edges = {
        ((each.src_type, src), (each.dst_type, dst))
        for each in data.relations
        for src, dst in zip(each.src, each.dst, strict=True)
    }
    edges |= {(dst, src) for src, dst in edges}
    taken, types = set(), (path[:-1] * 3)[:12]
    for epoch in range(100):
        for numbers in corpus.walks(epoch, 0).nodes:
            walk = [named[number] for number in numbers if number >= 0]
            assert [name for name, _ in walk] == types[: len(walk)]
            if len(walk) < 11:  # only where no edge leads on
                assert not [1 for a, b in edges if a == walk[-1] and b[0] == types[len(walk)]]
            taken |= set(pairwise(walk))
    assert taken <= edges
    assert {edge for edge in edges if edge[0][0] == "author" and edge[1][0] == "paper"} <= taken


def test_an_epoch_starts_once_from_each_node_of_each_metapath_in_bounded_steps(monkeypatch):
    monkeypatch.setattr(corpus_module, "_NODES_IN_STEP", 40)
    data, paths = academic(), [["author", "paper", "author"], ["paper", "paper"]]
    settings = "model.name=metapath2vec", f"model.metapaths={paths}", "walks.length=4"
    corpus = corpus_of(prepared(data), *settings)
    steps = [corpus.walks(0, step).nodes for step in range(corpus.steps)]
    writes, cites = data.relations[:2]
    expected = {*writes.src, *(14 + cites.src), *(14 + cites.dst)}
    assert Counter(np.concatenate(steps)[:, 0]) == Counter(expected)
    assert max(step.size for step in steps) <= 40 + 2 * 4
    assert not np.array_equal(corpus.walks(1, 0).nodes, steps[0])
    np.testing.assert_array_equal(corpus.walks(0, 0).nodes, steps[0])


@pytest.mark.parametrize("weighted", [False, True])
def test_a_step_from_a_hub_does_not_read_all_its_edges(weighted):
    def seconds(leaves):
        pairs = np.stack([np.zeros(leaves, int), np.arange(1, leaves + 1)], axis=1)
        weights = np.linspace(1, 2, leaves, dtype=np.float32) if weighted else None
        settings = "model.name=node2vec", "walks.p=2", "walks.q=0.5"
        (walker,) = corpus_of(one_type(pairs, weights), *settings).walkers
        walker.walk(np.arange(2), 3, seed=0)
        started = time.process_time()
        walker.walk(np.arange(2000) % leaves, 40, seed=0)
        return time.process_time() - started

    assert seconds(200_000) < 30 * seconds(200) + 0.05  # a scan would take 1,000 times as long


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], r"needs model.metapaths.*\[author, paper, author\]"),
        (["model.metapaths=[[author, paper]]"], "must lead back"),
        (["model.metapaths=[[author]]"], "must lead back"),
        (["model.metapaths=[[author, papr, author]]"], "Did you mean 'paper'"),
        (["model.metapaths=[[author, field, author]]"], "no relation links them"),
        (["model.metapaths=[[paper, paper], [paper, paper]]"], "listed twice"),
        (["model.name=deepwalk", "walks.q=2"], "node2vec, not of deepwalk"),
        (["model.name=hin2vec", "model.metapaths=[[paper, paper]]"], "metapath2vec, not hin2vec"),
    ],
)
def test_settings_that_do_not_fit_are_named(settings, message):
    with pytest.raises(GahneError, match=message):
        corpus_of(prepared(academic()), "model.name=metapath2vec", *settings)


def test_a_graph_without_edges_is_refused():
    graph = prepared(GraphData({"n": NodeSet(3)}, [relation("n", "r", "n", [])], None))
    with pytest.raises(GahneError, match="none to walk along"):
        corpus_of(graph, "model.name=deepwalk")
