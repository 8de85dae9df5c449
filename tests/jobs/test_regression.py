import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics as reference

import dgl_gahne
from dgl_gahne.cli import main
from dgl_gahne.errors import GahneError
from tests.support.jobs import write_project

SETTINGS = "task=regression", "data.labels.column=price", "model.hidden=16"


def project(folder, change=lambda table: table, sizes=(240, 60, 60)):
    """A price follows from the topic, which the authors tell, and from the feature x."""
    config = write_project(folder, *sizes)
    table = pd.read_csv(folder / "papers.csv")
    table["price"] = 1e6 + 300 * table.topic.map({"db": 0, "ml": 1, "os": 3}) + 100 * table.x
    change(table).to_csv(folder / "papers.csv", index=False)
    return config


def trained(folder, change=lambda table: table, *overrides):
    config, output = project(folder, change), f"output={folder / 'run'}"
    return dgl_gahne.train(config, *SETTINGS, output, "train.epochs=25", *overrides)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("prices"), lambda table: table, "export.report=true")


def test_scores_are_scikit_learns_and_beat_the_median(run):
    table = run.predictions()
    assert list(table) == ["prediction", "label", "split"]
    test, median = table[table.split == "test"], table.label[table.split == "train"].median()
    for scores, predicted in (
        (run.metrics["test"], test.prediction),
        (run.metrics["baselines"]["median"]["test"], [median] * len(test)),
    ):
        assert scores["mae"] == pytest.approx(reference.mean_absolute_error(test.label, predicted))
        rmse = reference.root_mean_squared_error(test.label, predicted)
        assert scores["rmse"] == pytest.approx(rmse)
        assert scores["r2"] == pytest.approx(reference.r2_score(test.label, predicted))
    assert run.metrics["test"]["r2"] > 0.9
    assert run.metrics["baselines"]["linear"]["test"]["r2"] > 0.5
    errors = [record["valid"]["mae"] for record in run.metrics["history"]]
    assert run.metrics["best_epoch"] == 1 + np.argmin(errors)
    page = run.report.read_text()
    assert all(words in page for words in ("Test MAE", "<h2>Fit", "The training median"))


def test_outliers_and_test_labels_do_not_mislead_it(run, tmp_path):
    def spoil(table):
        table.loc[:3, "price"] = 1e15
        return table

    spoiled = trained(tmp_path / "outliers", spoil, "train.keep_by=rmse").metrics
    assert spoiled["test"]["r2"] > 0.85
    errors = [record["valid"]["rmse"] for record in spoiled["history"]]
    assert spoiled["best_epoch"] == 1 + np.argmin(errors)
    other = trained(tmp_path / "test", lambda t: t.assign(price=t.price.mask(t.split == "test", 0)))
    assert other.predictions().prediction.equals(run.predictions().prediction)


def test_it_predicts_for_data_without_labels(run, tmp_path):
    project(tmp_path / "new", lambda table: table.drop(columns="price"))
    found = run.embed(tmp_path / "out", f"data.root={tmp_path / 'new'}").predictions()
    np.testing.assert_allclose(found.prediction, run.predictions().prediction, atol=0.5)
    assert found.label.isna().all()


def test_a_graph_in_python_gives_its_numbers(tmp_path):
    graph = dgl_gahne.dgl.graph((torch.arange(40), torch.arange(40).roll(1)))
    graph.ndata["label"] = torch.cat([torch.linspace(-1.5, 2, 39), torch.tensor([torch.nan])])
    run = dgl_gahne.train(
        {"task": "regression", "export": {"report": False}},
        *(f"output={tmp_path / 'run'}", "train.epochs=1"),
        graph=graph,
    )
    np.testing.assert_array_equal(run.predictions().label, graph.ndata["label"])


@pytest.mark.parametrize(
    ("prices", "overrides", "message"),
    [
        (["cheap", *range(59)], (), "line 2, column 'price': 'cheap'.*task: classification"),
        (["0,7", "1,5"] * 30, (), '`decimal: ","` if it is a number\\.'),
        (5, (), "All training labels are 5"),
        (np.arange(60) * 1.5, ("task=auto",), "set `task: regression`"),
        (range(60), ("data.labels.multi_label=true",), "one number a node"),
    ],
)
def test_bad_labels_are_named(tmp_path, prices, overrides, message):
    config = project(tmp_path, lambda table: table.assign(price=prices), (40, 11, 9))
    with pytest.raises(GahneError, match=message):
        dgl_gahne.train(config, *SETTINGS, f"output={tmp_path / 'run'}", *overrides)


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (
            ["#DIV/0!", "inf", "inf", ""],
            "3 are no finite number and are left out: '#DIV/0!', 'inf'",
        ),
        ([np.inf, np.nan, 1, 1], "1 are no finite number and are left out: 'inf'"),
    ],
)
def test_labels_that_are_no_numbers_are_counted(tmp_path, cells, note):
    config = project(tmp_path, sizes=(40, 11, 9))
    papers = pd.read_csv(tmp_path / "papers.csv").assign(
        price=[*cells, *map(type(cells[0]), range(56))]
    )
    assert note in dgl_gahne.inspect(config, *SETTINGS, frames={"papers.csv": papers})


def test_numbers_are_not_scored_as_classes(run, capsys):
    assert main(["evaluate", str(run.path)]) == 1
    assert "these labels are numbers" in capsys.readouterr().err
