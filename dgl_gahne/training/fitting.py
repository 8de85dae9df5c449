"""What all trainers share: the validation, and which weights are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor

from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.models.base import Tensors
from dgl_gahne.storage.tensor_file import restore
from dgl_gahne.tasks.base import Scores, Task
from dgl_gahne.training.checkpoint import TrainingState
from dgl_gahne.training.loop import Loop
from dgl_gahne.training.optimizer import WeightAverage

_CLEAR_GAIN = 0.995


class Fitting(ABC):
    """Its settings and ranks are the task's.

    Args:
        weights, optimizer_state: The live tensors.
        embed: Gives the task's validation nodes their vectors. None if there are no such nodes.
    """

    def __init__(
        self,
        task: Task,
        weights: Tensors,
        optimizer_state: Tensors,
        embed: Callable[[], NodeVectors] | None,
    ) -> None:
        self._task, self._weights, self._embed = task, weights, embed
        self._optimizer_state, settings = optimizer_state, task.config.train
        keeps_best = settings.patience is not None and embed is not None
        self._best = {n: t.to("cpu", copy=True) for n, t in weights.items() if keeps_best}
        self._average = WeightAverage(weights, int(settings.average_epochs))

    @property
    def steps(self) -> int:
        """In an epoch."""
        return self._task.steps

    @abstractmethod
    def _train(self, epoch: int, step: int) -> Tensor:
        """One step. Returns this rank's share of its mean loss."""

    def fit(self, loop: Loop) -> None:
        """Train to the end, and leave the model with the weights to keep."""
        parts = {
            "model": self._weights,
            "best": self._best,
            "average": self._average.tensors,
            "adam": self._optimizer_state,
        }
        tensors = {f"{part}/{name}": t for part in parts for name, t in parts[part].items()}
        loop.run(tensors, self.steps, self._train, self._validate)
        if self._best:
            restore(self._weights, self._best)
        else:
            self._average.swap()
            loop.state.best_epoch = loop.state.epoch

    def _rank(self, scores: Scores) -> tuple[float, float]:
        name, fit = self._task.config.train.keep_by, -scores.get("loss", 0)
        if name is None or name == "auto":
            return self._task.merit(scores), fit
        return scores.get(name, 0) * (-1 if name in self._task.lower_is_better else 1), fit

    def _validate(self, state: TrainingState) -> str:
        """The best epoch has the highest merit, and among equals the lowest loss. A lower loss
        alone also renews the patience.
        """
        self._average.update(state.epoch)
        if self._embed is None:
            return ""
        *earlier, valid = (record["valid"] for record in state.history)
        with self._average.in_the_model():
            scores = self._task.scores(self._embed(), "valid", final=False)
            valid |= self._task.world.gather(scores)[0]  # hosts may round differently
            if not earlier or self._rank(valid) > self._rank(earlier[state.best_epoch - 1]):
                state.best_epoch = state.epoch
                restore(self._best, self._weights)
        # Under a falling rate the loss creeps down for ever.
        gain = _CLEAR_GAIN if self._task.config.train.lr_half_life else 1
        lowest_loss = "loss" in valid and all(valid["loss"] < gain * s["loss"] for s in earlier)
        improved = lowest_loss or state.best_epoch == state.epoch
        state.stale_epochs = 0 if improved else state.stale_epochs + 1
        return f"  {self._task.summarise(valid)}"
