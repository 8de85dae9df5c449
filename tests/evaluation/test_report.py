import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn import metrics as reference
from sklearn.manifold import trustworthiness

from dgl_gahne.config.loading import load_config
from dgl_gahne.evaluation.probe import fit_probe
from dgl_gahne.evaluation.report import silencing
from dgl_gahne.evaluation.report.charts import tsne
from dgl_gahne.evaluation.report.page import render
from dgl_gahne.evaluation.report.scores import commonest_mistakes
from dgl_gahne.graph.data import GraphData, Labels, NodeSet
from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.jobs.assembly import new_model, trained_model
from dgl_gahne.runtime.ranks import World
from dgl_gahne.tasks.class_scores import ClassCounts
from dgl_gahne.tasks.classification import Classification
from tests.support import dense, graphs

NAMES = ["<b>x</b>", "$a^$", "作者 & </script>"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.source = [], [], path.read_text("utf-8")
        self.feed(self.source)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def finished(data, folder, *overrides):
    """The arguments of `render`, after a real run."""
    run = graphs.trained(data, folder / "run", *overrides)
    config = load_config(run.config)
    model = trained_model(run, config, World(), lambda *_: graphs.prepared(data, (), "in-memory"))
    vectors = model.embed(model.task.node_types, 1000)
    return model, model.task.parts, vectors, json.loads(run.metrics.read_text()), config


def page_of(arguments, folder):
    (folder / "page.html").write_text(render(*arguments), "utf-8")
    page = Page(folder / "page.html")
    assert not re.search(r"\b(nan|inf)\b", page.source)
    return page


def test_users_names_stay_text_and_the_model_stays_as_it_is(tmp_path):
    data = graphs.academic(papers=40)
    data.labels.classes, data.relations[0].name = NAMES, "<u>writes</u>"
    data.nodes["paper"].ids = pa.array([f'"><img src={n}>' for n in range(40)])
    arguments = finished(data, tmp_path, "model.aggregator=attention")
    model, vectors, metrics = arguments[0], arguments[2].array, arguments[3]
    before = {name: t.clone() for name, t in model.tensors().items()}, vectors.copy()
    random_state = torch.get_rng_state()
    model.network.train()
    page = page_of(arguments, tmp_path)

    assert all(page.texts.count(name) >= 2 for name in NAMES)  # in the table and in the legend
    assert "author -<u>writes</u>- paper" in page.texts and '"><img src=4>: $a^$' in page.texts
    assert not {"img", "u"} & set(page.tags) and page.tags.count("script") == 1
    assert not re.search(r"https?://|url\(|@import", page.source)
    assert f"{metrics['test']['accuracy']:.1%}" in page.texts and "generated" not in page.text
    assert all(f"{share:.3f}" in page.texts for share in model.network.layers[1].aggregator.shares)
    torch.testing.assert_close((model.tensors(), vectors), before, rtol=0, atol=0)
    assert model.network.training and torch.equal(torch.get_rng_state(), random_state)
    assert page_of(arguments, tmp_path).source == page.source


def test_two_labelled_nodes_one_epoch_and_identical_embeddings(tmp_path):
    labels = Labels("a", [0, 1], np.array([0, 1]), np.zeros(2, np.int8))
    edges = [graphs.relation("a", "r", "b", [(0, 0), (1, 0)]), graphs.relation("a", "s", "b", [])]
    data = GraphData({"a": NodeSet(2), "b": NodeSet(1)}, edges, labels, generated=True)
    model, tasks, vectors, *rest = finished(data, tmp_path, "train.epochs=1")
    page = page_of(
        (model, tasks, replace(vectors, array=np.ones_like(vectors.array)), *rest), tmp_path
    )
    assert "no validation or test nodes" in page.text and "used generated data" in page.text
    assert "t-SNE of the 2 training nodes" in page.text


def test_many_labels_a_node_with_one_absent_from_training(tmp_path):
    data = graphs.academic(papers=60)
    values = np.random.default_rng(0).random((60, 15)) < 0.4
    values[:, 0], values[:, 14] = True, data.labels.split == 2
    data.labels.classes, data.labels.values = [f"c{n}" for n in range(15)], values
    page = page_of(finished(data, tmp_path, "model.aggregator=pooling"), tmp_path)
    assert page.text.count("not in training") == 1 and "Test exact match" in page.texts
    assert "10 largest classes" in page.text


def shallow_page(data, types, folder, scores):
    graph, rng = graphs.prepared(data), np.random.default_rng(0)
    nodes = graph.of_type(*map(graph.schema.type_number, types))
    vectors = NodeVectors(graph, nodes, rng.random((len(nodes), 8), np.float32))
    history = [{"epoch": 1, "seconds": 0.5, "train_loss": None, "valid": {}}]
    metrics = {"valid": scores, "test": scores, "best_epoch": 1, "history": history}
    config = graphs.configured("model.name=deepwalk")
    probes = [fit_probe(Classification(graph, config, World()), vectors)] if data.labels else []
    model = new_model(config, graph, World())
    return page_of((model, probes, vectors, metrics | {"epoch_seconds": [0.5]}, config), folder)


def test_without_labels_the_embedded_types_colour_the_plot(tmp_path):
    data = graphs.academic()
    data.labels, data.nodes["empty"] = None, NodeSet(0)
    page = shallow_page(data, ["author", "field", "empty"], tmp_path, {})
    assert "t-SNE of the 20 embedded nodes, coloured by node type" in page.text
    assert {"author", "field", "5: field"} <= set(page.texts)
    assert not {"paper", "empty", "Classes", "Learning curves", "Relations"} & set(page.texts)
    assert "no labels or held-out links" in page.text and "logistic" not in page.text


def test_scores_of_a_probe_are_called_so(tmp_path):
    scores = {"accuracy": 0.5, "macro_f1": 0.25, "micro_f1": 0.5, "loss": 1.0}
    page = shallow_page(graphs.academic(), ["paper"], tmp_path, scores)
    assert "never saw the labels" in page.text and {"25.0%", "Classes"} <= set(page.texts)


@pytest.mark.parametrize(("task", "labelled"), [("link", False), ("link", True), ("joint", True)])
def test_link_runs_show_their_scores(task, labelled, tmp_path):
    data = graphs.academic(papers=100)
    data.labels = data.labels if labelled else None
    run = graphs.trained(data, tmp_path / "run", f"task={task}", "export.report=true")
    page, test = Page(run.report), json.loads(run.metrics.read_text())["test"]
    assert {"Test Hits@3", f"{test['mrr']:.3f}", "Validation links"} <= set(page.texts)
    assert ("Test Macro-F1" in page.texts) == labelled
    assert ("never saw the labels" in page.text) == (labelled and task == "link")
    assert ("Change in loss" in page.texts) == (task == "joint")


@pytest.mark.parametrize("multi_label", [False, True])
def test_class_scores_agree_with_scikit_learn(multi_label):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(200, 3))  # three classes of the four
    if multi_label:
        truth, chosen = rng.random((200, 4)) < 0.4, np.pad(scores > 0, ((0, 0), (0, 1)))
    else:
        truth, chosen = rng.integers(0, 4, 200), scores.argmax(axis=1)
    found = ClassCounts.of(chosen[:, :3] if multi_label else chosen, truth, 4)
    expected = reference.precision_recall_fscore_support(
        truth, chosen, average=None, zero_division=0
    )
    shares = found.correct / np.maximum([found.predicted, found.support], 1)
    np.testing.assert_allclose([*shares, found.f1, found.support], expected)
    if not multi_label:
        mistakes = reference.confusion_matrix(truth, chosen) * (1 - np.eye(4))
        assert commonest_mistakes(chosen, truth, 4).tolist() == mistakes.argmax(axis=1).tolist()


