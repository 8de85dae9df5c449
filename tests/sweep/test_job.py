import csv
import json
import os
import time
from pathlib import Path

import numpy as np
import pytest

from dgl_gahne.cli import main
from dgl_gahne.errors import GahneError, StoppedError
from dgl_gahne.sweep import trial
from dgl_gahne.sweep.workers import Workers
from dgl_gahne.training.loop import Loop

pytestmark = pytest.mark.slow
RUNS, RESULTS = Path("runs/sweeps/runs"), Path("runs/sweeps/results")


def sweep(path, *arguments):
    return main(["sweep", str(path), *arguments])


def rows(path):
    return list(csv.DictReader((RESULTS / path).read_text().splitlines()))


def saved(run, name="metrics.json"):
    return json.loads((Path(run) / name).read_text())


@pytest.fixture
def trainings(monkeypatch):
    configs, train = [], trial.train
    monkeypatch.setattr(trial, "train", lambda c, name: (configs.append(c), train(c, name)))
    return configs


def test_the_winner_alone_gets_all_seeds_and_a_failure_loses_nothing(sweep_file, trainings):
    path = sweep_file(
        variants={"a|$x^$": None},
        grid={"train.lr": [1e30, 1e-9, 0.1]},
        seeds=2,
        search_seeds=1,
        scores=["accuracy", "nmi"],
        published={"shop": {"a|$x^$": [91.5, None], "DeepWalk": [80, 70]}},
        tsne=True,
    )
    assert sweep(path) == 0
    assert [(c.train.lr, c.train.seed) for c in trainings] == [
        (1e30, 0),
        (1e-9, 0),
        (0.1, 0),
        (0.1, 1),
    ]
    runs = [row["run"] for row in rows("sweep/runs.csv") if row["stage"] == "report"]
    expected = {
        "accuracy": [saved(run)["test"]["accuracy"] for run in runs],
        "nmi": [saved(run, "evaluation.json")["scores"]["nmi"]["mean"] for run in runs],
    }
    figures = {row["score"]: row for row in rows("sweep/results.csv")}
    for score, values in expected.items():
        assert float(figures[score]["mean"]) == pytest.approx(np.mean(values))
        assert float(figures[score]["deviation"]) == pytest.approx(np.std(values, ddof=1))
    page = (RESULTS / "sweep/results.md").read_text()
    for text in (r"a\|\$x^\$", "(91.50)", "(70.00)", "loss is not finite"):
        assert text in page
    assert {file.name for file in RESULTS.glob("sweep/*.png")} == {"scores.png", "tsne-1.png"}
    assert not [file for run in runs for file in Path(run).rglob("*.safetensors")]


def test_the_grid_is_ranked_on_validation_and_ties_on_its_loss(sweep_file):
    path = sweep_file(grid={"train.lr": [0.1, 0.2, 0.3]})
    assert sweep(path) == 0
    planted = {
        "train.lr=0.1": (0.5, 1, 1),
        "train.lr=0.2": (0.6, 3, 0.9),
        "train.lr=0.3": (0.6, 2, 0),
    }
    for row in rows("sweep/runs.csv"):
        valid, loss, test = planted[row["choice"]]
        scores = {"valid": {"accuracy": valid, "loss": loss}, "test": {"accuracy": test}}
        Path(row["run"], "metrics.json").write_text(json.dumps(saved(row["run"]) | scores))
    assert sweep(path) == 0
    assert [row["choice"] for row in rows("sweep/results.csv")] == ["train.lr=0.3"]


def test_validation_mode_shows_no_test_figure(sweep_file, capsys):
    path = sweep_file(scores=["micro_f1@40"], published={"shop": {"default": [12.34]}})
    assert sweep(path, "--split", "valid") == 0
    page = (RESULTS / "sweep.valid/results.md").read_text()
    shown = (capsys.readouterr().out + page).replace(str(Path.cwd()), "")
    assert "test " not in shown and "test:" not in shown and "12.34" not in shown
    (run,), (row,) = RUNS.iterdir(), rows("sweep.valid/results.csv")
    assert (
        float(row["mean"]) == saved(run, "evaluation-valid.json")["scores"]["micro_f1@40"]["mean"]
    )
    assert not (run / "evaluation.json").exists()


def test_equal_runs_are_shared_and_changed_ones_are_not(sweep_file, trainings):
    table = sweep_file()
    curves = sweep_file("curves", curves={"model.hidden": [4, 2], "train.epochs": [3, 1]})
    assert sweep(table) == sweep(curves) == 0
    assert [(c.model.hidden, c.train.epochs) for c in trainings] == [(4, 3), (2, 3), (4, 1)]
    assert [row["value"] for row in rows("curves/results.csv")] == ["4", "2", "3", "1"]
    assert {file.name for file in RESULTS.glob("curves/*.png")} == {"curve-1.png", "curve-2.png"}
    with (table.parent / "t.csv").open("a") as file:
        file.write("\n120,u0,c")
    assert sweep(table) == 0
    assert len(trainings) == 4


