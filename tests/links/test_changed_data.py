"""`embed` after link training on a given split, with a new node in the data."""

import numpy as np
import pandas as pd
import pytest

import dgl_gahne

ENDS = {"src": {"type": "user", "column": "u"}, "dst": {"type": "item", "column": "i"}}
CONFIG = {
    "data": {"edges": [{"name": "buys", "file": "log", "split": {"column": "part"}, **ENDS}]},
    "train": {"device": "cpu", "epochs": 1},
    "export": {"report": False},
}


@pytest.mark.parametrize("model", ["bilinear", "gahne"])
def test_a_training_row_that_repeats_a_held_out_edge_stays_out(tmp_path, model):
    random = np.random.default_rng(0)
    log = pd.DataFrame(random.integers(30, size=(400, 2)), columns=["u", "i"])
    log["part"] = random.choice(["train", "valid", "test"], len(log), p=[0.8, 0.1, 0.1])
    pairs = {part: set(zip(rows.u, rows.i, strict=True)) for part, rows in log.groupby("part")}
    assert pairs["train"] & pairs["test"]
    run = dgl_gahne.train(
        CONFIG, f"output={tmp_path}/run", f"model.name={model}", frames={"log": log}
    )
    log.loc[len(log)] = [99, 99, "train"]  # two new nodes, with no edge to an old one
    later = run.embed(tmp_path / "later", frames={"log": log})
    ids = run.embeddings.ids("user")
    np.testing.assert_allclose(later.array("user", ids), run.embeddings.array("user"), atol=1e-4)
