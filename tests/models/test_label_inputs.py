import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

from dgl_gahne.cli import main
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import TRAIN, GraphData, NodeSet
from dgl_gahne.training.defaults import resolve
from tests.support.dense import DenseGraph
from tests.support.graphs import (
    academic,
    assembled,
    configured,
    cyclic_labels,
    prepared,
    relation,
    trained,
)
from tests.support.jobs import assert_same_vectors, metrics, train_here, write_project

SETTINGS = "model.label_share=0.5", "train.patience=null", "export.report=false"


def label_inputs(data):
    return assembled(prepared(data), "model.label_share=0.5")[1].skip.labels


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


def test_they_equal_ridge_regressions_refitted_without_each_node():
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
    targets, found = 3 * (np.eye(3)[data.labels.values] - 1 / 3), label_inputs(data)
    blocks = [normalize(data.nodes["paper"].features), *weighted]
    for rows, estimates in zip(blocks, found.split(3, dim=1), strict=True):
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
    assert load_file(first.model)["network.label_weight"].abs().max() > 0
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


def test_they_are_on_only_for_gahne_single_labels_and_few_training_nodes():
    few, many = prepared(tagged_items(30)), prepared(tagged_items(20_000))
    assert resolve(configured(), few).model.label_share == 0.5
    assert resolve(configured("model.name=gcn"), few).model.label_share == 0
    assert resolve(configured(), prepared(labelled_academic(True))).model.label_share == 0
    assert resolve(configured(), many).model.label_share == 0
    with pytest.raises(GahneError, match="this graph has 12,000"):
        resolve(configured("model.label_share=0.5"), many)