def test_a_stopped_run_resumes(sweep_file, monkeypatch):
    path, stop = sweep_file(), Loop._stop_if
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_stop_if", lambda self, stopping: stop(self, True))
        assert sweep(path) == 143
    assert sweep(path) == 0
    (run,) = RUNS.iterdir()
    assert "Resuming after 1 epoch" in (run / ".log").read_text()


def test_a_figure_that_lacks_seeds_fails_the_command_after_the_tables(sweep_file, capsys):
    assert sweep(sweep_file(variants={"wild": {"train.lr": 1e30}, "tame": None}, tsne=True)) == 1
    assert "lack seeds: shop, wild." in capsys.readouterr().err
    assert [row["seeds"] for row in rows("sweep/results.csv")] == ["0", "1"]


def test_the_data_is_checked_before_any_training(sweep_file, trainings, capsys):
    blind = {"data.split.valid": 0, "grid": {"train.lr": [0.1, 0.2]}}
    assert sweep(sweep_file(variants={"fine": None, "blind": blind})) == 1
    assert "shop, blind: The valid split is empty" in capsys.readouterr().err
    assert not trainings


def test_workers_give_the_figures_of_one_process(sweep_file):
    path = sweep_file(seeds=2)
    assert sweep(path, "--jobs", "2") == sweep(path, "output=alone") == 0
    for row in rows("sweep/runs.csv"):
        alone = saved(Path("alone/runs", Path(row["run"]).name))
        assert saved(row["run"])["test"] == pytest.approx(alone["test"], rel=1e-4)


def test_a_killed_worker_is_an_error():
    with pytest.raises(GahneError, match="worker process was killed"), Workers(2) as workers:
        list(workers.map(os._exit, [1]))


def test_busy_workers_end_with_the_sweep():
    with pytest.raises(StoppedError), Workers(2) as workers:
        next(workers.map(time.sleep, [0, 3600, 3600]))
        raise StoppedError


def add_fans(path):
    """A second edge for each item, which connects each class and may be held out."""
    with (path.parent / "t.csv").open("a") as file:
        file.writelines(f"\n{n},u{(n + 3 + n // 30 * 3) % 30}," for n in range(120))


def test_walk_methods_are_searched_and_scored(sweep_file):
    variants = {name: {"model.name": name} for name in ("deepwalk", "hin2vec")}
    path = sweep_file(
        variants=variants, grid={"walks.per_node": [1, 40]}, settings={"walks.length": 10}
    )
    add_fans(path)
    assert sweep(path) == 0
    for row in rows("sweep/results.csv"):
        assert row["choice"] == "walks.per_node=40" and float(row["mean"]) > 0.5


def test_links_are_ranked_and_reported_without_labels(sweep_file):
    path = sweep_file(
        settings={"data.labels": None, "link.valid": 0.2, "link.test": 0.2},
        grid={"train.lr": [1e-9, 0.05]},
        scores=["mrr", "auc"],
        rank_by="mrr",
    )
    add_fans(path)
    assert sweep(path) == 0
    searched = {row["choice"]: row["run"] for row in rows("sweep/runs.csv")}
    for winner, run in searched.items():
        for other in searched.values():
            planted = saved(other) | {"valid": {"mrr": 0.9 if other == run else 0.1}}
            Path(other, "metrics.json").write_text(json.dumps(planted))
        assert sweep(path) == 0
        assert [(row["choice"], float(row["mean"])) for row in rows("sweep/results.csv")] == [
            (winner, saved(run)["test"][score]) for score in ("mrr", "auc")
        ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scores": ["mrr"]}, "mrr scores links"),
        ({"scores": ["auc"], "settings": {"model.name": "deepwalk"}}, "auc scores links"),
        ({"scores": ["mrr"], "settings": {"task": "link", "link.test": 0}}, "link.test is 0"),
        ({"settings": {"data.labels": None}}, "accuracy needs `data.labels`"),
        ({"settings": {"data.labels": None}, "scores": ["mrr"], "tsne": True}, "`tsne` colours"),
    ],
)
def test_a_score_that_the_runs_would_lack_is_refused(sweep_file, keys, message, trainings, capsys):
    assert sweep(sweep_file(**keys)) == 1
    assert message in capsys.readouterr().err
    assert not trainings
