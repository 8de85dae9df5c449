"""The whole job in one process, on the graphs that break systems like this one."""

import os

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from safetensors.torch import load_file
from sklearn.metrics import accuracy_score, f1_score

from dgl_gahne.cli import main
from dgl_gahne.data.ogb import write_generated
from dgl_gahne.graph.data import TRAIN, GraphData, NodeSet
from dgl_gahne.models.base import read_model
from dgl_gahne.training.trainer import Step
from tests.support.graphs import (
    academic,
    assembled,
    cyclic_labels,
    infer,
    prepared,
    randomised,
    relation,
    trained,
)
from tests.support.jobs import (
    ROOT,
    assert_identical_runs,
    finish,
    fork,
    metrics,
    torchrun_command,
    train_arguments,
    train_here,
    vectors,
    write_project,
)
from tests.support.jobs import TRAIN as TRAIN_SCRIPT

MODES = {
    "full": [],
    "sampled": ["sampling.batch_size=2", "sampling.fanout=2", "model.aggregator=attention"],
    "mean": ["sampling.batch_size=1", "model.inputs=mean", "model.order=2"],
}


def assert_every_node_is_finite(run, data):
    exported = vectors(run.embeddings)
    assert {name: len(frame) for name, frame in exported.items()} == {
        name: nodes.count for name, nodes in data.nodes.items()
    }
    assert all(np.isfinite(frame.to_numpy(float)).all() for frame in exported.values())


@pytest.mark.parametrize("mode", MODES)
def test_an_empty_relation_an_empty_type_and_batches_of_isolated_nodes(tmp_path, mode):
    features = np.random.default_rng(0).normal(size=(10, 2)).astype(np.float32)
    data = GraphData(
        {"item": NodeSet(10, features=features), "shop": NodeSet(2), "nobody": NodeSet(0)},
        [
            relation("item", "sold_at", "shop", [(8, 0), (9, 1)]),  # no training node has an edge
            relation("item", "like", "item", []),
            relation("nobody", "buys", "item", []),
        ],
        cyclic_labels("item", 10),
    )
    assert_every_node_is_finite(trained(data, tmp_path / "run", *MODES[mode]), data)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.slow
def test_one_node_type_and_one_relation(tmp_path, mode):
    ring = [(node, (node + 3) % 30) for node in range(30)]  # links nodes of one class
    data = GraphData({"n": NodeSet(30)}, [relation("n", "r", "n", ring)], cyclic_labels("n", 30))
    run = trained(data, tmp_path / "run", *MODES[mode], "train.epochs=25", "model.hidden=16")
    assert metrics(run.path)["test"]["accuracy"] == 1


@pytest.mark.parametrize("aggregator", ["gated", "attention", "pooling"])
def test_a_channel_adds_zero_for_an_author_with_no_institution(aggregator):
    data = academic(widths=())
    settings = f"model.aggregator={aggregator}", "model.layers=2"
    _, _, model = assembled(prepared(data), *settings)
    before = infer(randomised(model)).copy()
    model.network.conv(1).channel_weights[2].data += 1
    changed = np.abs(infer(model) - before).max(axis=1)[:14] > 0
    assert changed.tolist() == np.isin(np.arange(14), data.relations[2].src).tolist()
    assert not changed.all()


def test_one_name_between_different_types_gives_two_channels(tmp_path):
    data = GraphData(
        {"user": NodeSet(10), "post": NodeSet(3), "url": NodeSet(2)},
        [relation("user", "links", "url", [(0, 0)]), relation("post", "links", "url", [(1, 0)])],
        cyclic_labels("user", 10),
    )
    channels = read_model(trained(data, tmp_path / "run").model, None)[0].schema.channels
    assert list(map(str, channels)) == ["user -links- url", "post -links- url"]


def test_odd_names_work_and_write_only_inside_the_run(tmp_path):
    names = ["type", "to", "a.b", "a/b", "作者", "../../up", "A.B", "a%2Fb", "é" * 200]
    relations = [relation("type", name, name, [(0, 1), (1, 0)]) for name in names]
    nodes = {name: NodeSet(10 + index) for index, name in enumerate(names)}
    data = GraphData(nodes, relations, cyclic_labels("type", 10))
    run = trained(data, tmp_path / "deep" / "er" / "run", "sampling.fanout=1")
    assert_every_node_is_finite(run, data)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all(path.parent in (run.path, run.embeddings, run.checkpoints) for path in written)
    assert len({path.name.casefold() for path in run.embeddings.iterdir()}) == len(names) + 1
    assert (run.embeddings / "作者.parquet").exists()


