"""Saves and restores the whole training state. The two newest checkpoints are kept."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dgl_gahne.errors import DamagedFileError
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.ranks import World
from dgl_gahne.storage import files, migrations, tensor_file
from dgl_gahne.storage.run_folder import CHECKPOINT_NAMES

CHECKPOINT_FORMAT = 2
_KEPT = 2


@dataclass
class TrainingState:
    """How far training has come: all of a checkpoint that is not a tensor."""

    epoch: int = 0  # finished epochs
    step: int = 0  # finished steps of the next one; if all, its validation is still to do
    loss_sum: float = 0.0  # of those steps' mean losses
    seconds: float = 0.0  # spent on those steps
    best_epoch: int = 0  # counted from 1; 0 before any validation
    stale_epochs: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)  # a record for each epoch


def has_whole_checkpoint(folder: Path) -> bool:
    for path in sorted(folder.glob(CHECKPOINT_NAMES), reverse=True):
        with suppress(DamagedFileError, FileNotFoundError):  # a running job removes old ones
            tensor_file.read(path, CHECKPOINT_FORMAT)
            return True
    return False


class Checkpoints:
    """`tensors` holds the live tensors, which are the same on every rank."""

    def __init__(
        self, folder: Path, tensors: dict[str, Tensor], world: World, writes: bool
    ) -> None:
        self._folder, self._tensors, self._world, self._writes = folder, tensors, world, writes

    def _oldest_first(self) -> list[Path]:
        return sorted(self._folder.glob(CHECKPOINT_NAMES))

    def save(self, state: TrainingState) -> None:
        if self._writes:
            name = f"epoch-{state.epoch:06}-step-{state.step:09}.safetensors"
            tensor_file.write(self._folder / name, CHECKPOINT_FORMAT, self._tensors, asdict(state))
            # Only now that the new one is safely on disk. The hidden files are what a kill left.
            left = [*self._folder.glob(".epoch-*.partial"), *self._folder.glob(".tmp??????")]
            for path in [*self._oldest_first()[:-_KEPT], *left]:
                files.tidy(path)
        self._world.wait()

    def _newest_whole(self) -> tuple[dict[str, Tensor], TrainingState]:
        for path in reversed(self._oldest_first()):
            try:
                tensors, state, version = tensor_file.read(path, CHECKPOINT_FORMAT)
                return migrations.checkpoint_v1(
                    tensors
                ) if version == 1 else tensors, TrainingState(**state)
            except DamagedFileError as error:
                # Set aside, or it would outlive the good ones as "the newest".
                path.replace(path.with_suffix(".damaged"))
                before = "the one before it" if self._oldest_first() else "the start of training"
                say(f"Checkpoint {error} Falling back to {before}.", every_rank=True)
        return {}, TrainingState()

    @torch.no_grad()
    def restore(self) -> TrainingState:
        """Load the most advanced checkpoint that any host has, on all ranks."""
        world = self._world
        tensors, state = self._newest_whole() if self._writes else ({}, TrainingState())
        states = world.gather(state)
        source = max(range(world.size), key=lambda r: (states[r].epoch, states[r].step))
        if states[source] != TrainingState():
            if world.rank == source:
                tensor_file.restore(self._tensors, tensors)
            for live in self._tensors.values():
                on_host = live.cpu()  # ranks may differ in what fits on their GPUs
                world.broadcast_(on_host, source)
                live.copy_(on_host)
        return states[source]
