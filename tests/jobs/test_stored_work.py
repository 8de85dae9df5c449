"""What users keep in and beside a run survives, and a run outlives the release that began it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import dgl_gahne
from dgl_gahne.cli import main
from dgl_gahne.config import upgrades
from dgl_gahne.storage import ownership
from tests.support.jobs import finish, metrics, start, train_here, write_project

STORED = Path(__file__).parents[1] / "stored" / "format-1"


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "released"))
    return Path.cwd()


@pytest.mark.parametrize("names_the_original", [False, True])
def test_a_copy_trains_on_and_the_original_stays(tmp_path, names_the_original):
    original = train_here(write_project(tmp_path), tmp_path / "run")
    copy, before = shutil.copytree(original, tmp_path / "copy"), content(original)
    if names_the_original:  # as version 1 did
        settings = yaml.safe_load((copy / "config.yaml").read_text())
        (copy / "config.yaml").write_text(yaml.safe_dump(settings | {"output": str(original)}))
    assert main(["train", "--config", str(copy / "config.yaml"), "train.epochs=5"]) == 0
    assert content(original) == before and len(metrics(copy)["history"]) == 5
    assert dgl_gahne.load_run(copy).config.output == copy


@pytest.mark.parametrize("like_ours", [False, True])
@pytest.mark.parametrize("listed", [False, True])
def test_a_users_predictions_in_a_link_export_are_kept(released, capsys, listed, like_ours):
    assert main(["embed", "links", "--out", "out"]) == 0
    manifest = json.loads(Path("out/manifest.json").read_text())
    if not listed:  # as commit 00ae2eb wrote it
        del manifest["other_files"]
    Path("out/manifest.json").write_text(json.dumps(manifest))
    mine = pd.read_parquet("joint/predictions.parquet") if like_ours else pd.DataFrame({"a": [1]})
    mine.to_parquet("out/predictions.parquet")
    before = content(released / "out")
    assert main(["embed", "links", "--out", "out"]) == 1
    assert "predictions.parquet" in capsys.readouterr().err and content(released / "out") == before


def test_an_output_that_is_typed_into_a_runs_config_is_used(tmp_path):
    run = train_here(write_project(tmp_path), tmp_path / "run")
    with (run / "config.yaml").open("a") as file:
        file.write(f"output: {tmp_path / 'other'}\n")
    assert main(["train", "--config", str(run / "config.yaml"), "train.epochs=4"]) == 0
    assert [len(metrics(each)["history"]) for each in (run, tmp_path / "other")] == [3, 4]


def test_changed_predictions_in_an_export_are_kept(released):
    assert main(["embed", "gcn", "--out", "out"]) == 0
    pd.read_parquet("out/predictions.parquet").head().to_parquet("out/predictions.parquet")
    assert main(["embed", "gcn", "--out", "out"]) == 1
    assert len(pd.read_parquet("out/predictions.parquet")) == 5


def test_a_released_export_is_replaced(released):
    assert main(["embed", "joint", "--out", "export", "export.formats=[npy]"]) == 0
    assert Path("export/paper.npy").exists() and not Path("export/paper.parquet").exists()


def test_training_on_removes_its_own_outdated_results_and_no_other_file(released):
    (run,) = Path("runs/papers").iterdir()
    mine = [run / "evaluation-x.json", run / "evaluation-valid.json", run / "checkpoints/.keep"]
    mine += [run / "checkpoints/epoch-0-best.safetensors"]
    for path in mine:
        path.write_text("mine")
    train_here(run / "config.yaml", run, "train.epochs=6", "export.report=false")
    assert [path.read_text() for path in mine] == ["mine"] * 4
    assert not (run / "evaluation.json").exists() and not (run / "report.html").exists()


@pytest.mark.parametrize("name", ["report.html", "predictions.parquet", "evaluation.json"])
def test_a_result_that_the_user_has_changed_is_not_replaced(tmp_path, capsys, name):
    run = train_here(write_project(tmp_path, test=30), tmp_path / "run", "export.report=true")
    (run / name).write_text("mine")
    again = ["train", "--config", str(run / "config.yaml"), "train.epochs=4"]
    assert main(["evaluate", str(run)] if name == "evaluation.json" else again) == 1
    assert f"{name} was not written by dgl-gahne" in capsys.readouterr().err
    assert (run / name).read_text() == "mine" and len(metrics(run)["history"]) == 3


def test_a_kill_before_the_rename_disowns_nothing(tmp_path, monkeypatch):
    ownership.write_text(path := tmp_path / "result", "old")
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda a, b: 1 / 0 if b == path else replace(a, b))
        ownership.write_text(path, "new")
    assert path.read_text() == "old" and ownership.is_ours(path)


def test_a_sweep_replaces_only_its_own_results(tmp_path, capsys):
    settings = {"datasets": {"papers": str(write_project(tmp_path))}, "seeds": 1}
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(settings))
    command, folder = (
        ["sweep", str(tmp_path / "s.yaml"), f"output={tmp_path}"],
        tmp_path / "results/s",
    )
    folder.mkdir(parents=True)
    (folder / "curve-7.png").write_text("mine")
    (folder / "results.md").write_text("mine")
    assert main(command) == 1 and "results.md was not written" in capsys.readouterr().err
    assert (folder / "results.md").read_text() == "mine" and not (tmp_path / "runs").exists()
    (folder / "results.md").unlink()
    assert main(command) == 0
    for record in folder.glob(".*"):  # as commit 00ae2eb left it
        record.unlink()
    (folder / "results.md").write_text(edited := (folder / "results.md").read_text() + "Notes")
    assert main(command) == 0 and (folder / "curve-7.png").read_text() == "mine"
    assert (folder / "results.md.bak").read_text() == edited
    with (folder / "results.md").open("a") as file:
        file.write("My notes")
    assert main(command) == 1 and (folder / "results.md").read_text().endswith("My notes")


def test_the_command_that_began_a_released_run_resumes_it(released, capsys):
    arguments = ["train", "--config", "papers.yaml", "data.split={train: 0.25, valid: 0.25}"]
    assert main([*arguments, "train.epochs=3"]) == 0
    assert "Resuming after 2 epoch(s)" in capsys.readouterr().out
    assert len(list(Path("runs/papers").iterdir())) == 1
    assert main([*arguments, "model.layers=1"]) == 0
    assert len(list(Path("runs/papers").iterdir())) == 2


@pytest.mark.parametrize("by_own_config", [False, True])
@pytest.mark.parametrize("change", ["added", "renamed", "default"])
def test_a_run_resumes_after_a_setting_has_changed(
    tmp_path, monkeypatch, capsys, change, by_own_config
):
    """The run is rewritten as if a release with other settings had stored it."""
    monkeypatch.chdir(tmp_path)
    config = write_project(tmp_path / "data")
    assert main(["train", "--config", str(config), "model.order=2"]) == 0
    (run,) = Path("runs/config").iterdir()
    run = run.rename(run.with_name("0" * 16))
    record, settings = (
        json.loads((run / "run.json").read_text()),
        yaml.safe_load((run / "config.yaml").read_text()),
    )
    record["given"].remove("model.order")
    if change != "default":
        del record["identity"]["model.order"], settings["model"]["order"]
    if change == "added":
        monkeypatch.setitem(upgrades.ADDED, "model.order", 2)
    if change == "renamed":
        monkeypatch.setitem(upgrades.RENAMED, "model.hops", "model.order")
        record["identity"]["model.hops"] = settings["model"]["hops"] = 2
    (run / "run.json").write_text(json.dumps(record))
    (run / "config.yaml").write_text(yaml.safe_dump(settings))
    again = run / "config.yaml" if by_own_config else config
    assert main(["train", "--config", str(again), "train.epochs=4"]) == 0
    assert "Resuming after 3 epoch(s)" in capsys.readouterr().out
    assert dgl_gahne.load_run(run).config.model.order == 2
    assert (
        main(["train", "--config", str(config), "model.order=1", "train.epochs=4", f"output={run}"])
        == 1
    )
    assert "model.order (2 -> 1)" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(("override", "succeeds"), [("train.seed=1", True), ("task=link", False)])
def test_a_read_only_cache_is_used_or_named(tmp_path, override, succeeds):
    config, cache = write_project(tmp_path), tmp_path / "cache"
    train_here(config, tmp_path / "first", f"data.cache={cache}")
    read_only = ["unshare", "-rm", "sh", "-c", 'mount -o bind,ro "$0" "$0" && exec "$@"', cache]
    if not shutil.which("unshare") or subprocess.run([*read_only, "true"]).returncode:
        pytest.skip("this user cannot mount a folder read-only")
    command = [sys.executable, "-m", "dgl_gahne", "train", "--config", config, override]
    command += [f"data.cache={cache}", f"output={tmp_path / 'second'}"]
    output = finish(start(*read_only, *command), succeeds)
    assert ("Results are in" if succeeds else "Point data.cache to") in output
    assert "Traceback" not in output and "Preparing" not in output
