"""Nothing that is dated after t reaches a prediction or an embedding for a time up to t."""

import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import dgl_gahne
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import SPLITS
from dgl_gahne.training.trainer import Step
from tests.support.dated import TEST_FROM, another_future, cut, day, shop, write_shop
from tests.support.jobs import (
    assert_identical_runs,
    assert_same_vectors,
    run_ranks,
    train_arguments,
    train_here,
    vectors,
)

TABLES, HORIZON = shop(), "data.labels.horizon=20"
LINKS = "data.labels=null", "data.numeric_labels=false", "task=link", "sampling=null"
VARIANTS = [
    (HORIZON,),
    ("model.aggregator=attention", "model.layers=3", "data.directed=[knows]"),
    ("task=classification", "data.labels.horizon=0", "sampling={batch_size: all, fanout: all}"),
]


def train(folder, tables, *overrides):
    if "task=classification" in overrides:
        tables = tables | {"labels": tables["labels"].assign(y=lambda t: np.sign(t.y).astype(int))}
    return dgl_gahne.load_run(train_here(write_shop(folder, tables), folder / "run", *overrides))


def assert_same_up_to(time, first, second):
    tables = [pd.read_parquet(folder / "predictions.parquet") for folder in (first, second)]
    early = [table[table.time <= time].reset_index(drop=True) for table in tables]
    assert (early[0].split == "test").any()
    pd.testing.assert_frame_equal(*early, atol=1e-6, rtol=0)
    later = tables[0].merge(tables[1], on=["id", "time"]).query("time > @time")
    assert later.empty or not later.prediction_x.equals(later.prediction_y)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return [train(tmp_path_factory.mktemp("shop"), TABLES, *each) for each in VARIANTS]


@settings(max_examples=2, phases=[Phase.explicit, Phase.generate])
@given(variant=st.just(0), days=st.integers(160, 190), seed=st.integers(1, 1000))
@example(variant=1, days=179, seed=2)
@example(variant=2, days=180, seed=3)
def test_training_on_another_future(runs, tmp_path_factory, variant, days, seed):
    folder, time, run = tmp_path_factory.mktemp("other"), day(days), runs[variant]
    other = train(folder, another_future(TABLES, time, seed), *VARIANTS[variant])
    assert_same_up_to(time, run.path, other.path)
    run.embed(folder / "one", as_of=time)
    other.embed(folder / "two", as_of=time)
    assert_same_vectors(folder / "one", folder / "two", 1e-6)


@pytest.mark.parametrize("days", [40, 120])
def test_as_of_a_date_equals_tables_cut_by_hand(runs, tmp_path, days):
    run, time = runs[0], day(days)
    write_shop(tmp_path / "past", cut(TABLES, time))
    found = run.embed(tmp_path / "as_of", as_of=time.strftime("%d %b %Y")).predictions()
    run.embed(tmp_path / "cut", f"data.root={tmp_path / 'past'}")
    assert_same_vectors(tmp_path / "as_of", tmp_path / "cut", 1e-5)
    # Layer by layer on the cut graph, and in batches on the whole one.
    rows = run.predictions().query("time == @time").loc[found.index]
    assert list(found.index) == list(cut(TABLES, time)["users"].id) and (found.time == time).all()
    np.testing.assert_allclose(found.prediction, rows.prediction, atol=1e-5)
    module, users = run.model(), vectors(tmp_path / "as_of")["user"].to_numpy()
    outputs = users @ module.head.weight.detach().numpy()[:, 0] + module.head.bias.item()
    np.testing.assert_allclose(module.centre + module.scale * outputs, rows.prediction, atol=1e-4)


def test_a_label_is_read_only_after_its_horizon(runs, tmp_path):
    labels = TABLES["labels"].assign(y=lambda t: t.y.mask(t.time == day(160), 3))
    write_shop(tmp_path, TABLES | {"labels": labels})
    for run, moves_from in ((runs[0], day(180)), (runs[1], day(999))):
        before = run.predictions()
        after = run.embed(tmp_path / "out", f"data.root={tmp_path}").predictions()
        moved = (after.prediction - before.prediction).abs().groupby(after.time).max() > 1e-5
        assert moved.tolist() == list(moved.index >= moves_from)
        assert after.split.equals(before.split)


def test_a_node_has_no_features_before_its_time(runs, tmp_path):
    users = TABLES["users"].assign(age=lambda t: t.age.mask(t["at"] == day(50), 5))
    write_shop(tmp_path, TABLES | {"users": users})
    after = runs[0].embed(tmp_path / "out", f"data.root={tmp_path}").predictions().loc["u0"]
    moved = (after.prediction - runs[0].predictions().loc["u0"].prediction).abs() > 1e-5
    assert moved.tolist() == (after.time >= day(50)).tolist()


