import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import normalize

from dgl_gahne.config.sources import SyntheticData
from dgl_gahne.data import synthetic
from dgl_gahne.graph.data import TRAIN


def generate(folder, **settings):
    return synthetic.read(SyntheticData(source="synthetic", **settings), folder)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("graph"), scale=0.03)


def adjacency(graph, name):
    (relation,) = (relation for relation in graph.relations if relation.name == name)
    shape = graph.nodes[relation.src_type].count, graph.nodes[relation.dst_type].count
    return sparse.csr_array((np.ones(len(relation.src)), (relation.src, relation.dst)), shape)


@pytest.mark.parametrize("shape", [synthetic.OGBN_MAG, synthetic.MAG240M])
def test_scale_one_keeps_the_real_counts(shape):
    assert shape.scaled(1) == shape


@pytest.mark.parametrize("scale", [1e-9, 0.001, 0.004])
def test_counts_are_exact_and_edges_distinct_across_chunks(tmp_path, monkeypatch, scale):
    monkeypatch.setattr(synthetic, "CHUNK", 3000)
    graph, shape = generate(tmp_path, scale=scale), synthetic.OGBN_MAG.scaled(scale)
    assert graph.generated
    assert {name: nodes.count for name, nodes in graph.nodes.items()} == shape.nodes
    assert graph.nodes["paper"].features.shape == (shape.nodes["paper"], 128)
    assert graph.nodes["paper"].features.any(axis=1).all()
    assert tuple(np.bincount(graph.labels.split)) == shape.splits
    assert {triple: adjacency(graph, triple[1]).nnz for triple in shape.edges} == shape.edges
    assert not adjacency(graph, "cites").diagonal().any()


def test_the_seed_alone_decides_the_graph(tmp_path_factory):
    first, again, other = (
        generate(tmp_path_factory.mktemp("seeded"), scale=0.001, seed=seed) for seed in (1, 1, 2)
    )
    for array in (
        lambda graph: graph.nodes["paper"].features,
        lambda graph: graph.labels.values,
        lambda graph: np.concatenate([relation.dst for relation in graph.relations]),
    ):
        assert np.array_equal(array(first), array(again))
        assert not np.array_equal(array(first), array(other))


@pytest.mark.parametrize("classes", [2, 11])
def test_the_class_count_can_be_chosen(tmp_path, classes):
    labels = generate(tmp_path, scale=0.001, classes=classes).labels
    assert labels.classes == sorted(set(labels.values)) == list(range(classes))


def test_degrees_are_skewed(graph):
    writes, topics = adjacency(graph, "writes"), adjacency(graph, "has_topic")
    affiliations = adjacency(graph, "affiliated_with")
    for degrees in writes.sum(1), topics.sum(0), affiliations.sum(0):
        assert degrees.max() > 30 * np.median(degrees)
    assert writes.sum(1).min() >= 1
    assert (writes.sum(0) > 0).mean() > 0.98
    assert np.median(topics.sum(1)) == 10
    assert 0.1 < (affiliations.sum(1) == 0).mean() < 0.5


def test_labels_need_both_features_and_structure(graph):
    labels, train = graph.labels.values, graph.labels.split == TRAIN
    features = graph.nodes["paper"].features
    cites = adjacency(graph, "cites")
    known = np.eye(len(graph.labels.classes))[labels] * train[:, None]
    neighbour_labels = normalize(cites + cites.T, "l1") @ known

    def accuracy(*inputs):
        rows = np.hstack(inputs)
        return RidgeClassifier().fit(rows[train], labels[train]).score(rows[~train], labels[~train])

    alone = accuracy(features), accuracy(neighbour_labels)
    assert min(alone) > 2 * np.bincount(labels).max() / len(labels)
    assert max(alone) + 0.08 < accuracy(features, neighbour_labels) < 0.8
