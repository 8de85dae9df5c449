from collections import Counter, defaultdict

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from dgl_gahne.graph.data import GraphData, NodeSet
from dgl_gahne.models.shallow.hin2vec import Hin2Vec, WrongNodes, ascent
from dgl_gahne.models.shallow.path_pairs import PathPairs
from dgl_gahne.models.shallow.walkers import Walks
from tests.support.graphs import configured, prepared, relation


def test_the_gradients_are_those_of_the_papers_loss():
    generator = torch.Generator().manual_seed(0)
    shapes = (3, 4, 6), (3, 4, 6), (3, 2, 6), (3, 6)
    inputs = [torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes]
    counted = (torch.rand(3, 3, 4, generator=generator) < 0.8).double()
    loss, steps = ascent(*inputs, counted)
    first, last, wrong, paths = (each.requires_grad_() for each in inputs)
    gates = (paths >= 0) + paths.sigmoid() - paths.sigmoid().detach()
    likelihood = 0
    for group, term, pair in counted.nonzero():
        other = wrong[group, term - 1] if term else last[group, pair]
        chance = (first[group, pair] * other * gates[group]).sum().sigmoid()
        likelihood += (1 - chance if term else chance).log()
    assert loss == pytest.approx(-likelihood.item())
    torch.testing.assert_close(steps, list(torch.autograd.grad(likelihood, inputs)))


def some_walks(kinds):
    random = np.random.default_rng(0)
    nodes, edges = random.integers(9, size=(60, 8)), random.integers(len(kinds), size=(60, 7))
    nodes[::4, 5:], edges[::4, 4:] = -1, -1
    return Walks(nodes, edges)


@pytest.mark.parametrize("count", [1, 3, 200])
def test_pairs_and_paths_are_those_of_a_plain_listing(count):
    kinds = np.arange(count, dtype=np.uint8)
    walks, pairs = some_walks(kinds), PathPairs(kinds, window=4)
    reach = np.random.default_rng(1).integers(1, 5, walks.nodes.shape)
    listed = [
        (tuple(edges[i : i + hops]), nodes[i], nodes[i + hops])
        for hops in range(1, 5)
        for nodes, edges, most in zip(*walks, reach, strict=True)
        for i in range(8 - hops)
        if nodes[i + hops] not in (-1, nodes[i]) and hops <= most[i]
    ]
    numbers, first, last = pairs.pairs(walks, reach)
    assert list(zip(first, last, strict=True)) == [pair[1:] for pair in listed]
    assert numbers.max() < pairs.paths <= 1 << 16
    meanings = defaultdict(set)
    for number, (path, _, _) in zip(numbers, listed, strict=True):
        meanings[number].add(path)
    assert sum(map(len, meanings.values())) == len({path for path, _, _ in listed})
    # With 200 kinds, numbers run out. The last kind still tells the type of the wrong nodes.
    for paths in meanings.values():
        assert len({path[-1] for path in paths} if count == 200 else paths) == 1


def test_groups_hold_each_pair_once():
    kinds = np.arange(3, dtype=np.uint8)
    walks, pairs = some_walks(kinds), PathPairs(kinds, window=1)
    paths, first, last, real = pairs.groups(walks, 32, np.random.default_rng(0))
    grouped = np.broadcast_to(paths[:, None], real.shape)[real], first[real], last[real]
    expected = pairs.pairs(walks, np.ones_like(walks.nodes))
    assert Counter(zip(*grouped, strict=True)) == Counter(zip(*expected, strict=True))
    assert not real.all()


def test_wrong_nodes_have_the_right_type_and_frequencies():
    wrong = WrongNodes(np.array([1, 16, 81, 1, 1]), offsets=np.array([0, 3, 3, 5]))
    drawn = wrong.like(np.array([1, 4]), 36_000, np.random.default_rng(0))
    counts = [np.bincount(row, minlength=5) / 1000 for row in drawn]
    np.testing.assert_allclose(counts, [[1, 8, 27, 0, 0], [0, 0, 0, 18, 18]], rtol=0.1)


def test_each_relation_learns_its_own_partners():
    """Both relations join the same types, so only the paths' vectors can tell them apart."""
    user, item = np.indices((32, 32)).reshape(2, -1)
    truths = user % 4 == item % 4, user // 8 == item // 8
    relations = [
        relation("user", name, "item", np.stack([user[truth], item[truth]], axis=1))
        for name, truth in zip(("likes", "owns"), truths, strict=True)
    ]
    graph = prepared(GraphData({"user": NodeSet(32), "item": NodeSet(32)}, relations, None))
    method = Hin2Vec(configured("model.hidden=32", "walks.window=1"), graph)
    corpus = method.corpus()
    learner = method.learner(corpus)
    losses = [learner.learn(corpus.walks(epoch, 0), [0.025] * 2, epoch) for epoch in range(60)]
    assert losses[-1] < 0.8 * losses[0]
    vectors, paths = learner.state["vectors"], learner.state["paths"]
    for channel, own in enumerate(truths):
        gates = paths[2 * channel] >= 0
        scores = (vectors[user] * vectors[32 + item] * gates).sum(dim=1).numpy()
        assert roc_auc_score(own, scores) > 0.98  # blind to the relation, it would be 0.91
