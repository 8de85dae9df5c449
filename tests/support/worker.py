"""worker.py PATCH FOLDER JOBS: runs `gahne` commands as one rank, with a spy or a fault set up."""

import gc
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch
import torch.distributed as dist
from safetensors.torch import save_file

from dgl_gahne.cli import main
from dgl_gahne.data import tables
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.jobs import train
from dgl_gahne.runtime import memory, ranks
from dgl_gahne.storage import files
from dgl_gahne.tasks.classification import Classification
from dgl_gahne.training.trainer import Step, Trainer

PATCH, FOLDER, JOBS = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
RANK = int(os.environ.get("RANK", 0))
LAST_RANK = int(os.environ.get("WORLD_SIZE", 1)) - 1 == RANK


def before(owner, name, action):
    original = getattr(owner, name)

    def patched(*arguments, **options):
        action(*arguments)
        return original(*arguments, **options)

    setattr(owner, name, patched)


def at_step(number, action):
    """On the last rank, and only the first time that this test gets there."""
    steps = iter(range(10**9))

    def count(*_):
        if next(steps) == number and LAST_RANK and not (FOLDER / "struck").exists():
            (FOLDER / "struck").write_text(str(time.time()))
            action()

    before(Step, "__call__", count)


def spy():
    """Records each rank's seeds and final weights, and refuses what NCCL would refuse."""

    def seeds_file():
        return FOLDER / f"seeds-{job_number}-{RANK}.txt"

    def record_seeds(task, seeds, *_):
        with seeds_file().open("a") as file:
            print(*seeds, file=file)

    def only_dense(*arguments):
        assert not any(isinstance(a, torch.Tensor) and a.is_sparse for a in arguments)

    def record_weights(model, *_):
        models[job_number] = model

    before(Trainer, "fit", lambda *_: seeds_file().write_text(""))  # without the warm-up
    before(Classification, "targets", record_seeds)
    before(NetworkModel, "embed", record_weights)
    for collective in ("all_reduce", "all_gather", "broadcast"):
        before(dist, collective, only_dense)


def fail():
    raise ZeroDivisionError("the planted fault")


def outgrow_memory():
    memory.limit = lambda: 1 << 20
    time.sleep(60)


def one_gpu():
    torch.cuda.device_count = lambda: 1
    before(ranks, "_connect_to_store", lambda *_: print("reached the rendezvous"))


def slow_first_rank():
    if RANK == 0:
        before(tables, "read", lambda *_: time.sleep(7))
    else:  # a host with its own cache, where no file lock holds it back
        os.environ["GAHNE_CACHE"] = str(FOLDER / "other-cache")


def slow_export_sync():
    before(files, "publish", lambda _, path: time.sleep(3 * (path.name == "embeddings")))


def hang_before(owner, name):
    def hang(*_):
        (FOLDER / "hanging").touch()
        time.sleep(100)

    before(owner, name, hang)


models = {}
{
    "none": lambda: None,
    "spy": spy,
    "one-gpu": one_gpu,
    "slow-first-rank": slow_first_rank,
    "slow-export-sync": slow_export_sync,
    "endless-validation": lambda: hang_before(Trainer, "_validate"),
    "endless-export": lambda: hang_before(train, "write_export"),
    "raise": lambda: at_step(12, fail),
    "outgrow-memory": lambda: at_step(12, outgrow_memory),
    "kill": lambda: at_step(12, lambda: os.kill(os.getpid(), signal.SIGKILL)),
    "terminate": lambda: at_step(12, lambda: os.kill(os.getpid(), signal.SIGTERM)),
}[PATCH]()
for job_number, job in enumerate(JOBS):
    gc.freeze()  # a job ends with a collection, which need not walk the libraries' objects
    if status := main(job):
        sys.exit(status)
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            assert "gloo" not in name.read_text()  # such a thread could abort the exit
    if job_number in models:
        weights = models[job_number].tensors()
        save_file(weights, FOLDER / f"weights-{job_number}-{RANK}.safetensors")