@pytest.mark.parametrize(("first", "more"), [(24, ()), (18, ("train.epochs=1",))])
def test_held_out_labels_of_a_split_by_node_change_no_weight(tmp_path, first, more):
    """Validation labels choose the epoch, so with them there is only one."""
    users = TABLES["users"].assign(part=np.repeat(SPLITS, [18, 6, 6]))
    labels, found = TABLES["labels"], []
    for shift in (0, 3):
        moved = labels.assign(y=labels.y + shift * labels.id.isin(users.id[first:]))
        tables = TABLES | {"users": users, "labels": moved}
        found.append(
            train(tmp_path / str(shift), tables, HORIZON, "data.split={column: part}", *more)
        )
    pd.testing.assert_series_equal(*(run.predictions().prediction for run in found))
    assert found[0].metrics["test"] != found[1].metrics["test"]


def test_as_of_notes_the_dates_that_the_weights_have_seen(runs, tmp_path, capsys):
    runs[0].embed(tmp_path / "out", as_of=day(159))
    assert "labels that reach up to 2021-06-10" in capsys.readouterr().out
    runs[0].embed(tmp_path / "out", as_of=day(160))
    assert "labels that reach" not in capsys.readouterr().out
    with pytest.raises(GahneError, match="'today' is no date"):
        runs[0].embed(tmp_path / "out", as_of="today")


def test_a_model_with_a_horizon_says_that_it_reads_labels(runs, tmp_path, capsys):
    with pytest.raises(GahneError, match="reads earlier labels"):
        runs[0].embed(tmp_path / "out", "data.labels=null")
    runs[0].embed(tmp_path / "out", "data.labels.file=gone.csv")
    assert "reads earlier labels" in capsys.readouterr().out


def with_parts(tables):
    part = np.searchsorted(day([120, 160]), tables["views"]["at"], "right")
    return tables | {"views": tables["views"].assign(part=np.take(SPLITS, part))}


@pytest.mark.parametrize(
    "more", [("model.name=gahne",), ("data.split={}", "data.edges.1.split={column: part}")]
)
def test_links_are_split_by_date(tmp_path, more):
    tables, time = TABLES | {"views": TABLES["views"][:200]}, pd.Timestamp(TEST_FROM)
    overrides = *LINKS, *more
    run = train(tmp_path / "one", with_parts(tables), *overrides)
    other = train(tmp_path / "two", with_parts(another_future(tables, time, 1)), *overrides)
    assert_same_vectors(run.path / "embeddings", other.path / "embeddings", 0)
    assert run.metrics["valid"] == other.metrics["valid"] and run.metrics["valid"]
    assert run.metrics["test"] != other.metrics["test"]
    assert run.embeddings.counts["order"] == (tables["orders"]["at"] < day(120)).sum()
    found = run.embed(tmp_path / "out", as_of=time)
    assert found.counts["order"] == len(cut(tables, time)["orders"])
    assert run.embed(tmp_path / "out", f"data.root={tmp_path / 'two'}").counts["user"] == 39
    with pytest.raises(GahneError, match="learned from the edges up to 2021-04-30"):
        run.embed(tmp_path / "out", as_of="2021-03-01")


def test_a_run_that_dies_within_an_epoch_resumes_exactly(runs, tmp_path, monkeypatch, capsys):
    config, steps, step = write_shop(tmp_path, TABLES), iter(range(7)), Step.__call__
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        # Like a kill, it gives the run no chance to save.
        patch.setattr(
            Step, "__call__", lambda *a: sys.exit() if next(steps, None) is None else step(*a)
        )
        train_here(config, tmp_path / "run", HORIZON, "train.checkpoint_seconds=0")
    train_here(config, tmp_path / "run", HORIZON)
    assert "Resuming after 1 epoch(s) and 2 step(s)" in capsys.readouterr().out
    assert_identical_runs(tmp_path / "run", runs[0].path)


@pytest.mark.slow
def test_two_ranks_see_no_future_and_resume_exactly(tmp_path):
    config = write_shop(tmp_path / "one", TABLES)
    changed = write_shop(tmp_path / "two", another_future(TABLES, day(170), 1))
    jobs = [
        ["train", *train_arguments(path, tmp_path / name, HORIZON, f"train.epochs={epochs}")]
        for path, name, epochs in (
            *((config, "resumed", epochs) for epochs in (1, 2)),
            (config, "whole", 2),
            (changed, "other", 2),
        )
    ]
    assert "Resuming after 1 epoch(s)" in run_ranks(2, jobs)
    assert_identical_runs(tmp_path / "resumed", tmp_path / "whole")
    assert_same_up_to(day(170), tmp_path / "whole", tmp_path / "other")
    run = dgl_gahne.load_run(tmp_path / "whole")
    alone = run.embed(tmp_path / "out").predictions()
    pd.testing.assert_frame_equal(alone, run.predictions(), atol=1e-6)
