"""Stopping, failing and resuming, in one process."""

import errno
import os
import resource
import signal
import sys

import pytest
import torch

from dgl_gahne.cli import main
from dgl_gahne.inference import formats
from dgl_gahne.runtime import memory
from dgl_gahne.storage import tensor_file
from dgl_gahne.training import loop
from dgl_gahne.training.trainer import Step, Trainer
from tests.support.jobs import (
    assert_identical_runs,
    finish,
    fork,
    last_state,
    torchrun_command,
    train_arguments,
    train_here,
    wait_for,
    worker_arguments,
    write_project,
)

pytestmark = pytest.mark.slow
# 5 steps an epoch, with dropout, sampling and learned rows.
NOISY = [
    "model.inputs=learned",
    "sampling.batch_size=8",
    "sampling.fanout=2",
    "train.epochs=4",
    "model.aggregator=attention",
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def unbroken(project, tmp_path_factory):
    return train_here(project, tmp_path_factory.mktemp("unbroken"), *NOISY)


def struck(project, run, step, action, *overrides):
    """The exit status of a run in which `action` happens before a step."""
    original, count = Step.__call__, iter(range(10**6))

    def patched(self, batch):
        if next(count) == step:
            action(self)
        return original(self, batch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Step, "__call__", patched)
        return main(["train", *train_arguments(project, run, *NOISY, *overrides)])


def test_two_epochs_and_two_more_equal_four(project, unbroken, tmp_path):
    train_here(project, tmp_path, *NOISY, "train.epochs=2")
    assert_identical_runs(train_here(project, tmp_path, *NOISY), unbroken)
    assert last_state(unbroken)["adam/learned_table/square"].sum() > 0
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2


@pytest.mark.parametrize("step", [0, 7, 9])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_within_the_epoch(project, unbroken, tmp_path, capsys, number, step):
    assert struck(project, tmp_path, step, lambda _: os.kill(os.getpid(), number)) == 143
    assert "with a checkpoint saved" in capsys.readouterr().err
    assert_identical_runs(train_here(project, tmp_path, *NOISY), unbroken)
    assert f"Resuming after {(step + 1) // 5} epoch(s)" in capsys.readouterr().out


def test_torchrun_kills_a_long_validation_and_the_epoch_is_kept(
    project, unbroken, tmp_path, capsys
):
    job = ["train", *train_arguments(project, tmp_path / "run", *NOISY)]
    command = torchrun_command(1, *worker_arguments([job], "endless-validation", tmp_path))
    launcher = fork(*command, TORCH_ELASTIC_SHUTDOWN_TIMEOUT="0")
    wait_for((tmp_path / "hanging").exists, launcher)
    launcher.terminate()
    finish(launcher, succeeds=False)
    assert launcher.returncode == 1
    assert_identical_runs(train_here(project, tmp_path / "run", *NOISY), unbroken)
    assert "Resuming after 0 epoch(s) and 5 step(s)" in capsys.readouterr().out


@pytest.mark.parametrize(("is_long", "signalled"), [(True, False), (False, True), (True, True)])
def test_an_epoch_is_saved_before_a_validation_that_a_kill_may_end(
    project, unbroken, tmp_path, capsys, is_long, signalled
):
    with pytest.MonkeyPatch.context() as patch:

        def in_the_last_step_of_epoch_three(_):
            patch.setattr(Trainer, "_rank", lambda *_: 1 / 0)  # in place of the kill
            if signalled:
                os.kill(os.getpid(), signal.SIGTERM)

        patch.setattr(loop, "_LONG_VALIDATION_SECONDS", 0 if is_long else 1e9)
        status = struck(project, tmp_path, 14, in_the_last_step_of_epoch_three)
    assert status == (143 if is_long and signalled else 1)
    assert_identical_runs(train_here(project, tmp_path, *NOISY), unbroken)
    assert "Resuming after 2 epoch(s) and 5 step(s)" in capsys.readouterr().out


def test_the_timer_saves_within_the_epoch(project, unbroken, tmp_path, capsys):
    assert struck(project, tmp_path, 8, lambda _: 1 / 0, "train.checkpoint_seconds=0") == 1
    assert_identical_runs(train_here(project, tmp_path, *NOISY), unbroken)
    assert "Resuming after 1 epoch(s) and 3 step(s)" in capsys.readouterr().out


def flip_a_bit(content):
    return content[:-20] + bytes([content[-20] ^ 1]) + content[-19:]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda b: b[: len(b) // 2], lambda b: b""])
@pytest.mark.parametrize("damaged", [1, 2])
def test_a_damaged_checkpoint_falls_back(project, unbroken, tmp_path, capsys, damage, damaged):
    train_here(project, tmp_path, *NOISY, "train.epochs=3")
    for path in sorted((tmp_path / "checkpoints").iterdir())[-damaged:]:
        path.write_bytes(damage(path.read_bytes()))
    assert_identical_runs(train_here(project, tmp_path, *NOISY), unbroken)
    output = capsys.readouterr().out
    assert "Falling back to the one before it" in output
    assert ("Resuming after" in output) == (damaged == 1)


def test_a_checkpoint_of_a_later_format_is_refused_and_kept(project, tmp_path, capsys):
    train_here(project, tmp_path, *NOISY, "train.epochs=1")
    later = tmp_path / "checkpoints" / "epoch-000002-step-000000000.safetensors"
    tensor_file.write(later, 99, {"new": torch.ones(1)}, {})
    assert main(["train", *train_arguments(project, tmp_path, *NOISY)]) == 1
    assert "format version 99" in capsys.readouterr().err
    assert later.exists()


def ruin_a_weight(step):
    next(step._replica.parameters()).data.fill_(float("nan"))


def exhaust_memory(step):
    torch.empty(1 << 60, dtype=torch.uint8)


def fill_the_disk(step):
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))


