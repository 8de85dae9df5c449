"""Saves and restores the whole training state. The two newest checkpoints are kept."""

from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from dgl_gahne.errors import DamagedFileError
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.ranks import World
from dgl_gahne.storage import tensor_file
from dgl_gahne.training.position import TrainingState

CHECKPOINT_FORMAT = 1
_KEPT = 2


class Checkpoints:
    """`state` holds the live tensors, which are the same on every rank."""

    def __init__(self, folder: Path, state: dict[str, Tensor], world: World, writes: bool) -> None:
        self._folder, self._state, self._world, self._writes = folder, state, world, writes

    def _oldest_first(self) -> list[Path]:
        return sorted(self._folder.glob("epoch-*.safetensors"))

    def save(self, position: TrainingState) -> None:
        if self._writes:
            name = f"epoch-{position.epoch:06}-step-{position.step:09}.safetensors"
            tensor_file.write(self._folder / name, CHECKPOINT_FORMAT, self._state, asdict(position))
            # Only now that the new one is safely on disk. Hidden files are what a kill left.
            for path in [*self._oldest_first()[:-_KEPT], *self._folder.glob(".*")]:
                path.unlink()
        self._world.wait()

    def _newest_whole(self) -> tuple[dict[str, Tensor], TrainingState]:
        for path in reversed(self._oldest_first()):
            try:
                tensors, position = tensor_file.read(path, CHECKPOINT_FORMAT)
                return tensors, TrainingState(**position)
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
        tensors, position = self._newest_whole() if self._writes else ({}, TrainingState())
        positions = world.gather(position)
        source = max(range(world.size), key=lambda r: (positions[r].epoch, positions[r].step))
        if positions[source] != TrainingState():
            for name, live in self._state.items():
                if world.rank == source:
                    live.copy_(tensors.pop(name))
                on_host = live.cpu()  # ranks may differ in what fits on their GPUs
                world.broadcast_(on_host, source)
                live.copy_(on_host)
        return positions[source]
