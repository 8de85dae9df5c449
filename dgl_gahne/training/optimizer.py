"""Adam for the network and for just the learned rows that a step touched; the weight average."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.config.schema import TrainConfig
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.models.base import TABLE
from dgl_gahne.ops.indices import distinct
from dgl_gahne.ops.sparse import on_device, take_rows
from dgl_gahne.runtime.transfer import to_device
from dgl_gahne.training.adam import STATE, Adam, Settings, empty_state


@dataclass
class TouchedRows:
    """Some rows of the learned table, copied out for one step."""

    numbers: np.ndarray  # sorted
    values: Tensor  # [rows, hidden], a leaf that collects the gradient


def learning_rate(config: TrainConfig, epochs_done: float) -> float:
    """It does not depend on `train.epochs`, so a run that is continued equals an unbroken one."""
    return config.lr * (0.5 ** (epochs_done / config.lr_half_life) if config.lr_half_life else 1)


class Optimizer:
    """Adam for a network, and for the rows of its table."""

    def __init__(self, model: NetworkModel, lr: float, weight_decay: float) -> None:
        self._world, self._table = model.task.world, model.table
        named = {name: p for name, p in model.module.named_parameters() if p.requires_grad}
        factors: dict[Tensor, Any] = {
            p: module.decay_factor
            for module in model.module.modules()
            for p in (module.parameters() if hasattr(module, "decay_factor") else ())
        }
        self._lr, self._row_settings = lr, Settings(weight_decay)

        def settings(p: Tensor) -> Settings:
            # The gradient of the attention's bias nearly cancels. Adam would scale up its rounding.
            return Settings(weight_decay * factors.get(p, 1)) if p.dim() > 1 else Settings(eps=1e-6)

        self._adam = Adam({name: (p, settings(p)) for name, p in named.items()})
        self._state = self._adam.state | empty_state(TABLE, model.table)

    def set_rate(self, lr: float) -> None:
        self._lr = lr

    def tensors(self) -> dict[str, Tensor]:
        return self._state

    def check_out(self, numbers: np.ndarray) -> TouchedRows:
        values = to_device(take_rows(self._table, numbers), self._world.device)
        return TouchedRows(numbers, values.requires_grad_())

    @torch.no_grad()
    def step(self, touched: TouchedRows | None) -> None:
        self._adam.step(self._lr)
        self._adam.zero_grad()
        if touched is not None:
            self._step_rows(touched)

    def _step_rows(self, touched: TouchedRows) -> None:
        """Every rank applies the same update to the rows that any rank touched.

        Row numbers pass between hosts' CPUs, and gradients as one dense all-reduce, since NCCL
        takes no sparse tensor.
        """
        world, device = self._world, self._table.device
        numbers, gradient = touched.numbers, touched.values.grad
        assert gradient is not None
        if world.size > 1:
            numbers = distinct(world.concatenate(numbers))
            places = on_device(np.searchsorted(numbers, touched.numbers), gradient.device)
            total = gradient.new_zeros(len(numbers), gradient.shape[1])
            gradient = world.sum_(total.index_copy_(0, places, gradient)).div_(world.size)
        index = on_device(numbers.astype(np.int64), device)
        mean, square, steps = (self._state[f"{TABLE}/{kind}"] for kind in STATE)
        tables = (self._table, mean, square)
        is_at_hand = world.size == 1 and touched.values.device == device
        rows = [touched.values.detach() if is_at_hand else take_rows(self._table, numbers)]
        rows += [take_rows(mean, numbers), take_rows(square, numbers)]
        # torch's SparseAdam has no weight decay, and is not fused.
        self._row_settings.update([(rows[0], gradient.to(device), *rows[1:], steps)], self._lr)
        for table, updated in zip(tables, rows, strict=True):
            table.index_copy_(0, index, updated)


class WeightAverage:
    """Over about the last `epochs` epochs. Over one it is the weights, and holds no copy."""

    def __init__(self, weights: dict[str, Tensor], epochs: int) -> None:
        self._weights, self._epochs = weights, epochs
        self.tensors = {name: t.detach().clone() for name, t in weights.items() if epochs > 1}

    @torch.no_grad()
    def update(self, epoch: int) -> None:
        """Take in the weights after `epoch`, counted from 1."""
        # At first it spans a third of the epochs so far, so the untrained start soon fades.
        share = max(1 / self._epochs, 3 / (epoch + 2))
        for name, average in self.tensors.items():
            average.lerp_(self._weights[name], share)

    @torch.no_grad()
    def swap(self) -> None:
        for name, average in self.tensors.items():
            held = self._weights[name].clone()
            self._weights[name].copy_(average)
            average.copy_(held)

    @contextmanager
    def in_the_model(self) -> Iterator[None]:
        self.swap()
        try:
            yield
        finally:
            self.swap()
