"""Adam for the network and for just the learned rows that a step touched; the weight average."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from dgl_gahne.config.schema import TrainConfig
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.models.base import TABLE
from dgl_gahne.ops.indices import distinct
from dgl_gahne.ops.sparse import on_device, take_rows
from dgl_gahne.runtime.transfer import to_device

_STATE = {"mean": "exp_avg", "square": "exp_avg_sq", "step": "step"}  # our names, and torch's


@dataclass
class TouchedRows:
    """Some rows of the learned table, copied out for one step."""

    numbers: np.ndarray  # sorted
    values: Tensor  # [rows, hidden], a leaf that collects the gradient


def learning_rate(config: TrainConfig, epochs_done: float) -> float:
    """It does not depend on `train.epochs`, so a run that is continued equals an unbroken one."""
    return config.lr * (0.5 ** (epochs_done / config.lr_half_life) if config.lr_half_life else 1)


def empty_state(adam: torch.optim.Adam | None, named: dict[str, Tensor]) -> dict[str, Tensor]:
    """Adam's state, made at the start so that a checkpoint is restored by plain copies."""
    tensors: dict[str, Tensor] = {}
    for name, p in named.items():
        own = torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=p.device)
        tensors |= {f"{name}/{kind}": t for kind, t in zip(_STATE, own, strict=True)}
        if adam is not None:
            adam.state[p] = dict(zip(_STATE.values(), own, strict=True))
    return tensors


class Optimizer:
    """Adam for a network, and for the rows of its table."""

    def __init__(self, model: NetworkModel, lr: float, weight_decay: float) -> None:
        self._world, self._table = model.task.world, model.table
        named = {name: p for name, p in model.module.named_parameters() if p.requires_grad}
        factors = {
            p: module.decay_factor
            for module in model.module.modules()
            for p in (module.parameters() if hasattr(module, "decay_factor") else ())
        }
        matrices: dict[Any, list[Tensor]] = {1: []}  # by their multiple of the weight decay
        for matrix in (p for p in named.values() if p.dim() > 1):
            matrices.setdefault(factors.get(matrix, 1), []).append(matrix)
        groups: list[dict[str, Any]] = [
            *({"params": own, "weight_decay": weight_decay * f} for f, own in matrices.items()),
            # The gradient of the attention's bias nearly cancels. Adam would scale up its rounding.
            {"params": [p for p in named.values() if p.dim() < 2], "eps": 1e-6},
        ]
        self._adam = torch.optim.Adam(groups, lr, fused=True)
        self._state = empty_state(self._adam, dict(named)) | empty_state(None, {TABLE: model.table})

    def set_rate(self, lr: float) -> None:
        for group in self._adam.param_groups:
            group["lr"] = lr

    def tensors(self) -> dict[str, Tensor]:
        return self._state

    def check_out(self, numbers: np.ndarray) -> TouchedRows:
        values = to_device(take_rows(self._table, numbers), self._world.device)
        return TouchedRows(numbers, values.requires_grad_())

    @torch.no_grad()
    def step(self, touched: TouchedRows | None) -> None:
        self._adam.step()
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
        mean, square, steps = (self._state[f"{TABLE}/{kind}"] for kind in _STATE)
        tables = (self._table, mean, square)
        is_at_hand = world.size == 1 and touched.values.device == device
        rows = [touched.values.detach() if is_at_hand else take_rows(self._table, numbers)]
        rows += [take_rows(mean, numbers), take_rows(square, numbers)]
        # torch's SparseAdam has no weight decay, and is not fused.
        group = self._adam.param_groups[0]
        settings = {key: group[key] for key in ("lr", "eps", "weight_decay", "amsgrad", "maximize")}
        settings |= dict(zip(("beta1", "beta2"), group["betas"], strict=True), fused=True)
        adam([rows[0]], [gradient.to(device)], [rows[1]], [rows[2]], [], [steps], **settings)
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
