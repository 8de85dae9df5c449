"""What a model reads of the past, and that it can learn from it."""

import numpy as np
import pandas as pd
import pytest

import dgl_gahne
from dgl_gahne.graph.prepared import Adjacency
from dgl_gahne.sampling.past import Moments, past_edges
from tests.support.dated import day, shop, write_shop


@pytest.mark.parametrize("dated", [True, False])
def test_a_sample_of_the_prefix_is_unbiased(dated):
    rng, count = np.random.default_rng(0), 4000
    sources, weights = np.arange(200, dtype=np.int32), rng.uniform(1, 2, 200).astype(np.float32)
    adjacency = Adjacency(np.array([0, 50, 200], np.int32), sources, weights, None, None, 2)
    times = np.append(np.arange(50), np.arange(150)) if dated else None
    moments = Moments(np.ones(count, np.int32), np.full(count, 99))
    past, visible = (
        past_edges(adjacency, times, moments, 8, 1, rng),
        slice(50, 150 if dated else 200),
    )
    expected = np.zeros(200)
    expected[visible] = weights[visible]
    found = np.bincount(past.sources, past.stands_for, 200) / count
    assert len(past.sources) == 8 * count and not found[expected == 0].any()
    np.testing.assert_allclose(found, expected, rtol=0.4)
    np.testing.assert_allclose(past.sums(past.weights), past.degree, rtol=1e-5)
    exact = past_edges(adjacency, times, Moments(*(each[:1] for each in moments)), None, 1)
    np.testing.assert_allclose(np.bincount(exact.sources, exact.stands_for, 200), expected)
    if dated:
        assert exact.ages.tolist() == list(range(100))
        assert (np.diff(exact.weights / exact.stands_for) < 0).all()


def test_it_learns_from_recent_orders_and_from_their_age(tmp_path):
    tables = shop(users=100, orders=3000)
    labels, orders = tables["labels"], tables["orders"].sort_values("at")
    last = pd.merge_asof(labels, orders, left_on="time", right_on="at", left_by="id", right_by="a")
    pause = (last.time - last["at"]).dt.days.fillna(99)
    tables["labels"] = labels.assign(quiet=np.where(pause > 5, "yes", "no"))
    config, settings = write_shop(tmp_path, tables), ("sampling=null", "model=null")
    settings += "train.epochs=12", "data.nodes.user.time=null", f"output={tmp_path / 'run'}"
    run = dgl_gahne.train(config, *settings)
    # The mean of all earlier orders explains a seventh of the variance.
    assert run.metrics["test"]["r2"] > 0.5
    found = run.predictions().reset_index()
    assert list(found) == ["id", "time", "prediction", "label", "split"]
    assert found.id.tolist() == labels.id.tolist() and (found.time == labels.time).all()
    assert (found.split == "test").equals(labels.time >= day(160))
    classes = "task=classification", "data.labels.column=quiet", f"output={tmp_path / 'quiet'}"
    run = dgl_gahne.train(config, *settings, *classes, "export.report=true")
    assert run.metrics["test"]["roc_auc"] > 0.95
    assert "history up to" in run.report.read_text()
