"""With only `data` set, what the model can see depends on no size and on no useless column."""

import re
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import yaml
from safetensors import safe_open
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

import dgl_gahne
from benchmarks.measure import gahne, measure
from dgl_gahne.graph.data import TEST, TRAIN, GraphData, Labels, NodeSet
from dgl_gahne.inputs.labels import KnownLabels, class_codes, code_width, label_inputs
from tests.support.graphs import prepared, relation
from tests.support.jobs import metrics, vectors
from tests.support.planted import accuracy, friends, run_defaults, split_of, within

pytestmark = pytest.mark.slow
# Sizes at which a computation changes: a constant, and what it is on either side of it.
THRESHOLDS = [
    ("graph.prepared._SMALL_NODES", None, 0),
    ("training.defaults._MANY_EXAMPLES", None, 0),
    ("training.defaults._SMALLEST_BATCH", None, 1024),
    ("inputs.labels._FLOAT32_VALUES", None, 0),
    ("inputs.structure._SAMPLED_ROWS", None, 2500),
    ("inputs.views._MOST_VIEWS", None, 2),
    ("inputs.labels._MOST_FOLDS", 3, 2),  # the steepest of the steps
    ("inputs.ridge._MOST_ITERATIONS", 2, 1),
]


def papers_with_a_useless_year(authors, degree):
    rng, papers = np.random.default_rng(0), 200_000 - 40_000
    edges = relation("paper", "by", "author", within(rng, papers, 40_000, degree, purity=0.95))
    year = rng.normal(size=(papers, 1)).astype(np.float32)
    labels = Labels("paper", list("abcd"), np.arange(papers) % 4, split_of(papers, 8000, 2000))
    nodes = {"paper": NodeSet(papers, features=year), "author": NodeSet(authors)}
    return GraphData(nodes, [edges], labels)


@pytest.mark.parametrize(("authors", "degree"), [(40_001, 4), (40_000, 7)], ids=["nodes", "edges"])
def test_past_200_000_nodes_or_a_million_edges_the_authors_still_tell(authors, degree, tmp_path):
    data = papers_with_a_useless_year(authors, degree)
    assert accuracy(data, tmp_path, "train.epochs=2", "export.types=[paper]") > 0.98


@pytest.mark.parametrize("train", [4000, 4001])
def test_past_4000_labels_the_friends_still_tell(train, tmp_path):
    assert accuracy(friends(6000, train, useless=True), tmp_path) > 0.99


@pytest.mark.parametrize("seed", range(2))
def test_a_noise_column_or_any_size_threshold_costs_at_most_a_point(tmp_path_factory, seed):
    """Each seed draws a graph, and takes half of the thresholds."""
    train, degree = np.random.default_rng(seed).integers([1000, 3], [2000, 6]).tolist()

    def score(name=None, value=None, useless=False):
        data = friends(5000, train, seed, useless, degree=degree, purity=0.7)
        with pytest.MonkeyPatch.context() as patch:
            if name:
                patch.setattr(f"dgl_gahne.{name}", value)
            run = run_defaults(data, tmp_path_factory.mktemp("run"))
        with safe_open(run.model, "np") as tensors:
            assert {"structure", "network.stack.first"} <= {*tensors.keys()}
        return metrics(run.path)["test"]["accuracy"]

    plain = score()
    assert plain > 0.8 and score(useless=True) >= plain - 0.01
    for name, before, after in THRESHOLDS[seed::2]:
        assert score(name, after) >= (plain if before is None else score(name, before)) - 0.01, name


@pytest.mark.parametrize("classes", [8, 100])
def test_on_both_sides_of_each_threshold_the_label_inputs_alone_tell_as_much(classes, tmp_path):
    """Structure would hide their loss from the test above."""
    count, rng = 8000, np.random.default_rng(classes)
    edges = relation("user", "knows", "user", within(rng, count, count, 4, 0.6, classes))
    truth, split = np.arange(count) % classes, split_of(count, 4000)
    labels = Labels("user", [f"{n:02}" for n in range(classes)], truth, split)

    def score(name=None, value=None):
        graph = prepared(GraphData({"user": NodeSet(count)}, [edges], labels))
        graph = replace(graph, folder=tmp_path / f"{name}-{value}")
        with pytest.MonkeyPatch.context() as patch:
            if name:
                patch.setattr(f"dgl_gahne.{name}", value)
            width = code_width(classes, count, 128)
            blocks = label_inputs(graph, 0, KnownLabels.of(graph), width).astype(np.float32)
        votes = blocks.sum(axis=1) @ class_codes(classes, width).numpy().T
        return (votes.argmax(axis=1) == truth)[split == TEST].mean()

    plain = score()
    assert plain > 0.85
    own = [
        each for each in THRESHOLDS if each[0].startswith("inputs") and "structure" not in each[0]
    ]
    for name, before, after in [*own, ("inputs.labels._CODED_VALUES", None, 0)]:
        assert score(name, after) >= (plain if before is None else score(name, before)) - 0.01, name


