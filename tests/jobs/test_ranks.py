"""Real torchrun processes."""

import re
import shutil
import subprocess
import time

import psutil
import pytest
import torch
from safetensors.torch import load_file

from dgl_gahne.cli import main
from dgl_gahne.storage.run_folder import RunFolder
from tests.support.jobs import (
    EMBED,
    TORCHRUN,
    TRAIN,
    assert_identical_runs,
    assert_same_vectors,
    finish,
    fork,
    free_port,
    last_state,
    metrics,
    run_ranks,
    start,
    torchrun_command,
    train_arguments,
    train_here,
    wait_for,
    worker_arguments,
    write_project,
)

pytestmark = pytest.mark.slow
EXACT = ["model.dropout=0", "sampling.fanout=all", "train.patience=null"]
SETTINGS = {
    "gated-mean": [*EXACT, "model.inputs=mean", "sampling.batch_size=13"],
    "attention-learned": [
        *EXACT,
        "model.inputs=learned",
        "model.label_share=0",
        "model.aggregator=attention",
        "sampling.batch_size=13",
    ],
    "attention-full": [*EXACT, "model.aggregator=attention"],
    "pooling-deep": [*EXACT, "model.aggregator=pooling", "model.layers=3", "model.order=2"],
    "link": [*EXACT, "task=link", "link.negatives=8"],
    "bilinear": [
        "task=link",
        "link={negatives: 8, relations: [writes, cites]}",
        "train.patience=null",
    ],
    "joint": [*EXACT, "task=joint", "model.aggregator=attention", "sampling.batch_size=99"],
}
NOISY = ["sampling.batch_size=8", "sampling.fanout=2", "train.epochs=4"]  # 5 steps an epoch


def training(config, output, *overrides):
    return ["train", *train_arguments(config, output, *overrides)]


