"""Runs that earlier releases stored must open, whole. The folders in stored/ never change.

Each holds generated tables, and runs of every kind that the release of its format trained on them.
Their configs name the tables by a relative path.
"""

import shutil
from pathlib import Path

import pytest
import torch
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
    assert len(run.predictions()) in run.embeddings.counts.values()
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
