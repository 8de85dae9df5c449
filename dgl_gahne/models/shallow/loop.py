"""The loop of a method without a network: resume, step, save."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from dgl_gahne.config.schema import TrainConfig
from dgl_gahne.errors import GahneError, StoppedError
from dgl_gahne.ops.indices import derived_seed
from dgl_gahne.runtime.console import Progress, say
from dgl_gahne.runtime.ranks import World
from dgl_gahne.runtime.watchdog import stop_requests
from dgl_gahne.training.checkpoint import Checkpoints
from dgl_gahne.training.position import TrainingState

_WORK_PER_SAVE = 50  # short epochs are not all saved, so saving takes 2% of the time at most
# (epoch, step, seed) -> the step's mean loss, or None from a method that has none to tell.
Step = Callable[[int, int, int], float | None]


class Loop:
    def __init__(self, checkpoints: Path, config: TrainConfig) -> None:
        self._folder, self._config = checkpoints, config
        self.position = TrainingState()
        self._saved_at, self._save_seconds = time.monotonic(), 0.0

    def run(self, state: dict[str, Tensor], steps: int, step: Step) -> None:
        """Run `train.epochs` epochs of `steps` steps.

        `state` holds all that steps change, and is restored in place: wrap an array with
        `torch.from_numpy`. A step draws only from its seed, which is below 2**31, so a resumed
        run ends as an unbroken one does. A signal is answered between two steps.
        """
        checkpoints, epochs = Checkpoints(self._folder, state, World(), True), self._config.epochs
        position = self.position = checkpoints.restore()
        if done := position.epoch * steps + position.step:
            say(f"Resuming after {position.epoch} epoch(s) and {position.step} step(s)")
        with stop_requests() as stop, Progress("training steps", epochs * steps, done) as progress:
            while position.epoch < epochs:
                started = time.monotonic()
                seed = derived_seed(self._config.seed, position.epoch, position.step)
                loss = step(position.epoch, position.step, seed)
                position.seconds += time.monotonic() - started
                position.loss_sum += loss or 0.0
                position.step += 1
                progress.advance()
                patience = self._config.checkpoint_seconds
                if position.step == steps:
                    position.finish_epoch(position.loss_sum / steps, {})
                    if loss is None:
                        position.history[-1]["train_loss"] = None
                    patience = min(patience, _WORK_PER_SAVE * self._save_seconds)
                stopping, due = stop.made, time.monotonic() - self._saved_at >= patience
                if stopping or due or position.epoch == epochs:
                    self._save(checkpoints, state)
                if stopping:
                    raise StoppedError(
                        f"Stopped after {position.epoch} epoch(s) and {position.step} step(s), "
                        "with a checkpoint saved. The same command resumes."
                    )
        position.best_epoch = position.epoch

    def _save(self, checkpoints: Checkpoints, state: dict[str, Tensor]) -> None:
        started = time.monotonic()
        if not all(torch.isfinite(tensor.sum()) for tensor in state.values()):
            raise GahneError("The vectors are no longer finite. Checkpoints are intact.")
        checkpoints.save(self.position)
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - started