def test_a_hub_is_sampled_in_its_small_relation_too():
    data = GraphData(
        {"hub": NodeSet(5), "fan": NodeSet(1000), "friend": NodeSet(2)},
        [
            relation("fan", "follows", "hub", [(fan, 0) for fan in range(1000)]),
            relation("friend", "knows", "hub", [(0, 0), (1, 0)]),
        ],
        cyclic_labels("hub", 5),
    )
    _, sampler, _ = assembled(prepared(data))
    _, block = sampler.layer(np.array([0], np.int32), 10)
    fans, friends = (block.channels @ torch.eye(1007))[:, 5:]
    assert fans[fans > 0].tolist() == pytest.approx([100 / 1001] * 10)
    assert friends[friends > 0].tolist() == pytest.approx([1 / 3] * 2)


@pytest.mark.parametrize("aggregator", ["gated", "attention", "pooling"])
def test_a_relation_too_far_for_a_gradient_puts_nothing_random_in_exports(tmp_path, aggregator):
    chain = [
        relation(a, a + b, b, [(n, n) for n in range(10)])
        for a, b in ("ab", "bc", "cd", "de", "ef")
    ]
    data = GraphData({name: NodeSet(10) for name in "abcdef"}, chain, cyclic_labels("a", 10))
    settings = f"model.aggregator={aggregator}", "model.layers=2", "model.inputs=learned"
    run = trained(data, tmp_path / "run", *settings)
    thetas = load_file(run.model)["network.layers.1.weight"].unflatten(0, (5, -1))
    assert thetas[0].any() and not thetas[1:].any()  # only the labelled type's own channel
    before = np.concatenate([frame.to_numpy() for frame in vectors(run.embeddings).values()])
    if aggregator != "attention":  # whose mean over all nodes does reach the far rows
        assert np.ptp(before[50:], axis=0).max() == 0
    assert np.ptp(before[:10], axis=0).max() > 0


def test_dropout_is_on_again_after_an_evaluation(tmp_path, monkeypatch):
    differs, original = [], Step.backward

    def twice(step, batch):
        losses = [original(step, batch)[0] for _ in range(2)]
        differs.append(bool(losses[0] != losses[1]))
        return original(step, batch)

    monkeypatch.setattr(Step, "backward", twice)
    trained(academic(), tmp_path / "run", "model.dropout=0.5", "train.epochs=4")
    assert differs[1:] == [True] * 3  # the first layer starts at zero, where no mask matters


def test_held_out_labels_change_no_weight(tmp_path):
    models = []
    for name in ("true", "changed"):
        data = academic()
        if name == "changed":  # even to a class that training lacks
            data.labels.classes.insert(0, "0 unseen")
            data.labels.values = np.where(data.labels.split == TRAIN, data.labels.values + 1, 0)
        run = trained(data, tmp_path / name, "train.patience=null", "train.epochs=6")
        models.append(load_file(run.model))
    torch.testing.assert_close(*models, rtol=0, atol=0)


def test_scores_match_scikit_learn_and_the_best_model_is_kept(tmp_path):
    config = write_project(tmp_path, train=30, valid=40, test=50)
    run = train_here(
        config, tmp_path / "run", "train.epochs=200", "train.patience=4", "train.lr=0.1"
    )
    found, predictions = metrics(run), pd.read_parquet(run / "predictions.parquet")
    assert list(predictions) == ["id", "prediction", "probability", "label", "split"]
    assert predictions["probability"].between(1 / 3, 1).all()
    for split in ("valid", "test"):
        rows = predictions[predictions["split"] == split]
        pair = rows["label"], rows["prediction"]
        assert found[split]["accuracy"] == pytest.approx(accuracy_score(*pair))
        assert found[split]["macro_f1"] == pytest.approx(f1_score(*pair, average="macro"))
        assert found[split]["micro_f1"] == pytest.approx(f1_score(*pair, average="micro"))
    assert found["best_epoch"] < len(found["epoch_seconds"]) < 200
    best = found["history"][found["best_epoch"] - 1]["valid"]
    assert {key: found["valid"][key] for key in best} == pytest.approx(best, abs=1e-5)


def test_multi_label_scores_match_scikit_learn(tmp_path):
    data = academic(papers=100)
    data.labels.values = data.nodes["paper"].features[:, :3] > 0
    run = trained(data, tmp_path / "run", "train.epochs=40")
    rows = pd.read_parquet(run.predictions).query("split == 'test'")
    pair = [[[c in cell for c in "abc"] for cell in rows[key]] for key in ("label", "prediction")]
    found = metrics(run.path)["test"]
    assert found["micro_f1"] == pytest.approx(f1_score(*pair, average="micro"))
    assert found["macro_f1"] == pytest.approx(f1_score(*pair, average="macro"))
    assert found["accuracy"] == pytest.approx(accuracy_score(*pair))
    assert found["micro_f1"] > 0.7


