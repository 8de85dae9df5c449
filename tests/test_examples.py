"""Runs the code blocks of the docs, in their order, and those of the released docs."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import dgl_gahne
from dgl_gahne import dgl
from dgl_gahne.cli import main
from tests.support.jobs import (
    assert_same_vectors,
    finish,
    fork,
    metrics,
    torchrun_command,
    train_arguments,
    write_project,
)

DOCS = Path(__file__).parents[1] / "docs"


def blocks_of(page):
    return re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M)


def follow(page, text=None):
    """Returns the variables that its Python left."""
    text, variables = text or (DOCS / page).read_text("utf-8"), {}
    for block in re.finditer(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        language, code = block.groups()
        if language == "python":
            exec(compile(code, page, "exec"), variables)
        elif language == "yaml":
            Path(re.findall(r"`(\S+\.yaml)`", text[: block.start()])[-1]).write_text(code)
        else:
            for program, *arguments in map(shlex.split, code.splitlines()):
                assert program == "gahne" and main(arguments) == 0
    return variables


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    found = follow("tutorial.md")
    assert "No warnings." in capsys.readouterr().out
    assert found["run"].metrics["test"]["accuracy"] > 0.9
    assert found["auc"] > 0.75 and found["chance"] > 0.5


def test_the_serving_page(tmp_path, monkeypatch):
    pytest.importorskip("faiss")
    monkeypatch.chdir(tmp_path)
    found = follow("serving.md")
    listed, bought = (
        pd.read_parquet("top.parquet").query("id == 7"),
        found["buys"].query("user == 7"),
    )
    missing = [item for item in found["ranked"] if item not in set(bought["item"])]
    assert missing == listed["other_id"][: len(missing)].tolist() and len(missing) > 10
    assert (found["for_newcomer"] % 4 == 1).all()


@pytest.mark.filterwarnings("ignore:Dataloader CPU affinity")
def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    dgl.seed(0)
    found = follow("python.md")
    assert found["topic"] == "ml" and found["vector"].any()
    assert [neighbor.id % 2 for neighbor in found["similar"]] == [1, 1, 1]
    predicted = found["head"](found["embeddings"]["paper"]).argmax(dim=1)
    assert (predicted == found["paper"] % 2).float().mean() > 0.8  # chance is a half
    assert len(found["curve"]) == 5 and found["logits"].shape == (60, 2)


@pytest.mark.filterwarnings("ignore:Dataloader CPU affinity")
@pytest.mark.parametrize("page", ["tutorial.md", "python.md"])
def test_the_released_pages_still_run(page, tmp_path, monkeypatch):
    shown = subprocess.run(["git", "show", f"00ae2eb:docs/{page}"], cwd=DOCS, capture_output=True)
    if shown.returncode:
        pytest.skip("this checkout has no history")
    monkeypatch.chdir(tmp_path)
    assert follow(page, shown.stdout.decode())["run"].metrics["valid"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Dataloader CPU affinity")
def test_the_own_loop_comes_near_train_on_acm(shared_data, tmp_path):
    acm = shared_data / "acm"
    settings = f"data.root={acm}", f"output={tmp_path}", "export.report=false"
    run = dgl_gahne.train(DOCS.parent / "configs" / "acm.yaml", *settings)
    accuracy = own_loop_accuracy(acm, run.predictions()["split"].to_numpy(), seed=0)
    assert accuracy > run.metrics["test"]["accuracy"] - 0.03


def own_loop_accuracy(acm, split, seed):
    edges = {
        ("paper", name, name): tuple(np.loadtxt(acm / file, int).T)
        for name, file in {"author": "pa.txt", "subject": "ps.txt"}.items()
    }
    graph, labels = dgl.heterograph(edges), torch.tensor(np.load(acm / "labels.npy")).long()
    features = torch.tensor(scipy.sparse.load_npz(acm / "p_feat.npz").toarray()).float()
    graph.nodes["paper"].data.update({"x": features, "label": labels})
    torch.manual_seed(seed)
    dgl.seed(seed)
    found = {
        "graph": graph,
        "training": np.flatnonzero(split == "train"),
        "torch": torch,
        "dgl": dgl,
    }
    exec(next(code for code in blocks_of("python.md") if "GAHNE(" in code), found)
    right = found["head"](found["embeddings"]["paper"]).argmax(dim=1) == labels
    return right[split == "test"].float().mean().item()


@pytest.mark.slow
def test_a_task_and_a_model_from_outside_the_package(tmp_path):
    for name, code in zip(["degree", "sgc", "my_gahne"], blocks_of("architecture.md"), strict=True):
        (tmp_path / f"{name}.py").write_text(code)
    config, script = write_project(tmp_path / "data", train=200), tmp_path / "my_gahne.py"
    papers = pd.read_csv(config.with_name("papers.csv"))
    cites = pd.read_csv(config.with_name("cites.csv")).stack().value_counts()
    degrees = 3 + cites.reindex(papers["id"], fill_value=0).to_numpy()
    papers.assign(x=degrees).to_csv(config.with_name("papers.csv"), index=False)
    both = "task=degree", "model.name=sgc", "model.dropout=0", "export.report=true"

    def train(name, *settings):
        return script, "train", *train_arguments(config, tmp_path / name, *settings)

    assert "valid mae" in finish(fork(sys.executable, *train("one", *both)))
    assert "Validation MAE" in (tmp_path / "one/report.html").read_text()
    finish(fork(*torchrun_command(2, *train("two", *both))))
    finish(fork(sys.executable, script, "embed", tmp_path / "two", "--out", tmp_path / "out"))
    assert_same_vectors(tmp_path / "one/embeddings", tmp_path / "out", 1e-3)
    assert len(pd.read_parquet(tmp_path / "out/degrees.parquet")) == len(papers)

    # Each also learns beside a built-in partner.
    longer = "model={layers: 1, dropout: 0}", "train.epochs=100", "train.lr=0.05"
    finish(fork(sys.executable, *train("task", *longer, "task=degree", "model.name=rgcn")))
    spread = np.abs(np.log1p(degrees) - np.log1p(np.median(degrees))).mean()
    assert metrics(tmp_path / "task")["test"]["mae"] < 0.7 * spread
    finish(fork(sys.executable, *train("model", *longer, "model.name=sgc")))
    assert metrics(tmp_path / "model")["valid"]["accuracy"] > 0.8