@pytest.mark.parametrize(
    ("fault", "cause", "advice"),
    [
        (ruin_a_weight, "The loss is not finite", "Lower train.lr"),
        (exhaust_memory, "Out of memory", "Lower sampling.batch_size"),
        (fill_the_disk, "The disk is full", "Free some space"),
    ],
)
def test_a_failure_names_its_cause_and_loses_nothing(
    project, unbroken, tmp_path, capsys, fault, cause, advice
):
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        status = struck(project, tmp_path, 12, fault, "train.checkpoint_seconds=0")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    message = capsys.readouterr().err
    assert status == 1 and cause in message and advice in message and "Traceback" not in message
    assert_identical_runs(train_here(project, tmp_path, *NOISY), unbroken)
    assert "Resuming after 2 epoch(s) and 2 step(s)" in capsys.readouterr().out


def test_a_job_that_outgrows_memory_says_so_before_it_is_killed(project, unbroken, tmp_path):
    job = ["train", *train_arguments(project, tmp_path / "run", *NOISY)]
    worker = fork(sys.executable, *worker_arguments([job], "outgrow-memory", tmp_path))
    assert "error: Out of memory (the job holds" in finish(worker, succeeds=False)
    assert_identical_runs(train_here(project, tmp_path / "run", *NOISY), unbroken)


def test_weights_that_cannot_fit_are_refused_before_they_are_made(
    project, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(memory, "limit", lambda: 10 << 30)
    huge = "model.hidden=4096", "model.layers=16"
    assert main(["train", *train_arguments(project, tmp_path / "run", *huge)]) == 1
    assert "the weights and their optimizer state need" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_failed_export_leaves_the_earlier_one_whole(project, tmp_path, monkeypatch):
    train_here(project, tmp_path, *NOISY, "train.epochs=1")
    before = {path.name: path.read_bytes() for path in (tmp_path / "embeddings").iterdir()}

    def write_half(source, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setitem(formats.FORMATS["parquet"], ".parquet", write_half)
    assert main(["train", *train_arguments(project, tmp_path, *NOISY)]) == 1
    assert {path.name: path.read_bytes() for path in (tmp_path / "embeddings").iterdir()} == before
    assert not (tmp_path / "metrics.json").exists()  # so the run does not count as finished
    assert not list(tmp_path.glob(".*partial"))