@pytest.mark.parametrize("aggregator", ["gated", "attention", "pooling", "mean"])
def test_silencing_equals_the_dense_equations_without_the_channel(aggregator):
    data = graphs.academic()
    config, _, model = graphs.assembled(graphs.prepared(data), f"model.aggregator={aggregator}")
    weights = {name: t.double() for name, t in graphs.randomised(model).tensors().items()}
    found = silencing.silence_channels(model, model.task, model.graph.of_type(1))
    for silent, outcome in [(None, found.intact), *found.without.items()]:
        graph = dense.DenseGraph(data)
        graph.channel_filter = lambda t, order, intact=graph.channel_filter, silent=silent: (
            intact(t, order) * (t != silent)
        )
        embedded = dense.embeddings(graph, weights, config.model)
        embedded = embedded[graph.rows["paper"]]
        shares = (embedded @ weights["head.weight"]).softmax(dim=1).numpy()
        assert outcome["loss"] == pytest.approx(
            reference.log_loss(data.labels.values, shares), 1e-4
        )
        assert outcome["micro_f1"] == pytest.approx((shares.argmax(1) == data.labels.values).mean())
    assert len(found.without) == 4


@pytest.mark.slow
def test_a_graph_with_hubs_is_sampled_and_the_informative_relation_leads(tmp_path, monkeypatch):
    rng, items = np.random.default_rng(0), np.arange(3000)
    pairs = {"noise": rng.integers(0, 3, 3000), "signal": items % 3}
    edges = [graphs.relation("item", n, n, np.c_[items, ends]) for n, ends in pairs.items()]
    nodes = {"item": NodeSet(3000), "noise": NodeSet(3), "signal": NodeSet(3)}
    data = GraphData(nodes, edges, graphs.cyclic_labels("item", 3000))
    arguments = model, *_ = finished(data, tmp_path, "train.epochs=25", "train.patience=null")
    monkeypatch.setattr(silencing, "_MOST_ROWS", 2000)
    found = silencing.silence_channels(model, model.task, items.astype(np.int32))
    assert found.fanout == 10 and 32 <= found.nodes < 2000
    noise, signal = (found.without[t]["loss"] - found.intact["loss"] for t in range(2))
    assert signal > 2 * abs(noise)
    monkeypatch.setattr(silencing, "_MOST_ROWS", 1)
    assert "too large for a quick measure" in page_of(arguments, tmp_path).text


def test_tsne_keeps_neighbours_at_any_scale():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 10)) + 4 * rng.normal(size=(5, 10))[np.arange(200) % 5]
    assert trustworthiness(points, tsne(points * 1e30)) > 0.95


@pytest.mark.parametrize("points", [np.ones((1, 3)), np.eye(2), np.eye(3)[np.arange(50) % 2]])
def test_tsne_takes_few_or_repeated_points(points):
    places = tsne(points)
    assert places.shape == (len(points), 2) and np.isfinite(places).all()
