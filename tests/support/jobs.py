"""Small table files, and real processes that run on them."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml
from safetensors.torch import load_file

from dgl_gahne.cli import main
from tests.support.forked import Forked

ROOT = Path(__file__).resolve().parents[2]
TRAIN, EMBED = ROOT / "launch" / "train.py", ROOT / "launch" / "embed.py"
WORKER = Path(__file__).with_name("worker.py")


def write_project(folder, train=40, valid=11, test=9, **sections):
    """Papers in three classes, which their features and authors hint at. Only paper 0 has a tag."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, papers = np.random.default_rng(0), train + valid + test
    topic, ids = np.arange(papers) % 3, np.array([f"p{i}" for i in range(papers)])
    features = np.eye(3)[topic] + rng.normal(size=(papers, 3))
    table = pd.DataFrame(features, columns=["x", "y", "z"]).assign(
        id=ids,
        topic=np.array(["db", "ml", "os"])[topic],
        split=["train"] * train + ["valid"] * valid + ["test"] * test,
    )
    table.to_csv(folder / "papers.csv", index=False)
    written = np.repeat(np.arange(papers), 3)
    authors = [f"a{3 * rng.integers(5) + topic[paper]}" for paper in written]
    edges = {
        "writes": ("author", "paper", authors, ids[written]),
        "cites": ("paper", "paper", rng.choice(ids, 2 * papers), rng.choice(ids, 2 * papers)),
        "tagged": ("paper", "tag", ["p0"], ["rare"]),
    }
    for name, (_, _, src, dst) in edges.items():
        pd.DataFrame({"src": src, "dst": dst}).to_csv(folder / f"{name}.csv", index=False)
    data = {
        "nodes": {"paper": {"file": "papers.csv", "id": "id", "features": ["x", "y", "z"]}},
        "edges": [
            {
                "name": name,
                "file": f"{name}.csv",
                "src": {"type": src, "column": "src"},
                "dst": {"type": dst, "column": "dst"},
            }
            for name, (src, dst, _, _) in edges.items()
        ],
        "labels": {"file": "papers.csv", "type": "paper", "id": "id", "column": "topic"},
        "split": {"column": "split"},
    }
    defaults = {
        "model": {"hidden": 8},
        "train": {"epochs": 3, "threads": 1, "device": "cpu"},
        "export": {"report": False},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump({"data": data} | defaults | sections))
    return folder / "config.yaml"


def train_arguments(config, output, *overrides):
    return ["--config", str(config), f"output={output}", *overrides]


def train_here(config, output, *overrides):
    assert main(["train", *train_arguments(config, output, *overrides)]) == 0
    return output


def free_port():
    """Below those that the system hands out, which any socket may get before torchrun binds."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := 20_000 + secrets.randbelow(10_000)))
            return port


def start(*command, **environment):
    return subprocess.Popen(
        list(map(str, command)),
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def fork(*command, **environment):
    """As `start`, without the seconds of imports. forked.py says where it will not do."""
    return Forked(command, os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | environment)


TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


def torchrun_command(ranks, *arguments):
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [*TORCHRUN, f"--nproc-per-node={ranks}", *address, *arguments]


def finish(process, succeeds=True):
    try:
        output = process.communicate(timeout=180)[0]
    finally:
        process.kill()
    assert (process.returncode == 0) == succeeds, output
    return output


def worker_arguments(jobs, patch="none", folder=""):
    """For worker.py, which runs several `gahne` commands in one launch, with a spy or a fault."""
    return [WORKER, patch, folder, json.dumps(jobs, default=str)]


def run_ranks(ranks, jobs, patch="none", folder="", succeeds=True, by=start):
    return finish(by(*torchrun_command(ranks, *worker_arguments(jobs, patch, folder))), succeeds)


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.02)


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def vectors(folder):
    """For each exported type, a frame indexed by id."""
    manifest = json.loads((folder / "manifest.json").read_text())
    frames = {name: pd.read_parquet(folder / files[0]) for name, files in manifest["files"].items()}
    return {
        name: pd.DataFrame(frame["embedding"].tolist(), index=frame["id"])
        for name, frame in frames.items()
    }


def assert_same_vectors(first, second, tolerance=1e-5):
    first, second = vectors(first), vectors(second)
    assert first.keys() == second.keys()
    for name, frame in first.items():
        pd.testing.assert_frame_equal(frame, second[name], atol=tolerance, rtol=0)


def last_state(run):
    """The newest checkpoint: weights, best weights and optimizer state."""
    return load_file(max((run / "checkpoints").glob("*.safetensors")))


def assert_identical_runs(first, second):
    torch.testing.assert_close(last_state(first), last_state(second), rtol=0, atol=0)
    for path in [first / "model.safetensors", *first.rglob("*.parquet")]:
        assert path.read_bytes() == (second / path.relative_to(first)).read_bytes(), path
    for key in ("valid", "test", "best_epoch"):
        assert metrics(first)[key] == metrics(second)[key]
