import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import dgl_gahne
from dgl_gahne.cli import main
from dgl_gahne.graph.data import GraphData, NodeSet
from dgl_gahne.tasks.score_names import LINK_SCORES
from dgl_gahne.training.loader import Loader
from dgl_gahne.training.optimizer import Optimizer
from dgl_gahne.training.trainer import Step
from tests.support.graphs import assembled, prepared, relation, trained
from tests.support.jobs import (
    assert_identical_runs,
    assert_same_vectors,
    last_state,
    metrics,
    train_here,
    vectors,
    write_project,
)

pytestmark = pytest.mark.slow
RATED = "{name: rated, file: papers.csv, src: {type: paper, column: id}, dst: {type: x, column: x}}"


def shop(groups):
    """Users buy items of their own group. With one group the edges are pure noise."""
    rng = np.random.default_rng(0)
    users = rng.integers(300, size=6000)
    items = rng.integers(400 // groups, size=6000) * groups + users % groups
    edges = relation("user", "buys", "item", np.column_stack([users, items]))
    return GraphData({"user": NodeSet(300), "item": NodeSet(400)}, [edges], None)


@pytest.mark.parametrize("batches", ["{}", "{batch_size: 500, fanout: 8}"])
@pytest.mark.parametrize(("groups", "auc"), [(1, 0.5), (4, 0.875)])  # the best that can be had
def test_planted_links_are_found_and_random_ones_are_at_chance(tmp_path, batches, groups, auc):
    settings = f"sampling={batches}", "model.hidden=16", "train.epochs=12", "export.report=false"
    trained(shop(groups), tmp_path / "run", *settings, "link.test=0.1")
    assert metrics(tmp_path / "run")["test"]["auc"] == pytest.approx(auc, abs=0.04)


def test_a_few_useless_features_do_not_keep_links_from_being_found(tmp_path):
    data, rng = shop(4), np.random.default_rng(0)
    for nodes in data.nodes.values():
        nodes.features = rng.normal(size=(nodes.count, 1)).astype(np.float32)
    trained(data, tmp_path / "run", "model.hidden=16", "train.epochs=12", "export.report=false")
    assert metrics(tmp_path / "run")["test"]["auc"] > 0.83


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    config = write_project(tmp_path_factory.mktemp("project"))
    settings = yaml.safe_load(config.read_text())
    del settings["data"]["labels"], settings["data"]["split"]
    config.with_name("unlabelled.yaml").write_text(yaml.safe_dump(settings))
    return config.parent


@pytest.fixture(scope="module")
def run(project):
    return train_here(project / "unlabelled.yaml", project / "run", "export.report=true")


def test_a_config_without_labels_trains_on_links(run):
    assert dgl_gahne.load_run(run).config.task == "link"
    assert set(metrics(run)["test"]) == set(LINK_SCORES)
    assert "MRR" in (run / "report.html").read_text()
    assert not (run / "predictions.parquet").exists()


@pytest.mark.parametrize(("task", "fanout"), [("link", "auto"), ("link", 2), ("joint", 2)])
def test_a_continued_run_ends_as_an_unbroken_one(project, tmp_path, task, fanout):
    config, settings = project / "config.yaml", [f"task={task}", f"sampling.fanout={fanout}"]
    settings.append("sampling.batch_size=64")
    train_here(config, tmp_path / "continued", *settings, "train.epochs=2")
    runs = [train_here(config, tmp_path / name, *settings) for name in ("continued", "unbroken")]
    assert_identical_runs(*runs)
    assert {"accuracy", "mrr"} <= set(metrics(runs[0])["test"])


@pytest.mark.parametrize(("task", "same"), [("link", True), ("joint", False)])
def test_labels_reach_the_weights_only_in_joint_training(tmp_path, task, same):
    states = []
    for name in ("given", "shuffled"):
        config = write_project(tmp_path / name)
        if name == "shuffled":
            papers = pd.read_csv(config.with_name("papers.csv"), dtype=str)
            papers["topic"] = np.random.default_rng(0).permutation(papers["topic"])
            papers.to_csv(config.with_name("papers.csv"), index=False)
        states.append(last_state(train_here(config, tmp_path / name / "run", f"task={task}")))
    assert all(torch.equal(tensor, states[1][key]) for key, tensor in states[0].items()) == same


def test_missing_links_are_the_best_scored_of_those_that_the_data_lacks(project, run, capsys):
    assert main(["links", str(run), "author", "a3", "-k", "5"]) == 0
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()[1:]]
    exported, writes = vectors(run / "embeddings"), pd.read_csv(project / "writes.csv")
    saved = load_file(run / "model.safetensors")
    matrix = saved["head.weight"][0].diag() + saved["head.cross"][0].diag().flip(0)
    scores = exported["paper"] @ (exported["author"].loc["a3"] @ matrix.numpy())
    best = scores.drop(writes["dst"][writes["src"] == "a3"]).nlargest(5)
    assert [row[1:] for row in rows] == [["writes", "paper", paper] for paper in best.index]
    assert [float(row[0]) for row in rows] == pytest.approx(best.tolist(), abs=1e-3)


def test_embed_repeats_the_export_and_finds_links_for_a_new_node(project, run, tmp_path):
    finished = dgl_gahne.load_run(run)
    finished.embed(tmp_path / "same")
    assert_same_vectors(run / "embeddings", tmp_path / "same")
    with write_project(tmp_path / "later").with_name("writes.csv").open("a") as writes:
        writes.write("newcomer,p1\nnewcomer,p4\n")
    later = finished.embed(tmp_path / "new", f"data.root={tmp_path / 'later'}")
    found = {link.id for link in later.links("author", "newcomer", k=100)}
    assert found == {f"p{paper}" for paper in range(60)} - {"p1", "p4"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["link.relations=[wrote]"], "no relation 'wrote'. Did you mean 'writes'?"),
        (["link={valid: 0.6, test: 0.4}"], "less than 1"),
        (["model.inputs=mean"], "the links that it predicts"),
        (["task=joint"], "needs labels"),
        ([f"data.edges=[{RATED}]"], "'x' is both a feature and an end of the relation 'rated'"),
        (
            [f"data.edges=[{RATED}]", "data.edges.0.name={column: topic}", "link.relations=[db]"],
            "'x' is both a feature and an end of the relation '{column: topic}'",
        ),
    ],
)
def test_bad_settings_are_named(project, tmp_path, capsys, settings, message):
    command = ["train", "--config", str(project / "unlabelled.yaml"), f"output={tmp_path / 'run'}"]
    assert main([*command, *settings]) != 0
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run" / "run.json").exists()


class ValuesWritten(TorchDispatchMode):
    total = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **(options or {}))
        if not operator.is_view:
            self.total += sum(t.numel() for t in tree_leaves(result) if torch.is_tensor(t))
        return result


def values_in_a_step(relations):
    parts = np.array_split(np.random.default_rng(0).integers(5000, size=(10_000, 2)), relations)
    edges = [relation("node", f"r{index}", "node", part) for index, part in enumerate(parts)]
    graph = prepared(GraphData({"node": NodeSet(5000)}, edges, None))
    model = assembled(graph, "link.negatives=8")[2]
    step = Step(model, Optimizer(model, 0.01, 0), False)
    batch = next(iter(Loader(model).epoch(0)))
    with ValuesWritten() as written:
        step(batch)
    return written.total


def test_the_work_of_a_step_follows_the_edges_and_not_the_relations():
    assert values_in_a_step(51) < 2 * values_in_a_step(3)