def seeds_of(folder, job, ranks):
    files = [folder / f"seeds-{job}-{rank}.txt" for rank in range(ranks)]
    return sorted(int(node) for file in files for node in file.read_text().split())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def two_ranks(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-ranks")
    nine = write_project(folder / "nine", train=9)
    jobs = [
        training(nine, folder / "nine-run", "sampling.batch_size=4", "train.epochs=1"),
        *(training(project, folder / name, *SETTINGS[name]) for name in SETTINGS),
        training(project, folder / "noisy", *NOISY),
        training(project, folder / "noisy-again", *NOISY),
        training(project, folder / "noisy-learned", *NOISY, "model.inputs=learned"),
    ]
    assert "Warning" not in run_ranks(2, jobs, "spy", folder)
    return folder


@pytest.fixture(scope="module")
def three_ranks(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("three-ranks")
    one = write_project(folder / "one", train=1)
    jobs = [
        training(one, folder / "one-run", "sampling.batch_size=4", "train.epochs=2"),
        training(project, folder / "gated-mean", *SETTINGS["gated-mean"], "export.batch_size=7"),
        training(project, folder / "unbroken", *NOISY),
        training(project, folder / "continued", *NOISY, "train.epochs=2"),
        training(project, folder / "continued", *NOISY),
        ["embed", folder / "gated-mean", "--out", folder / "export", "export.batch_size=5"],
    ]
    run_ranks(3, jobs, "spy", folder)
    return folder


@pytest.mark.parametrize("name", SETTINGS)
def test_two_ranks_end_with_the_weights_of_one(project, two_ranks, tmp_path, name):
    alone = train_here(project, tmp_path / "run", *SETTINGS[name])
    from_zero = "projections.0" if name == "bilinear" else "whole_weights.0"
    assert last_state(alone)[f"model/network.{from_zero}"].abs().max() > 0.01
    states = [last_state(run) for run in (two_ranks / name, alone)]
    if name == "bilinear":
        # Weights that shift all of a list's scores alike follow rounding, and change no rank.
        states = [{key: t for key, t in state.items() if "head." not in key} for state in states]
    torch.testing.assert_close(*states, atol=2e-4, rtol=0)
    assert_same_vectors(two_ranks / name / "embeddings", alone / "embeddings", 1e-3)


def test_nine_nodes_in_batches_of_four_are_each_seen_once(two_ranks):
    assert seeds_of(two_ranks, 0, ranks=2) == list(range(9))


def test_one_training_node_on_three_ranks_is_seen_once_an_epoch(three_ranks):
    assert seeds_of(three_ranks, 0, ranks=3) == [0, 0]


def test_eleven_validation_nodes_on_three_ranks_score_as_on_one(project, three_ranks, tmp_path):
    alone = metrics(train_here(project, tmp_path / "run", *SETTINGS["gated-mean"]))
    shared = metrics(three_ranks / "gated-mean")
    assert 11 * shared["valid"]["accuracy"] == pytest.approx(round(11 * alone["valid"]["accuracy"]))
    for ours, theirs in zip(shared["history"], alone["history"], strict=True):
        assert ours["valid"] == pytest.approx(theirs["valid"], abs=1e-4)


def test_replicas_stay_equal_when_one_batch_lacks_a_learned_type(two_ranks):
    job = len(SETTINGS) + 3
    first, second = (load_file(two_ranks / f"weights-{job}-{r}.safetensors") for r in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first["learned_table"][-1].abs().sum() > 0  # the one tag, which one paper has


def test_one_seed_gives_one_result(two_ranks):
    assert_identical_runs(two_ranks / "noisy", two_ranks / "noisy-again")


def test_three_ranks_continue_bit_for_bit(three_ranks):
    assert_identical_runs(three_ranks / "unbroken", three_ranks / "continued")


def test_exports_agree_for_any_batch_size_and_rank_count(two_ranks, three_ranks, tmp_path):
    assert_same_vectors(three_ranks / "gated-mean" / "embeddings", three_ranks / "export")
    run = two_ranks / "attention-learned"
    assert main(["embed", str(run), "--out", str(tmp_path / "1"), "export.batch_size=1"]) == 0
    finish(fork(*torchrun_command(3, EMBED, run, "--out", tmp_path / "3", "export.batch_size=5")))
    assert_same_vectors(run / "embeddings", tmp_path / "1")
    assert_same_vectors(run / "embeddings", tmp_path / "3")


def test_a_run_continues_with_another_rank_count(project, two_ranks, tmp_path, capsys):
    settings = [*SETTINGS["attention-learned"], "train.epochs=5"]
    shutil.copytree(two_ranks / "attention-learned", tmp_path / "moved")
    moved = train_here(project, tmp_path / "moved", *settings)
    assert "Resuming after 3 epoch(s)" in capsys.readouterr().out
    alone = train_here(project, tmp_path / "alone", *settings)
    torch.testing.assert_close(last_state(moved), last_state(alone), atol=5e-4, rtol=0)


def test_more_ranks_than_gpus_is_said_once_before_any_collective(project, tmp_path):
    job = training(project, tmp_path / "run", "train.device=auto")
    output = run_ranks(2, [job], "one-gpu", succeeds=False, by=fork)
    assert output.count("runs 2 rank(s) and torch sees 1 GPU(s)") == 1
    assert "reached the rendezvous" not in output


@pytest.mark.parametrize(
    ("fault", "cause", "resumes_from"),
    [
        ("raise", "ZeroDivisionError: the planted fault", "2 epoch(s)"),
        ("kill", r"traceback : Signal 9 \(SIGKILL\)", "2 epoch(s)"),
        ("terminate", "with a checkpoint saved", "2 epoch(s) and 4 step(s)"),
    ],
)
def test_one_rank_fails_all_end_and_the_run_resumes(
    project, two_ranks, tmp_path, fault, cause, resumes_from
):
    # The timer saves after every step, however slow this disk's saves are.
    timer = f"train.checkpoint_seconds={300 if fault == 'terminate' else 0}"
    job = training(project, tmp_path / "run", *NOISY, timer)
    output = run_ranks(2, [job], fault, tmp_path, succeeds=False, by=fork)
    assert time.time() - float((tmp_path / "struck").read_text()) < 20  # not the 600 s time-out
    assert len(re.findall(cause, output)) == 1
    assert f"Resuming after {resumes_from}" in run_ranks(2, [job], by=fork)
    assert_identical_runs(two_ranks / "noisy", tmp_path / "run")


def test_ranks_wait_for_a_preparation_longer_than_the_time_out(tmp_path):
    job = training(write_project(tmp_path / "data"), tmp_path / "run", "train.timeout_seconds=4")
    run_ranks(2, [job], "slow-first-rank", tmp_path, by=fork)
    assert len(metrics(tmp_path / "run")["epoch_seconds"]) == 3


def test_ranks_wait_for_an_export_whose_sync_outlasts_the_time_out(project, tmp_path):
    settings = [
        "task=link",
        "train.epochs=1",
        "train.timeout_seconds=2",
    ]  # ranks score links together
    run_ranks(2, [training(project, tmp_path / "run", *settings)], "slow-export-sync", by=fork)
    assert metrics(tmp_path / "run")["test"]["mrr"] > 0


def test_64_megabytes_of_shared_memory_are_enough(tmp_path):
    mount = "mount -t tmpfs -o size=64m tmpfs /dev/shm"
    isolated = ["unshare", "--mount", "--map-root-user", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("no mount namespace to put a small /dev/shm in")
    config = tmp_path / "config.yaml"  # its first hop alone takes over 100 MB
    config.write_text("data: {source: synthetic, scale: 0.02}\nexport: {report: false}")
    arguments = train_arguments(config, tmp_path / "run", "train.epochs=1", "train.device=cpu")
    finish(start(*isolated, *torchrun_command(2, TRAIN, *arguments)))
    assert metrics(tmp_path / "run")["valid"]["accuracy"] > 0.1


def test_a_second_job_is_refused_and_a_killed_launcher_frees_the_run(project, tmp_path, capsys):
    run, endless = tmp_path / "run", ["train.epochs=1000000", "train.patience=null"]
    first = start(*torchrun_command(1, TRAIN, *train_arguments(project, run, *endless)))
    try:
        wait_for(lambda: any(run.glob("checkpoints/epoch*")), first)
        workers = psutil.Process(first.pid).children()
        assert main(training(project, run, *endless)) == 1
        assert "Another job is writing" in capsys.readouterr().err
    finally:
        first.kill()
        first.communicate(timeout=30)  # returns once the workers have closed the pipe too
    assert workers
    train_here(project, run, *endless, f"train.epochs={RunFolder(run).epochs_done() + 1}")


@pytest.mark.parametrize("shared_output", [False, True])
def test_two_agents_train_as_one_job_and_restart_after_a_kill(two_ranks, tmp_path, shared_output):
    rendezvous = ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{free_port()}", "--rdzv-id=x"]
    options = ["--nnodes=2", "--max-restarts=2", "--local-addr=127.0.0.1", *rendezvous]
    agents, runs = [], []
    for host in (tmp_path / "a", tmp_path / "b"):
        runs.append((tmp_path if shared_output else host) / "run")
        job = training(write_project(host / "data"), runs[-1], *NOISY, "export.batch_size=16")
        arguments = worker_arguments([job], "none" if shared_output else "kill", tmp_path)
        agents.append(fork(*TORCHRUN, *options, *arguments, GAHNE_CACHE=str(host / "cache")))
    try:
        output = "".join([finish(agent) for agent in agents])
    finally:
        for agent in agents:
            agent.kill()
    assert shared_output or "Resuming after" in output
    for run in runs:
        torch.testing.assert_close(last_state(run), last_state(two_ranks / "noisy"), rtol=0, atol=0)
        assert_same_vectors(run / "embeddings", two_ranks / "noisy" / "embeddings")
