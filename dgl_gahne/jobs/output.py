"""Settles which folder a job trains in, and which ranks write there."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dgl_gahne.config.schema import Config
from dgl_gahne.config.upgrades import ADDED, nest
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.jobs.assembly import GraphLoader
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.ranks import World
from dgl_gahne.storage.run_folder import Identity, RunFolder
from dgl_gahne.training.defaults import fill_in, resolve


@dataclass
class Job:
    """A job's settings and ranks, and its run's folder."""

    config: Config  # resolved
    identity: Identity
    world: World
    run: RunFolder
    host_writes: bool = False  # once it holds the folder's lock; of hosts that share one, one does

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


def _choose_folder(config: Config, name: str, wanted: Identity, world: World) -> RunFolder:
    """More epochs continue a run. Fewer than it has done are another run."""
    run = RunFolder(config.output) if config.output else RunFolder.by_default(name, wanted)
    done, epochs = max(world.gather(run.epochs_done())), config.train.epochs
    if done <= epochs:
        return run
    if config.output is None:
        return RunFolder(run.path.with_name(f"{run.path.name}-{epochs}-epochs"))
    raise GahneError(
        f"{run.path} holds a run of {done} epochs, and train.epochs is {epochs}. Raise it, or "
        "choose another `output`."
    )


def as_begun(
    given: Config, name: str, load_graph: GraphLoader, world: World
) -> tuple[Config, PreparedGraph]:
    """The config and its graph, with the rules of version 1 if it began a run under those.

    That version did not record which settings were given, so its runs are told by resolving the
    config as it did.
    """
    if given.output is None:
        stored = list(RunFolder.of_config(name).values())
    else:
        stored = [run.identity()] if (run := RunFolder(given.output)).record.exists() else []
    stored = [each for each in stored if ADDED.items() <= each.settings.items()]
    if any(world.gather(bool(stored))):
        with suppress(GahneError):  # settings that version 1 would have refused
            earlier = fill_in(given, ADDED | {"model.name": "gahne"})
            graph = load_graph(earlier.data)
            wanted = Identity.of(earlier, resolve(earlier, graph), graph.fingerprint)
            found = any(not each.conflicts(wanted) for each in stored)
            if any(world.gather(found)) or given.output is not None:
                return earlier, graph
    return given, load_graph(given.data)


def find_run(given: Config, config: Config, name: str, fingerprint: str, world: World) -> Job:
    """The folder that is empty or has this very run, which keeps the settings it began with."""
    wanted = Identity.of(given, config, fingerprint)
    shared = {"train.epochs": config.train.epochs, "export": config.export.model_dump()}
    require_agreement(world, wanted.settings | shared)
    run = _choose_folder(config, name, wanted, world)
    found = world.gather(run.require_same_run(wanted))
    identity = next((each for each in found if each.settings != wanted.settings), found[0])
    if kept := {k: v for k, v in identity.settings.items() if v != wanted.settings[k]}:
        listed = ", ".join(f"{key}={value}" for key, value in kept.items())
        say(f"This run began with other defaults, and keeps them: {listed}")
    return Job(config.with_values(**nest(kept)), identity, world, run)
