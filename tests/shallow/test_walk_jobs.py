"""The walk methods from the command to the files."""

import json
import signal
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

import dgl_gahne
from dgl_gahne.cli import main
from dgl_gahne.graph.data import GraphData, NodeSet
from dgl_gahne.inputs.merged import fill_unknown
from dgl_gahne.models.shallow import corpus
from tests.support import jobs
from tests.support.graphs import prepared, relation
from tests.support.planted import run_defaults

pytestmark = pytest.mark.slow
METHODS = {
    "deepwalk": [],
    "node2vec": ["walks.p=2", "walks.q=0.5"],
    "metapath2vec": ["model.metapaths=[[user, item, user]]"],
    "hin2vec": [],
}


def write_shop(folder):
    """Each user has as many edges to each kind of item. Only the weights show the user's kind."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{3 * item + kind}", 30 if kind == user % 3 else 1)
        for user in range(150)
        for kind in range(3)
        for item in random.choice(10, 3, replace=False)
    ]
    buys = pd.DataFrame(rows, columns=["user", "item", "times"])
    users = pd.DataFrame({"id": [f"u{n}" for n in range(151)], "kind": np.arange(151) % 3})
    buys.to_csv(folder / "buys.csv", index=False)
    users.to_csv(folder / "users.csv", index=False)  # u150 has no edge
    ends = {"src": {"type": "user", "column": "user"}, "dst": {"type": "item", "column": "item"}}
    config = {
        "data": {
            "nodes": {"user": {"file": "users.csv", "id": "id"}},
            "edges": [{"name": "buys", "file": "buys.csv", "weight": "times", **ends}],
            "labels": {"file": "users.csv", "type": "user", "id": "id", "column": "kind"},
        },
        "model": {"name": "deepwalk", "hidden": 8},
        "walks": {"per_node": 20, "length": 20, "window": 3},
        "train": {"threads": 1},
        "export": {"report": False},
    }
    (folder / "shop.yaml").write_text(yaml.safe_dump(config))
    return folder / "shop.yaml"


@pytest.fixture
def shop(tmp_path):
    return write_shop(tmp_path)


def settings(name):
    return [f"model.name={name}", *METHODS[name]]


def append(path, *lines):
    path.write_text(path.read_text() + "\n".join(lines) + "\n")


@pytest.mark.parametrize("name", METHODS)
def test_a_method_learns_from_weights_and_places_new_nodes(name, shop, tmp_path, capsys):
    assert main(["inspect", "--config", str(shop), *settings(name)]) == 0
    assert "20 walks of 20" in capsys.readouterr().out
    run = jobs.train_here(shop, tmp_path / "run", *settings(name))
    assert jobs.metrics(run)["test"]["accuracy"] > 0.9
    trained = jobs.vectors(run / "embeddings")
    users, items = trained["user"], trained["item"]
    np.testing.assert_allclose(users.loc["u150"], users.drop("u150").mean(), atol=1e-5)

    assert main(["embed", str(run), "--out", str(tmp_path / "same")]) == 0
    jobs.assert_same_vectors(run / "embeddings", tmp_path / "same", tolerance=0)
    header, *rows = (tmp_path / "users.csv").read_text().splitlines()
    (tmp_path / "users.csv").write_text("\n".join([header, "new,0", *reversed(rows)]))
    append(tmp_path / "buys.csv", "new,i0,3", "new,i1,1", "u150,i2,1")
    assert main(["embed", str(run), "--out", str(tmp_path / "grown")]) == 0
    grown = jobs.vectors(tmp_path / "grown")["user"]
    np.testing.assert_array_equal(grown.loc[users.index.drop("u150")], users.drop("u150"))
    expected = [0.75 * items.loc["i0"] + 0.25 * items.loc["i1"], items.loc["i2"]]
    np.testing.assert_allclose(grown.loc[["new", "u150"]], expected, atol=1e-5)


def test_a_run_has_a_report_and_the_papers_scores(shop, tmp_path):
    run = jobs.train_here(shop, tmp_path / "run", "export.report=true")
    assert "Macro-F1" in (run / "report.html").read_text()
    assert main(["evaluate", str(run)]) == 0
    assert json.loads((run / "evaluation.json").read_text())["scores"]["micro_f1@80"]["mean"] > 0.9


@pytest.mark.parametrize("name", METHODS)
def test_a_run_that_stops_within_an_epoch_ends_as_an_unbroken_one(
    name, shop, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(corpus, "_NODES_IN_STEP", 1000)
    chosen = *settings(name), "walks.per_node=3", "data.edges.0.weight=null"
    unbroken, walks = jobs.train_here(shop, tmp_path / "unbroken", *chosen), corpus.Corpus.walks

    def interrupted(self, epoch, step):
        if (epoch, step) == (1, 1):
            signal.raise_signal(signal.SIGTERM)
        return walks(self, epoch, step)

    with monkeypatch.context() as patch:
        patch.setattr(corpus.Corpus, "walks", interrupted)
        assert main(["train", *jobs.train_arguments(shop, tmp_path / "run", *chosen)]) == 143
    jobs.assert_identical_runs(unbroken, jobs.train_here(shop, tmp_path / "run", *chosen))
    assert "Resuming after 1 epoch(s) and 2 step(s)" in capsys.readouterr().out


def test_a_killed_process_resumes(shop, tmp_path, capsys):
    run, chosen = tmp_path / "run", ("walks.per_node=60", "train.checkpoint_seconds=0")
    job = ["train", *jobs.train_arguments(shop, run, *chosen)]
    # It cannot finish before the kill, however late that comes.
    process = jobs.fork(sys.executable, *jobs.worker_arguments([job], "endless-export", tmp_path))
    try:
        jobs.wait_for(lambda: any(run.glob("checkpoints/epoch-*.safetensors")), process)
    finally:
        process.kill()
        process.communicate()
    assert not (run / "metrics.json").exists()
    jobs.train_here(shop, run, chosen[0])
    assert "Resuming" in capsys.readouterr().out
    jobs.assert_identical_runs(run, jobs.train_here(shop, tmp_path / "unbroken", chosen[0]))


def test_frames_train_and_embed_without_labels(shop, tmp_path):
    config = yaml.safe_load(shop.read_text())
    config["data"] = {"edges": config["data"]["edges"]}
    buys = pd.read_csv(tmp_path / "buys.csv")
    run = dgl_gahne.train(config, f"output={tmp_path / 'run'}", frames={"buys.csv": buys})
    buys.loc[len(buys)] = "new", "i4", 2
    grown = run.embed(tmp_path / "grown", frames={"buys.csv": buys})
    np.testing.assert_allclose(grown.array("user", ["new"]), run.embeddings.array("item", ["i4"]))


@pytest.mark.parametrize("name", ["deepwalk", "hin2vec"])
def test_hubs_give_bounded_vectors(name, shop, tmp_path):
    rows = [f"u{n},i{n % 2},1" for n in range(5000)]
    (tmp_path / "buys.csv").write_text("\n".join(["user,item,times", *rows]))
    chosen = f"model.name={name}", "walks.per_node=2", "data.nodes={}"
    run = jobs.train_here(shop, tmp_path / "run", *chosen)
    for frame in jobs.vectors(run / "embeddings").values():
        assert np.abs(frame.to_numpy()).max() < 20


def test_unknown_nodes_take_their_neighbours_mean_hop_by_hop():
    chain = relation("n", "r", "n", [(0, 2), (1, 2), (2, 3), (4, 5)], np.float32([1, 3, 9, 1]))
    graph = prepared(GraphData({"n": NodeSet(6), "other": NodeSet(1)}, [chain], None))
    table = np.float32([[0], [8], *[[np.nan]] * 5])
    fill_unknown(graph, table, np.arange(7) < 2)
    np.testing.assert_allclose(table[:, 0], [0, 8, 6, 6, 5, 5, 4])


def test_a_mistake_is_named_before_a_folder_is_claimed(shop, tmp_path, monkeypatch, capsys):
    def refusal(*overrides):
        assert main(["train", *jobs.train_arguments(shop, tmp_path / "run", *overrides)]) == 1
        assert not (tmp_path / "run").exists()
        return " ".join(capsys.readouterr().err.split())

    assert "objective of its own" in refusal("task=link")
    assert "walks.length" in refusal("walks.length=1")
    assert "needs model.metapaths" in refusal("model.name=metapath2vec")
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    assert "needs gensim" in refusal()
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "has 2 ranks" in refusal("model.name=hin2vec")


def test_embed_refuses_what_the_model_cannot_do(shop, tmp_path, capsys):
    run = jobs.train_here(shop, tmp_path / "run", "walks.per_node=1", "data.nodes={}")

    def refusal(*overrides):
        assert main(["embed", str(run), "--out", str(tmp_path / "out"), *overrides]) == 1
        return " ".join(capsys.readouterr().err.split())

    assert "`walks` settings cannot be changed" in refusal("walks.window=2")
    assert "train anew" in refusal("data.edges.0.name=rents")
    (tmp_path / "buys.csv").write_text("user,item,times\nann,pen,1\n")
    assert "No node of this graph was in training" in refusal()


def test_short_directed_paths_are_enough_to_learn_from(tmp_path):
    """Four components of three tiers, in which every walk ends after 2 or 3 nodes."""
    rng, pairs = np.random.default_rng(0), []
    for first, stop, below in ((0, 150, 230), (150, 230, 280)):
        src = np.repeat(np.arange(4 * first, 4 * stop), 3)
        pairs.append(np.c_[src, 4 * rng.integers(stop, below, len(src)) + src % 4])
    data = GraphData({"a": NodeSet(1120)}, [relation("a", "r", "a", np.concatenate(pairs))], None)
    run = run_defaults(data, tmp_path, "model.name=deepwalk", "train.threads=1", directed="all")
    linked = np.unique(np.concatenate(pairs))
    table = dgl_gahne.load_run(run.path).embeddings.array("a", linked)
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    assert (linked[(table @ table.T).argsort()[:, -2]] % 4 == linked % 4).mean() > 0.99
