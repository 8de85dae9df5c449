"""Kills runs at random moments, and checks that each resumed run ends as the unbroken one.

python -m benchmarks.kills FOLDER [KILLS]

A moment is drawn within a phase: preparation, steps, a save or the export. SIGKILL goes to one
worker, to torchrun, or to both.
"""

import contextlib
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from itertools import cycle, product
from pathlib import Path

import psutil
import torch
from safetensors.torch import load_file

from benchmarks.measure import gahne, measure, show, torchrun
from dgl_gahne.storage.files import read_json, remove

CONFIG = """
data: {source: synthetic, scale: 0.002, cache: cache}
sampling: {fanout: 4, batch_size: 64}
train: {epochs: 4, threads: 1, checkpoint_seconds: 0.1}
"""
# A phase has begun once a file matches, and a kill follows within so many seconds.
PHASES = {
    "preparation": ("cache/prepared/*/.scratch.*", 0.1),
    "steps": ("run/config.yaml", 0.5),
    "a save": ("run/checkpoints/.*partial", 0.005),
    "the export": ("run/model.safetensors", 0.2),
}


def kill_during(phase: str, command: list[object], folder: Path, rng: random.Random) -> bool:
    """False if the job ended first."""
    pattern, spread = PHASES[phase]
    before = {path: path.stat().st_mtime_ns for path in folder.glob(pattern)}

    def begun() -> bool:
        with contextlib.suppress(FileNotFoundError):
            return any(path.stat().st_mtime_ns != before.get(path) for path in folder.glob(pattern))
        return False

    job = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    while job.poll() is None and not begun():
        time.sleep(0.002)
    time.sleep(rng.uniform(0, spread))
    with contextlib.suppress(psutil.NoSuchProcess):
        launcher = psutil.Process(job.pid)
        workers = launcher.children()
        for victim in rng.choice([[launcher], [launcher, *workers], *([w] for w in workers)]):
            victim.kill()
    output = job.communicate(timeout=60)[0].decode()
    assert "damaged" not in output, output
    return job.returncode != 0


def assert_whole(run: Path) -> None:
    """Whatever is visible under its final name is complete."""
    for path in run.rglob("[!.]*.safetensors"):
        load_file(path)
    if (run / "embeddings").exists():
        for names in read_json(run / "embeddings" / "manifest.json")["files"].values():
            assert (run / "embeddings" / names[0]).read_bytes().endswith(b"PAR1")


def assert_identical(run: Path, unbroken: Path) -> None:
    for path in [unbroken / "model.safetensors", *unbroken.rglob("*.parquet")]:
        assert path.read_bytes() == (run / path.relative_to(unbroken)).read_bytes(), path
    states = [load_file(max(each.glob("checkpoints/*.safetensors"))) for each in (run, unbroken)]
    torch.testing.assert_close(*states, rtol=0, atol=0)
    results = [read_json(each / "metrics.json") for each in (run, unbroken)]
    assert all(results[0][key] == results[1][key] for key in ("valid", "test", "best_epoch"))


def main() -> None:
    folder, wanted = Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 50
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kills.yaml").write_text(CONFIG)
    launchers: dict[int, Callable[..., list[object]]] = {
        1: lambda *arguments: gahne("train", *arguments),
        2: lambda *arguments: torchrun(2, *arguments),
    }
    rng, kills, done = random.Random(0), Counter[str](), set()
    for inputs, ranks in cycle(product(["structure", "learned", "mean"], launchers)):
        if kills.total() >= wanted:
            break
        command = launchers[ranks]("--config", folder / "kills.yaml", f"model.inputs={inputs}")
        run, unbroken = folder / "run", folder / f"unbroken-{ranks}-{inputs}"
        if unbroken not in done:
            remove(unbroken)
            measure(*command, f"output={unbroken}")
            done.add(unbroken)
        remove(run)
        remove(folder / "cache")
        command.append(f"output={run}")
        for phase in ["preparation", "steps", "a save", "steps", "a save", "the export"]:
            kills[phase] += kill_during(phase, command, folder, rng)
            assert_whole(run)
        measure(*command)
        assert_identical(run, unbroken)
        show(f"{ranks} rank(s), {inputs} inputs: identical", f"{kills.total()} kills so far")
    show("kills by phase", dict(kills))


if __name__ == "__main__":
    main()