def test_dirty_features_and_rare_classes_train_and_are_reported(tmp_path, capsys):
    config = write_project(tmp_path)
    papers = pd.read_csv(tmp_path / "papers.csv").assign(y=7, z=lambda t: 1e9 + t["z"])
    papers.loc[[0, 1], "x"] = [np.nan, np.inf]
    papers.loc[59, "topic"] = "rare"
    papers.to_csv(tmp_path / "papers.csv", index=False)
    run = train_here(config, tmp_path / "run")
    assert np.isfinite(vectors(run / "embeddings")["paper"]).all(axis=None)
    output = capsys.readouterr().out
    assert "absent from training and will never be predicted: 'rare'" in output
    assert "filled" in output


def test_the_default_folder_follows_the_settings_and_the_data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    config = write_project(tmp_path / "data")

    def folders_after(*overrides):
        assert main(["train", "--config", str(config), *overrides]) == 0
        return len(list((tmp_path / "runs" / "config").iterdir()))

    assert folders_after() == folders_after("train.epochs=4") == 1
    assert capsys.readouterr().out.count("Preparing the graph") == 1
    assert folders_after("train.lr=0.02") == 2
    assert folders_after("train.epochs=2") == 3
    tags = tmp_path / "data" / "tagged.csv"
    before = tags.stat()
    tags.write_text(tags.read_text().replace("rare", "edit"))  # the same size, and the same time
    os.utime(tags, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert folders_after() == 4
    exports = tmp_path.glob("runs/config/*/embeddings")
    assert {vectors(folder)["tag"].index[0] for folder in exports} == {"rare", "edit"}


def test_the_saved_config_repeats_the_run(tmp_path):
    first = train_here(write_project(tmp_path), tmp_path / "first")
    saved = yaml.safe_load((first / "config.yaml").read_text())
    assert "auto" not in (saved["model"]["inputs"], *saved["sampling"].values())
    assert_identical_runs(first, train_here(first / "config.yaml", tmp_path / "second"))


def test_a_folder_with_another_run_or_other_files_is_left_alone(tmp_path, capsys):
    config = write_project(tmp_path / "data")
    run = train_here(config, tmp_path / "run")
    before = {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")}
    assert main(["train", *train_arguments(config, run, "model.hidden=4")]) == 1
    assert "holds a different run. Changed: model.hidden (8 -> 4)" in capsys.readouterr().err
    assert main(["train", *train_arguments(config, tmp_path / "data")]) == 1
    assert "holds other files" in capsys.readouterr().err
    assert main(["train", *train_arguments(config, run, "train.epochs=2")]) == 1
    assert "holds a run of 3 epochs" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")} == before


def test_a_setting_that_the_model_refuses_can_be_mended_in_the_same_folder(tmp_path):
    config, run = write_project(tmp_path / "data"), tmp_path / "run"
    assert main(["train", *train_arguments(config, run, "model.name=gat", "model.heads=3")]) == 1
    assert metrics(train_here(config, run, "model.name=gat", "model.heads=2"))["valid"]


def test_training_warns_of_a_feature_that_copies_the_label(tmp_path, capsys):
    config = write_project(tmp_path, train=150)
    papers = pd.read_csv(tmp_path / "papers.csv")
    papers.assign(z=papers["topic"]).to_csv(tmp_path / "papers.csv", index=False)
    train_here(config, tmp_path / "run", "train.epochs=1")
    assert "The feature 'z' gives the label away" in capsys.readouterr().out


def test_tensorboard_logs_hold_the_curves(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train_here(write_project(tmp_path), tmp_path / "run", "train.tensorboard=true")
    logged = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("valid/loss")
    expected = [record["valid"]["loss"] for record in metrics(run)["history"]]
    assert [event.value for event in logged] == pytest.approx(expected)


@pytest.mark.slow
def test_generated_ogbn_mag_runs_to_embeddings_and_says_that_it_is_generated(tmp_path):
    write_generated("ogbn-mag", tmp_path, 0.004)
    config, run = ROOT / "configs" / "ogb_mag.yaml", tmp_path / "run"
    arguments = train_arguments(config, run, f"data.root={tmp_path}", "train.epochs=8")
    output = finish(fork(*torchrun_command(1, TRAIN_SCRIPT, *arguments)))
    assert "(generated data)" in output and "\x1b" not in output
    assert metrics(run)["generated"] and metrics(run)["test"]["accuracy"] > 0.4
    assert '"generated": true' in (run / "embeddings" / "manifest.json").read_text()
    assert len(vectors(run / "embeddings")) == 4


@pytest.mark.slow
def test_generated_mag240m_trains_from_float16_features(tmp_path):
    write_generated("mag240m", tmp_path, 0.0001)
    config = ROOT / "configs" / "mag240m.yaml"
    run = train_here(config, tmp_path / "run", f"data.root={tmp_path}", "train.epochs=2")
    assert metrics(run)["test"] == {}  # OGB keeps its test labels to itself
    assert 0 < metrics(run)["valid"]["accuracy"] <= 1
    assert all(np.isfinite(frame).all(axis=None) for frame in vectors(run / "embeddings").values())
