"""The training loop: resume, step, validate, save."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError, StoppedError
from dgl_gahne.graph.data import Labels
from dgl_gahne.models.trained import Model
from dgl_gahne.nn.aggregators import Attention
from dgl_gahne.ops.indices import derived_seed
from dgl_gahne.runtime.console import Progress, say
from dgl_gahne.runtime.memory import keeping_freed_memory
from dgl_gahne.runtime.ranks import World
from dgl_gahne.runtime.watchdog import StopRequest, stop_requests
from dgl_gahne.sampling.sampler import Sampler
from dgl_gahne.training.average import WeightAverage
from dgl_gahne.training.checkpoint import Checkpoints
from dgl_gahne.training.loader import Loader
from dgl_gahne.training.optimizer import Optimizer
from dgl_gahne.training.position import TrainingState
from dgl_gahne.training.step import Step
from dgl_gahne.training.validation import Validation

_STEPS_BETWEEN_CHECKS = 100  # reading the loss makes the host wait for a GPU
_CHEAP_SAVE_SECONDS = 0.05
_MOST_UNSAVED_SECONDS = 5


class Trainer:
    def __init__(
        self,
        model: Model,
        sampler: Sampler,
        labels: Labels | None,
        config: Config,
        world: World,
        checkpoint_folder: Path,
        writes: bool,
    ) -> None:
        self._model, self._world, self._config = model, world, config.train
        self._loader = Loader(sampler, labels, config, world)
        for module in model.network.modules():
            if isinstance(module, Attention):
                module.sum_over_ranks = world.differentiable_sum
                module.momentum = max(0.05, 1 / self._loader.steps)
        optimizer = Optimizer(model, config.train.lr, float(config.train.weight_decay), world)
        self._step = Step(model, optimizer, world, self._loader.bfloat16)
        if world.size > 2:
            # DDP reorders its buffer after its first step, which changes the rounding of a sum of
            # three or more. With that step spent here, a resumed run rounds as an unbroken one.
            self._step.backward(self._loader.empty_batch())
            optimizer.clear_gradients()

        self._validation = Validation(model, sampler, labels, world, config.export.batch_size)
        keeps_best = config.train.patience is not None and self._validation.has_data
        weights = model.tensors()
        self._best = {name: t.to("cpu", copy=True) for name, t in weights.items() if keeps_best}
        self._average = WeightAverage(weights, int(config.train.average_epochs))
        parts = {
            "model": weights,
            "best": self._best,
            "average": self._average.tensors,
            "adam": optimizer.tensors(),
        }
        state = {f"{part}/{name}": t for part in parts for name, t in parts[part].items()}
        self._checkpoints = Checkpoints(checkpoint_folder, state, world, writes)
        self._position = TrainingState()
        self._loss_sum = torch.zeros((), dtype=torch.float64, device=world.device)
        self._saved_at, self._save_seconds = time.monotonic(), 0.0

    def fit(self, on_epoch: Callable[[dict[str, Any]], None]) -> TrainingState:
        """Train to the end, and leave the model with the weights to keep."""
        position = self._position = self._checkpoints.restore()
        if position.epoch or position.step:
            say(f"Resuming after {position.epoch} epoch(s) and {position.step} step(s)")
        steps = self._loader.steps
        done = position.epoch * steps + position.step
        bar = Progress("training steps", self._config.epochs * steps, done)
        with stop_requests() as stop, keeping_freed_memory(), bar as progress:
            while not self._finished():
                self._train_epoch(stop, progress)
                self._average.update(position.epoch + 1)
                with self._average.in_the_model():
                    self._validate()
                self._save_after_epoch(stop)
                progress.say(position.describe_last(self._config.epochs))
                on_epoch(position.history[-1])
        for name, best in self._best.items():
            self._model.tensors()[name].copy_(best)
        if not self._best:
            self._average.swap()
            position.best_epoch = position.epoch
        return position

    def _finished(self) -> bool:
        patience, position = self._config.patience, self._position
        out_of_patience = patience is not None and position.stale_epochs >= patience
        return position.epoch >= self._config.epochs or out_of_patience

    def _train_epoch(self, stop: StopRequest, progress: Progress) -> None:
        position, world = self._position, self._world
        started = time.monotonic()
        for batch in self._loader.epoch(position.epoch, position.step):
            save_is_due = time.monotonic() - self._saved_at >= self._config.checkpoint_seconds
            votes = world.start_vote(stop.made, save_is_due)
            seed = derived_seed(self._config.seed, position.epoch, position.step, world.rank, 1)
            _seed_dropout(seed, world.device)
            self._loss_sum += self._step(batch)
            position.step += 1
            progress.advance()
            stopping, saving = votes()
            if stopping or saving or position.step % _STEPS_BETWEEN_CHECKS == 0:
                self._collect_loss()
            if stopping or saving:
                position.seconds += time.monotonic() - started
                self._save(then_stop=stopping)
                started = time.monotonic()
        self._collect_loss()
        position.seconds += time.monotonic() - started

    def _collect_loss(self) -> None:
        """Called before every save, so that no checkpoint holds a ruined model."""
        position = self._position
        position.loss_sum += float(self._world.sum_(self._loss_sum))
        self._loss_sum.zero_()
        weights = torch.stack([p.detach().sum() for p in self._model.network.parameters()])
        self._require_finite(position.loss_sum + float(weights.sum()))

    def _require_finite(self, loss: float) -> None:
        if not np.isfinite(loss):
            raise GahneError(
                f"The loss is not finite in epoch {self._position.epoch + 1}. Lower train.lr (now "
                f"{self._config.lr}), or scale down very large features. Checkpoints are intact."
            )

    def _validate(self) -> None:
        position, valid = self._position, self._validation.run()
        self._require_finite(valid.get("loss", 0))
        position.finish_epoch(position.loss_sum / self._loader.steps, valid)
        if position.best_epoch == position.epoch:
            weights = self._model.tensors()
            for name, best in self._best.items():
                best.copy_(weights[name])

    def _save_after_epoch(self, stop: StopRequest) -> None:
        """Save, unless epochs are so short that saving would take most of the time."""
        unsaved = time.monotonic() - self._saved_at
        worth_it = self._save_seconds < _CHEAP_SAVE_SECONDS or unsaved > min(
            20 * self._save_seconds, _MOST_UNSAVED_SECONDS
        )
        stopping, saving = self._world.start_vote(stop.made, worth_it)()
        if stopping or saving or self._finished():
            self._save(then_stop=stopping)

    def _save(self, then_stop: bool) -> None:
        started = time.monotonic()
        self._checkpoints.save(self._position)
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - started
        if then_stop:
            raise StoppedError(
                f"Stopped after {self._position.epoch} epoch(s) and {self._position.step} "
                "step(s), with a checkpoint saved. The same command resumes."
            )


def _seed_dropout(seed: int, device: torch.device) -> None:
    # `torch.manual_seed` visits every kind of device, which costs more than a small step.
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
