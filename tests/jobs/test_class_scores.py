"""Ranking scores, the kept epoch, tuned decisions and the baselines."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

import dgl_gahne
from dgl_gahne.cli import main
from dgl_gahne.graph.data import TEST, TRAIN
from dgl_gahne.tasks.class_scores import ranking_scores
from dgl_gahne.tasks.decisions import tuned_offsets
from tests.support.dense import DenseGraph
from tests.support.jobs import metrics, train_arguments, train_here, write_project
from tests.support.planted import friends, run_defaults


@given(seed=st.integers(0, 999), nodes=st.integers(2, 40), levels=st.integers(1, 50))
def test_ranking_scores_equal_scikit_learns_with_any_ties(seed, nodes, levels):
    rng = np.random.default_rng(seed)
    evidence, members = rng.integers(levels, size=(3, nodes)), rng.random((3, nodes)) < 0.3
    members[:, :2] = True, False
    assert ranking_scores(evidence, members) == pytest.approx(
        {
            "roc_auc": roc_auc_score(members.T, evidence.T),
            "average_precision": average_precision_score(members.T, evidence.T),
        }
    )


@pytest.mark.parametrize("kind", ["two classes", "four", "several a node"])
def test_the_exported_probabilities_give_the_reported_scores(kind, tmp_path):
    data, users = friends(600, 200, purity=0.4), np.arange(600)
    members = users[:, None] % 4 == np.arange(4)
    if kind == "two classes":
        data.labels = replace(data.labels, classes=list("ab"), values=(users % 4 > 0).astype(int))
        members = members[:, :1]  # the rarer class is the positive one
    if kind == "several a node":
        data.labels = replace(data.labels, values=(members := members | np.roll(members, 1, 1)))
    run = run_defaults(data, tmp_path, "export.probabilities=true", "train.epochs=5")
    test = pd.read_parquet(run.predictions).query("split == 'test'")
    chances, members = (
        test.filter(like="probability_").iloc[:, : members.shape[1]],
        members[test.index],
    )
    found = metrics(run.path)["test"]
    assert found["roc_auc"] == pytest.approx(roc_auc_score(members, chances), abs=1e-4)
    expected = average_precision_score(members, chances)
    assert found["average_precision"] == pytest.approx(expected, abs=1e-4)
    if kind != "several a node":
        assert all(
            row.probability == row[f"probability_{row.prediction}"] for _, row in test.iterrows()
        )


@pytest.mark.parametrize(("name", "sign"), [("macro_f1", 1), ("roc_auc", 1), ("loss", -1)])
def test_the_named_score_picks_the_epoch(name, sign, tmp_path):
    settings = f"train.keep_by={name}", "train.epochs=25", "train.lr=0.1"
    found = metrics(run_defaults(friends(400, 60, purity=0.4), tmp_path, *settings).path)
    scores = [sign * record["valid"][name] for record in found["history"]]
    assert scores[found["best_epoch"] - 1] == max(scores) > scores[0]


def test_an_unknown_score_is_refused_before_training(tmp_path, capsys):
    arguments = train_arguments(write_project(tmp_path), tmp_path / "run", "train.keep_by=macro")
    assert main(["train", *arguments]) == 1
    assert "Did you mean 'macro_f1'" in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.slow
def test_tuned_decisions_find_a_rare_class_and_are_kept_for_embed(tmp_path):
    config, rng = write_project(tmp_path, 1000, 1000, 1000), np.random.default_rng(1)
    papers, rare = pd.read_csv(tmp_path / "papers.csv"), rng.random(3000) < 0.1
    papers = papers.assign(topic=np.where(rare, "rare", "usual"), x=rng.normal(rare * 1.0))
    papers.to_csv(tmp_path / "papers.csv", index=False)
    plain, tuned = (
        dgl_gahne.train(
            config, f"output={tmp_path / on}", "train.epochs=30", f"train.tune_decisions={on}"
        )
        for on in ("false", "true")
    )
    assert (plain.embeddings.array("paper") == tuned.embeddings.array("paper")).all()
    assert tuned.metrics["test"]["macro_f1"] > plain.metrics["test"]["macro_f1"] + 0.05
    test = tuned.predictions().query("split == 'test'")
    expected = f1_score(test["label"], test["prediction"], average="macro")
    assert tuned.metrics["test"]["macro_f1"] == pytest.approx(expected)
    model = tuned.model()
    chosen = (model.head(model({"paper": test.index})["paper"]) + model.offsets).argmax(dim=1)
    assert [model.classes[number] for number in chosen] == test["prediction"].tolist()
    pd.testing.assert_frame_equal(tuned.embed(tmp_path / "out").predictions(), tuned.predictions())


def test_the_linear_baseline_is_scikit_learns_ridge_classifier(tmp_path, capsys):
    data = friends(2000, 600, purity=0.5)
    found = metrics(run_defaults(data, tmp_path).path)
    rows = TfidfTransformer().fit_transform(DenseGraph(data).adjacency[0] + np.eye(2000)).toarray()
    rows, truth = np.c_[rows, np.full(2000, 0.3)], data.labels.values
    train, test = (data.labels.split == split for split in (TRAIN, TEST))
    ridge = Ridge(alpha=2, fit_intercept=False).fit(rows[train], np.eye(4)[truth[train]])
    expected = np.mean(ridge.predict(rows[test]).argmax(axis=1) == truth[test])
    assert found["baselines"]["linear"]["test"]["accuracy"] == pytest.approx(expected)
    assert found["warning"] is None
    assert f"linear baseline: accuracy {expected:.4f}" in capsys.readouterr().out


def test_a_run_that_loses_to_a_baseline_says_so(tmp_path, capsys):
    untrained = "model.name=gcn", "train.lr=0.000001", "export.report=true"
    run = train_here(write_project(tmp_path, 200, test=100), tmp_path / "run", *untrained)
    assert re.search("test nodes.* not beat .*a linear model", warning := metrics(run)["warning"])
    assert warning in capsys.readouterr().out and warning in (run / "report.html").read_text()


@pytest.mark.parametrize("shares", [[1 / 3] * 3, [0.6, 0.3, 0.1]])
def test_offsets_make_up_for_shifted_shares_and_for_nothing_else(shares):
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 20_000, p=shares)
    # The exact logits under equal shares, for a unit normal round each class's own axis.
    logits = torch.from_numpy(rng.normal(np.eye(3)[truth])).float()
    offsets = tuned_offsets(logits, truth, torch.zeros(3), 3).numpy()
    np.testing.assert_allclose(offsets - offsets[0], np.log(shares) - np.log(shares[0]), atol=0.06)
    assert offsets.any() == (shares[0] != shares[1])
