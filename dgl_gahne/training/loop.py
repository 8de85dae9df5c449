"""The one training loop, for every model: resume, step, validate, save."""

import copy
import math
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import Any

import torch
from torch import Tensor

from dgl_gahne.config.schema import TrainConfig
from dgl_gahne.errors import GahneError, StoppedError
from dgl_gahne.runtime.console import Progress, say
from dgl_gahne.runtime.memory import keeping_freed_memory
from dgl_gahne.runtime.ranks import World
from dgl_gahne.runtime.watchdog import stop_requests
from dgl_gahne.training.checkpoint import Checkpoints, TrainingState

_STEPS_BETWEEN_CHECKS = 100  # reading the loss makes the host wait for a GPU
_CHEAP_SAVE_SECONDS = 0.05
_WORK_PER_SAVE, _MOST_UNSAVED_SECONDS = 20, 5
_LONG_VALIDATION_SECONDS = 5  # torchrun kills its workers 30 s after SIGTERM

# (epoch, step) -> this rank's share of the step's mean loss, or None if there is none to tell.
Step = Callable[[int, int], Tensor | float | None]
OnEpoch = Callable[[dict[str, Any]], object]


class Loop:
    """Runs steps until `train.epochs` or `train.patience` ends them, and survives a kill.

    Args:
        folder: Of the checkpoints.
        writes: Whether this rank writes them.
        on_epoch: Each is called with a copy of every epoch's record.
    """

    def __init__(
        self, folder: Path, config: TrainConfig, world: World, writes: bool, *on_epoch: OnEpoch
    ) -> None:
        self._folder, self._config, self._world, self._writes = folder, config, world, writes
        self._on_epoch, self.state = on_epoch, TrainingState()
        self._loss_sum = torch.zeros((), dtype=torch.float64, device=world.device)
        self._saved_at, self._save_seconds = time.monotonic(), 0.0
        self._validation_seconds = math.inf  # long, until one has been timed

    def run(
        self,
        tensors: dict[str, Tensor],
        steps: int,
        step: Step,
        validate: Callable[[TrainingState], str] | None = None,
    ) -> None:
        """Train to the end.

        Args:
            tensors: All that steps change, the same on every rank. They are restored in place.
            steps: In an epoch.
            validate: Completes the newest record of the history, and returns words for its line.
        """
        self._tensors, epochs = tensors, self._config.epochs
        self._checkpoints = Checkpoints(self._folder, tensors, self._world, self._writes)
        say("Training")
        state = self.state = self._checkpoints.restore()
        self._saved_position = state.epoch, state.step
        if done := state.epoch * steps + state.step:
            say(f"Resuming after {state.epoch} epoch(s) and {state.step} step(s)")
        bar = Progress("training steps", epochs * steps, done)
        with stop_requests() as stop, keeping_freed_memory(), bar as progress:
            while not self._finished():
                has_loss = self._train_epoch(steps, step, stop, progress)
                saved = validate is not None and self._save_before_validation(stop)
                loss, state.epoch = state.loss_sum / steps if has_loss else None, state.epoch + 1
                record = {"epoch": state.epoch, "seconds": state.seconds, "train_loss": loss}
                line = f"epoch {state.epoch}/{epochs}  {state.seconds:.2f} s"
                line += "" if loss is None else f"  loss {loss:.4f}"
                state.history.append(record | {"valid": {}})
                state.step, state.loss_sum, state.seconds = 0, 0.0, 0.0
                started = time.monotonic()
                line += validate(state) if validate else ""
                self._validation_seconds = time.monotonic() - started
                self._require_finite(state.history[-1]["valid"].get("loss", 0), state.epoch)
                stopping = self._save_after_epoch(stop, always=saved)
                progress.say(line)
                for function in self._on_epoch:
                    function(copy.deepcopy(state.history[-1]))
                self._stop_if(stopping)
        state.best_epoch = state.best_epoch or state.epoch
        del self._tensors, self._checkpoints  # frees the optimizer's state before the export

    def _finished(self) -> bool:
        patience, state = self._config.patience or math.inf, self.state
        return state.epoch >= self._config.epochs or state.stale_epochs >= patience

    def _train_epoch(self, steps: int, step: Step, stop: Event, progress: Progress) -> bool:
        """Returns whether the steps have a loss."""
        state, started, has_loss = self.state, time.monotonic(), self.state.loss_sum != 0
        while state.step < steps:
            save_is_due = time.monotonic() - self._saved_at >= self._config.checkpoint_seconds
            votes = self._world.start_vote(stop.is_set(), save_is_due)
            if (loss := step(state.epoch, state.step)) is not None:
                self._loss_sum, has_loss = self._loss_sum.add_(loss), True
            state.step += 1
            progress.advance()
            stopping, saving = votes()
            # Alone, it need not wait for the next step's vote.
            stopping |= stop.is_set() and self._world.size == 1 and state.step < steps
            if stopping or saving or state.step % _STEPS_BETWEEN_CHECKS == 0:
                self._collect_loss()
            if stopping or saving:
                state.seconds += time.monotonic() - started
                self._save()
                self._stop_if(stopping)
                started = time.monotonic()
        self._collect_loss()
        state.seconds += time.monotonic() - started
        return has_loss

    def _collect_loss(self) -> None:
        self.state.loss_sum += float(self._world.sum_(self._loss_sum))
        self._loss_sum.zero_()
        self._require_finite(self.state.loss_sum, self.state.epoch + 1)

    def _require_finite(self, value: float, epoch: int) -> None:
        if not math.isfinite(value):
            raise GahneError(
                f"The loss is not finite in epoch {epoch}. Lower train.lr (now {self._config.lr}), "
                "or scale down very large features. Checkpoints are intact."
            )

    def _save_before_validation(self, stop: Event) -> bool:
        """Keep the trained epoch if a kill could come before it is validated. Returns if it did."""
        is_long = self._validation_seconds > _LONG_VALIDATION_SECONDS
        stopping, is_long = self._world.start_vote(stop.is_set(), is_long)()
        if (stopping or is_long) and self._saved_position != (self.state.epoch, self.state.step):
            self._save()
        if is_long and self._validation_seconds < math.inf:
            # Asked again, since the request may have come during the save.
            self._stop_if(*self._world.start_vote(stop.is_set())())
        return stopping or is_long

    def _save_after_epoch(self, stop: Event, always: bool) -> bool:
        """Save, unless that would take most of the time. Returns whether to stop."""
        unsaved, cost = time.monotonic() - self._saved_at, self._save_seconds
        due = cost < _CHEAP_SAVE_SECONDS or unsaved > min(
            _WORK_PER_SAVE * cost, _MOST_UNSAVED_SECONDS
        )
        stopping, saving = self._world.start_vote(stop.is_set(), due)()
        if stopping or saving or always or self._finished():
            self._save()
        return stopping

    def _save(self) -> None:
        started, state = time.monotonic(), self.state
        for tensor in filter(
            torch.is_floating_point, self._tensors.values()
        ):  # never a ruined model
            self._require_finite(float(tensor.sum()), state.epoch + (state.step > 0))
        self._checkpoints.save(state)
        self._saved_at, self._saved_position = time.monotonic(), (state.epoch, state.step)
        self._save_seconds = self._saved_at - started

    def _stop_if(self, stopping: bool) -> None:
        if stopping:
            raise StoppedError(
                f"Stopped after {self.state.epoch} epoch(s) and {self.state.step} step(s), with a "
                "checkpoint saved. The same command resumes."
            )
