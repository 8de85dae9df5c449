import json
import signal

import networkx as nx
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from dgl_gahne import Embeddings
from dgl_gahne.cli import main
from dgl_gahne.models.shallow import graph2vec
from tests.support.collection import rings_and_stars, shuffled, with_kinds, write_tables, write_tu
from tests.support.jobs import metrics, train_arguments, train_here, write_project

GRAPHS = rings_and_stars(130)


def shapes(graphs):
    return [graph.graph["shape"] for graph in graphs.values()]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph2vec")
    return train_here(write_tables(folder, GRAPHS), folder / "run", "export.report=true")


def embed(run, folder, graphs, *overrides):
    write_tables(folder, graphs).with_name("classes.csv").unlink()
    arguments = [run, "--out", folder / "out", f"data.root={folder}", *overrides]
    return main(["embed", *map(str, arguments)])


def test_a_vector_a_graph_that_tells_the_classes_apart(run):
    export = Embeddings(run)
    assert export.counts == {"graph": 130} and export.ids("graph") == list(GRAPHS)
    assert metrics(run)["test"]["accuracy"] == 1 and (run / "report.html").exists()
    assert {GRAPHS[id_].graph["shape"] for id_, _ in export.neighbors("graph", "m1")} == {"ring"}
    assert main(["evaluate", str(run)]) == 0
    scores = json.loads((run / "evaluation.json").read_text())["scores"]
    assert max(spread["mean"] for spread in scores.values()) > 0.95


def test_new_graphs_join_the_space_of_training(run, tmp_path, capsys):
    new, rng = rings_and_stars(40, seed=1, prefix="new"), np.random.default_rng(0)
    others = {"m0": shuffled(GRAPHS["m1"], rng), "alien": with_kinds(nx.path_graph(3), rng, "X")}
    assert embed(run, tmp_path, new | others) == 0
    before, after = Embeddings(run), Embeddings(tmp_path / "out")
    classifier = LogisticRegression().fit(before.array("graph"), shapes(GRAPHS))
    assert classifier.score(after.array("graph", new), shapes(new)) == 1
    np.testing.assert_array_equal(after.vector("graph", "m0"), before.vector("graph", "m1"))
    assert not after.vector("graph", "alien").any()
    assert "1 graph(s) hold no subgraph" in capsys.readouterr().out


def test_a_stopped_run_resumes_to_the_same_vectors(tmp_path, monkeypatch, capsys):
    config = write_tu(tmp_path, rings_and_stars(20))
    config.with_name("TOY_graph_labels.txt").unlink()
    monkeypatch.setattr(graph2vec, "_WORDS_IN_STEP", 200)
    whole = Embeddings(train_here(config, tmp_path / "whole")).array("graph")
    learn, calls = graph2vec._Predictor.learn, []

    def interrupted(*arguments, **options):
        calls.append(None)
        if len(calls) == 107:
            signal.raise_signal(signal.SIGTERM)
        learn(*arguments, **options)

    monkeypatch.setattr(graph2vec._Predictor, "learn", interrupted)
    assert main(["train", *train_arguments(config, tmp_path / "stopped")]) != 0
    resumed = Embeddings(train_here(config, tmp_path / "stopped")).array("graph")
    assert "Resuming after 5 epoch(s) and 2 step(s)" in capsys.readouterr().out
    np.testing.assert_array_equal(resumed, whole)
    other = Embeddings(train_here(config, tmp_path / "other", "train.seed=1")).array("graph")
    assert not np.allclose(other, whole)


def test_a_graph_with_more_subgraphs_than_gensim_takes_at_once_trains_them_all():
    predictor = graph2vec._Predictor(np.ones(25_000, int), 4)
    vector = np.ones((1, 4), np.float32)
    predictor.learn(vector, np.arange(20_000), [1e-4], frozen=False)
    # Negatives push a row down; only being a word of the graph pulls it up, by as much.
    pulls = np.round(predictor.subgraphs[:, 0] / 0.5e-4)
    assert pulls[:20_000].mean() - pulls[20_000:].mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "override, message",
    [
        ("graph2vec.min_graphs=1000", "No subgraph occurs in 1,000 graphs"),
        ("export.types=[node]", "only for the type 'graph'"),
        ("task=link", "an objective of its own"),
    ],
)
def test_settings_that_cannot_work(tmp_path, capsys, override, message):
    config = write_tables(tmp_path, rings_and_stars(4))
    assert main(["train", *train_arguments(config, tmp_path / "run", override)]) != 0
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()  # or it would refuse the corrected settings


def test_one_graph_is_no_collection(tmp_path, capsys):
    arguments = train_arguments(write_project(tmp_path), tmp_path / "run", "model.name=graph2vec")
    assert main(["train", *arguments]) != 0
    assert "needs a collection" in capsys.readouterr().err


@pytest.mark.parametrize(
    "kinds, override, message",
    [
        ("cn", "train.seed=0", "no subgraph that training saw"),
        ("CN", "graph2vec.depth=1", "`graph2vec` settings cannot be changed"),
        ("CN", "data.nodes=null", "node types kind, which this graph lacks"),
    ],
)
def test_graphs_that_the_model_cannot_embed(run, tmp_path, capsys, kinds, override, message):
    graph = with_kinds(nx.path_graph(5), np.random.default_rng(0), kinds)
    assert embed(run, tmp_path, {"new": graph}, override) != 0
    assert message in capsys.readouterr().err