def test_neighbours_need_not_share_a_class(tmp_path):
    assert accuracy(friends(3000, 1000, shift=2, purity=0.9), tmp_path) > 0.97


@pytest.mark.parametrize("train", [400, 2000])
def test_own_features_pass_through_more_than_a_linear_map(train, tmp_path):
    data = friends(3000, train)
    data.nodes["user"].features = x = np.random.default_rng(1).normal(size=(3000, 2)).astype("f")
    data.labels = replace(data.labels, classes=list("ab"), values=(x.prod(axis=1) > 0).astype(int))
    assert accuracy(data, tmp_path) > 0.85


def rare_positives(share, strength):
    """One feature tells, and the edges are noise."""
    rng, data = np.random.default_rng(0), friends(6000, 2000, purity=0)
    positive = rng.random(6000) < share
    features = rng.normal(size=(6000, 3)) + np.outer(positive, [strength, 0, 0])
    data.nodes["user"].features = features.astype(np.float32)
    data.labels = replace(data.labels, classes=["no", "yes"], values=positive.astype(int))
    train, test = (data.labels.split == split for split in (TRAIN, TEST))
    rival = LogisticRegression().fit(features[train], positive[train])
    return data, positive[test], rival.predict_proba(features[test])[:, 1]


@pytest.mark.parametrize("share", [0.01, 0.03])
def test_rare_positives_that_one_feature_reveals_are_found(share, tmp_path):
    data, positive, rival = rare_positives(share, strength=5)
    predictions = pd.read_parquet(run_defaults(data, tmp_path).predictions)
    said = predictions.query("split == 'test'")["prediction"].to_numpy() == "yes"
    assert (
        (said & positive).sum() >= 0.97 * ((rival > 0.5) & positive).sum() - 1 > positive.sum() / 2
    )
    assert (said & ~positive).sum() < 0.3 * positive.sum()


def test_with_a_weak_signal_the_best_ranking_is_kept_and_shown_beside_the_majority(tmp_path):
    data, positive, rival = rare_positives(0.13, strength=0.8)
    run = run_defaults(data, tmp_path, "export.report=true")
    found = metrics(run.path)
    ranking = [record["valid"]["average_precision"] for record in found["history"]]
    assert found["best_epoch"] == 1 + np.argmax(ranking)
    assert found["test"]["roc_auc"] > roc_auc_score(positive, rival) - 0.02
    majority = found["baselines"]["majority"]["test"]
    assert majority["accuracy"] == pytest.approx(1 - positive.mean())
    assert found["test"]["macro_f1"] > majority["macro_f1"] + 0.08
    assert f"majority class {majority['accuracy']:.1%}" in run.report.read_text()


def test_every_vector_reflects_its_own_neighbourhood_however_far_from_the_labels(tmp_path):
    rng, data = np.random.default_rng(0), friends(20_000, 400, held_out=400, degree=1)
    chain = ["user", "one", "two", "three", "four", "five"]
    for near, far in [*pairwise(chain), ("island", "islet")]:
        data.nodes |= {name: NodeSet(600) for name in (near, far) if name not in data.nodes}
        data.relations.append(relation(far, far, near, within(rng, 600, 600, 5, purity=0.9)))
    data.nodes["five"].features = rng.normal(size=(600, 2)).astype(np.float32)
    found = vectors(run_defaults(data, tmp_path, "train.epochs=20").embeddings)
    # Nodes that have the same neighbours may share a vector.
    assert found["user"].round(4).value_counts().max() < 20
    for name in ("five", "islet"):
        rows, community = found[name].to_numpy(), np.arange(600) % 4
        assert not found[name].round(4).duplicated().any()
        probe = LogisticRegression(max_iter=1000).fit(rows[:300], community[:300])
        assert probe.score(rows[300:], community[300:]) > 0.85, name
    rows, features = found["five"].to_numpy(), data.nodes["five"].features
    assert Ridge().fit(rows[:300], features[:300]).score(rows[300:], features[300:]) > 0.3


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_20_000_classes_stay_within_the_estimate(tmp_path):
    items = np.arange(26_000)
    table = pd.DataFrame({"id": items, "label": items % 20_000, "tag": items % 20_000 // 2})
    table["split"] = np.select([items < 20_000, items < 23_000], ["train", "valid"], "test")
    table.to_csv(tmp_path / "items.csv", index=False)
    ends = {"src": {"type": "item", "column": "id"}, "dst": {"type": "tag", "column": "tag"}}
    data = {
        "edges": [{"name": "tagged", "file": "items.csv", **ends}],
        "labels": {"file": "items.csv", "type": "item", "id": "id", "column": "label"},
        "split": {"column": "split"},
    }
    config = tmp_path / "config.yaml"
    config.write_text(yaml.safe_dump({"data": data, "train": {"epochs": 1, "device": "cpu"}}))
    size, unit = re.search(r"each rank +([\d.]+) (.B)", dgl_gahne.inspect(config)).groups()
    trace = measure(*gahne("train", "--config", config, f"output={tmp_path / 'run'}"))
    assert trace.peak("private") <= float(size) / (1000 if unit == "MB" else 1) < 2
