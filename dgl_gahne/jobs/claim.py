"""Settles which folder a job trains in, and which ranks write there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.ranks import World
from dgl_gahne.storage.export_folder import check_replaceable
from dgl_gahne.storage.locks import exclusive
from dgl_gahne.storage.run_folder import RunFolder, identity


@dataclass(frozen=True)
class Job:
    config: Config  # resolved
    world: World
    run: RunFolder
    host_writes: bool  # false on a host that shares the folder with the one that holds its lock

    @property
    def writes(self) -> bool:
        return self.host_writes and self.world.local_rank == 0


def require_agreement(world: World, description: dict[str, Any]) -> None:
    """Hosts read their own files, and must have found the same ones."""
    first, *others = world.gather(description)
    for rank, other in enumerate(others, start=1):
        if differing := [key for key in first if first[key] != other.get(key)]:
            raise GahneError(
                f"Ranks 0 and {rank} differ in: {', '.join(differing)}. Every host needs the same "
                "settings and the same data files."
            )


def _choose_folder(config: Config, name: str, fingerprint: str, world: World) -> RunFolder:
    """More epochs continue a run. Fewer than it has done are another run."""
    run, epochs = RunFolder.of(config, name, fingerprint), config.train.epochs
    done = max(world.gather(run.epochs_done()))
    if done <= epochs:
        return run
    if config.output is None:
        return RunFolder(run.path.with_name(f"{run.path.name}-{epochs}-epochs"))
    raise GahneError(
        f"{run.path} holds a run of {done} epochs, and train.epochs is {epochs}. Raise it, or "
        "choose another `output`."
    )


@contextmanager
def locked_job(config: Config, name: str, fingerprint: str, world: World) -> Iterator[Job]:
    """Holds a folder that is empty or has this very run. The caller then calls `run.claim`."""
    shared = {"train.epochs": config.train.epochs, "export": config.export.model_dump()}
    require_agreement(world, identity(config, fingerprint) | shared)
    run = _choose_folder(config, name, fingerprint, world)
    with exclusive(run.lock, run.path, world) as host_writes:
        job = Job(config, world, run, host_writes)
        if job.writes:
            run.check_same_run(config, fingerprint)
            check_replaceable(run.embeddings)
        say(f"  output   {run.path}")
        yield job
