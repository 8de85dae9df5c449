import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from dgl_gahne.cli import main
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import TRAIN, GraphData, NodeSet
from dgl_gahne.training.defaults import resolve
from tests.support.dense import DenseGraph
from tests.support.graphs import (
    academic,
    any_graph,
    assembled,
    configured,
    cyclic_labels,
    prepared,
    relation,
    trained,
)
from tests.support.jobs import assert_same_vectors, metrics, train_here, write_project

SETTINGS = "train.patience=null", "export.report=false"


def label_inputs(data, *overrides, directed=()):
    return assembled(prepared(data, directed), *overrides)[1].skip.labels


def relabelled(data, values):
    return replace(data, labels=replace(data.labels, values=values))


def labelled_academic(multi_label):
    data = academic(weighted=True)
    several = np.random.default_rng(0).random((20, 3)) < 0.5
    return relabelled(data, several) if multi_label else data


def changed_at(data, nodes):
    values = data.labels.values.copy()
    values[nodes] = ~values[nodes] if values.ndim == 2 else (values[nodes] + 1) % 3
    return relabelled(data, values)


def folds_of(data):
    """The training papers, and for each paper its fold or -1."""
    hashes = pd.util.hash_array(np.arange(20).astype(str).astype(object), categorize=False)
    known = data.labels.split == TRAIN
    return known, np.where(known, (hashes % 5).astype(int), -1)


def test_views_equal_scikit_learns_ridge_regressions_without_each_fold(monkeypatch):
    monkeypatch.setattr("dgl_gahne.inputs.ridge._MOST_ITERATIONS", 100)
    data = academic(weighted=True)
    graph, (known, folds) = DenseGraph(data), folds_of(data)
    writes, _, affiliated, _ = graph.adjacency
    paper, author, institution = (graph.rows[name] for name in ("paper", "author", "institution"))
    features = data.nodes["paper"].features

    def tfidf(counts):
        return TfidfTransformer().fit_transform(counts).toarray()

    authors = tfidf(writes[paper, author])
    averaging = authors / np.sqrt(authors.sum(axis=1, keepdims=True)).clip(1e-9)
    views = {
        0: features / np.sqrt(np.square(features).sum(axis=1).mean()),
        1: authors,
        4: averaging @ tfidf(affiliated[author, institution]),
    }
    found, targets = label_inputs(data, "model.inputs=mean"), np.eye(3)[data.labels.values]
    for block, rows in views.items():
        rows, fitted = np.c_[rows, np.full(20, 0.3)], []
        for fold in range(5):
            used = known & (folds != fold)
            ridge = Ridge(alpha=2, fit_intercept=False).fit(rows[used], targets[used])
            fitted.append(3 * ridge.predict(rows))
        expected = np.stack([*fitted, np.mean(fitted, axis=0)])[folds, np.arange(20)]
        np.testing.assert_allclose(found[:, block], expected, atol=2e-4)


def test_hops_equal_dense_label_propagation_without_each_fold():
    data = academic(weighted=True)
    graph, (known, folds) = DenseGraph(data), folds_of(data)
    merged, paper = sum(graph.adjacency), graph.rows["paper"]
    scale = merged.sum(axis=1).clip(1e-9) ** -0.5
    found = label_inputs(data)
    for hops in range(1, 5):
        walks = np.linalg.matrix_power(scale[:, None] * merged * scale, hops)[paper, paper]
        sums = (walks * (known & (folds != folds[:, None]))) @ np.eye(3)[data.labels.values]
        expected = 2 * np.sqrt(sums / sums.sum(axis=1, keepdims=True).clip(1e-30))
        np.testing.assert_allclose(found[:, hops - 9], expected, atol=1e-4)


def test_relations_average_the_labels_and_where_there_is_none_a_guess():
    data = academic(weighted=True)
    data.labels.split[:] = TRAIN  # then the guesses of a fold are in the joint view's block
    graph, (_, folds), found = DenseGraph(data), folds_of(data), label_inputs(data).numpy()
    guesses = normalize(found[:, -9].clip(0) ** 2, "l1")
    writes = graph.adjacency[0][graph.rows["paper"], graph.rows["author"]]
    through_authors = normalize(writes, "l1") @ normalize(writes.T, "l1")
    for node in range(20):
        rows = np.where((folds == folds[node])[:, None], guesses, np.eye(3)[data.labels.values])
        np.testing.assert_allclose(
            found[node, -4], 2 * np.sqrt(through_authors[node] @ rows), atol=1e-4
        )


@given(graph=any_graph(), several=st.booleans(), at_scale=st.booleans())
def test_on_any_graph_no_label_reaches_its_own_node(graph, several, at_scale):
    data, directed = graph
    values = np.r_[1, 0, 1, data.labels.values[3:]]  # both classes stay in training
    data = relabelled(data, np.c_[values == 0, values == 1, values < 3] if several else values)
    changed = relabelled(data, data.labels.values.copy())
    changed.labels.values[0] = data.labels.values[1]
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_WORK_OF_HOP", "_WORK_OF_VIEW") * at_scale:
            patch.setattr(f"dgl_gahne.inputs.labels.{name}", 0)
        before, after = (label_inputs(each, directed=directed) for each in (data, changed))
    assert torch.equal(before[0], after[0])
    assert before.isfinite().all()


