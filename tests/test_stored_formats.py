"""Runs that earlier releases stored must open, whole. The folders in stored/ never change.

Each holds generated tables, and runs of every kind that the release of its format trained on them.
Their configs name the tables by a relative path.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file as load_arrays
from safetensors.torch import load_file

import dgl_gahne
from tests.support.jobs import assert_same_vectors, metrics, train_here, vectors

STORED = Path(__file__).parent / "stored"
RUNS = sorted(path.parent.relative_to(STORED) for path in STORED.rglob("run.json"))


@pytest.fixture(params=RUNS, ids=str)
def run(request, tmp_path):
    release = request.param.parts[0]
    shutil.copytree(STORED / release, tmp_path / release)
    return dgl_gahne.load_run(tmp_path / request.param)


def test_its_embeddings_and_results_are_read(run):
    assert run.metrics == metrics(run.path)
    for name, frame in vectors(run.path / "embeddings").items():
        assert run.embeddings.array(name, frame.index).tolist() == frame.to_numpy().tolist()
    predictions = run.predictions()
    nodes = predictions.index.nunique() if "time" in predictions else len(predictions)
    assert nodes in run.embeddings.counts.values()
    if run.config.task in ("link", "joint"):
        assert len(run.embeddings.links("author", "a0", k=3, relation="writes")) == 3


def test_its_model_gives_the_stored_embeddings(run, tmp_path):
    run.embed(tmp_path / "out")
    assert_same_vectors(tmp_path / "out", run.path / "embeddings", 1e-4)


@pytest.mark.slow
def test_its_nodes_are_matched_by_id(run, tmp_path):
    for table in run.config.data.root.iterdir():  # the same graph from other bytes
        table.write_text(table.read_text() + "\n")
    found = run.embed(tmp_path / "out")
    assert found.counts == run.embeddings.counts
    if run.config.task not in ("link", "joint"):  # whose held-out edges now count too
        assert_same_vectors(tmp_path / "out", run.path / "embeddings", 1e-4)


@pytest.mark.slow
def test_its_training_continues(run, capsys):
    before = run.metrics["history"]
    train_here(run.path / "config.yaml", run.path, f"train.epochs={len(before) + 1}")
    assert f"Resuming after {len(before)} epoch(s)" in capsys.readouterr().out
    assert metrics(run.path)["history"][: len(before)] == before


def served_by_bilinear(release):
    """From a copy of a release's folder, which it changes."""
    run, found = dgl_gahne.load_run(release / "bilinear"), {}
    for name, reverse in (("citing", False), ("cited", True)):
        found[name] = run.embeddings.queries("paper", "cites", reverse=reverse)
    edges, features = {"cites": ["p1", "p2"], "writes": ["a0"]}, {"x": 1, "y": 0, "z": -1}
    found["new"] = run.embed_node("paper", edges, features, incoming={"cites": ["p3"]})
    found["known"] = run.embed_node("author", {"writes": ["p1"]}, id="a0")
    changed = shutil.copytree(release / "data", release / "changed")
    with (changed / "cites.csv").open("a") as file:
        file.write("p0,p7\np8,p0\n")
    found["changed"] = run.embed(release / "out", f"data.root={changed}").array("paper")
    train_here(run.path / "config.yaml", run.path, "train.epochs=3")
    found["loss"] = np.array([metrics(run.path)["history"][2]["train_loss"]])
    return found


def test_a_stored_bilinear_run_serves_and_resumes_as_it_did(tmp_path):
    release = shutil.copytree(STORED / "format-2", tmp_path / "release")
    found, expected = served_by_bilinear(release), load_arrays(release / "bilinear.safetensors")
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-4, err_msg=name)


def test_the_state_dict_of_a_released_module_gives_its_vectors():
    paper, state = torch.arange(6), load_file(STORED / "format-1" / "module.safetensors")
    edges = {
        ("author", "writes", "paper"): (paper % 2, paper),
        ("author", "at", "place"): (paper[:2], paper[:2]),
    }
    graph, expected = (
        dgl_gahne.prepare_graph(dgl_gahne.dgl.heterograph(edges)),
        state.pop("expected"),
    )
    model = dgl_gahne.GAHNE(graph, {"paper": 2}, hidden=3).eval()
    model.load_state_dict(state)
    found = model(graph, {"paper": torch.arange(12.0).view(6, 2)})
    torch.testing.assert_close(torch.cat(list(found.values())), expected)