def test_leave_one_out_equals_ridge_regressions_refitted_without_each_node():
    data = academic(weighted=True)
    graph, known = DenseGraph(data), np.flatnonzero(data.labels.split == TRAIN)
    writes, cites, affiliated, topic = graph.adjacency
    paper, author, institution, field = (
        graph.rows[name] for name in ("paper", "author", "institution", "field")
    )
    counts = [
        writes[paper, author],
        (writes @ affiliated)[paper, institution],
        cites[paper, paper] + np.eye(20),
        (cites @ writes)[paper, author],
        (cites @ topic)[paper, field],
        topic[paper, field],
    ]
    weighted = [TfidfTransformer().fit(c[known]).transform(c).toarray() for c in counts]
    targets, found = (
        3 * (np.eye(3)[data.labels.values] - 1 / 3),
        label_inputs(data, "model.label_inputs=leave_one_out"),
    )
    blocks = [normalize(data.nodes["paper"].features), *weighted]
    for rows, estimates in zip(blocks, found.unbind(dim=1), strict=True):
        kernel = rows @ rows.T + 0.1
        for node in range(20):
            others = known[known != node]
            ridge = KernelRidge(alpha=3, kernel="precomputed")
            ridge.fit(kernel[np.ix_(others, others)], targets[others])
            expected = ridge.predict(kernel[None, node, others])[0]
            np.testing.assert_allclose(estimates[node], expected, atol=1e-5)


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_training_label_reaches_other_nodes_and_not_its_own(multi_label):
    data = labelled_academic(multi_label)
    before, after = label_inputs(data), label_inputs(changed_at(data, [1]))
    torch.testing.assert_close(after[1], before[1], atol=1e-7, rtol=0)
    assert (after - before).abs().max() > 0.1


@pytest.mark.parametrize("multi_label", [False, True])
def test_held_out_labels_reach_no_weight_and_no_embedding(multi_label, tmp_path):
    data = labelled_academic(multi_label)
    first = trained(data, tmp_path / "first", *SETTINGS)
    second = trained(changed_at(data, data.labels.split != TRAIN), tmp_path / "b", *SETTINGS)
    assert load_file(first.model)["network.stack.second"].abs().max() > 0
    torch.testing.assert_close(load_file(first.model), load_file(second.model), rtol=0, atol=0)
    assert_same_vectors(first.embeddings, second.embeddings, tolerance=0)


def tagged_items(count):
    items = np.repeat(np.arange(count), 3)
    tags = 3 * np.random.default_rng(0).integers(20, size=len(items)) + items % 3
    edges = relation("item", "has", "tag", np.stack([items, tags], axis=1))
    nodes = {"item": NodeSet(count), "tag": NodeSet(60)}
    return GraphData(nodes, [edges], cyclic_labels("item", count))


def test_with_shuffled_labels_test_accuracy_is_at_chance(tmp_path):
    data, settings = tagged_items(1500), ("train.epochs=20", "export.report=false")
    shuffled = relabelled(data, np.random.default_rng(0).permutation(data.labels.values))
    assert metrics(trained(data, tmp_path / "true", *settings).path)["test"]["accuracy"] > 0.95
    found = metrics(trained(shuffled, tmp_path / "shuffled", *settings).path)["test"]["accuracy"]
    assert found == pytest.approx(1 / 3, abs=0.09)


@pytest.mark.parametrize("change", ["other labels", "other split", "no labels"])
def test_changed_tables_are_embedded_with_the_labels_of_training(change, tmp_path):
    run = train_here(write_project(tmp_path / "data"), tmp_path / "run")
    tables = shutil.copytree(tmp_path / "data", tmp_path / "changed")
    papers, overrides = pd.read_csv(tables / "papers.csv", dtype=str), [f"data.root={tables}"]
    if change == "other labels":
        papers["topic"] = papers["topic"].map({"db": "os", "ml": "db", "os": "ai"})
    elif change == "other split":
        papers["split"] = papers["split"].to_numpy()[::-1]
    else:
        overrides.append("data.labels=null")
    papers.to_csv(tables / "papers.csv", index=False)
    assert main(["embed", str(run), "--out", str(tmp_path / "out"), *overrides]) == 0
    assert_same_vectors(tmp_path / "out", run / "embeddings")


def test_they_are_on_for_gahne_with_any_number_of_labels():
    many = prepared(tagged_items(20_000))
    for graph in (prepared(tagged_items(30)), many, prepared(labelled_academic(True))):
        assert resolve(configured(), graph).model.label_share == "learned"
    assert resolve(configured("model.name=gcn"), many).model.label_share == 0
    with pytest.raises(GahneError, match="this graph has 12,000"):
        resolve(configured("model.label_share=0.5", "model.label_inputs=leave_one_out"), many)
