"""Fused Adam for the network, and for just those learned rows that a step touched."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from dgl_gahne.models.trained import Model
from dgl_gahne.nn.aggregators import Attention
from dgl_gahne.nn.distmult import DistMult
from dgl_gahne.ops.indices import distinct
from dgl_gahne.ops.sparse import on_device, take_rows
from dgl_gahne.runtime.devices import pinned, to_device
from dgl_gahne.runtime.ranks import World


@dataclass
class TouchedRows:
    """Some rows of the learned table, copied out for one step."""

    numbers: np.ndarray  # sorted
    values: Tensor  # [rows, hidden], a leaf that collects the gradient


class Optimizer:
    """Its state exists from the start, so that a checkpoint is restored by plain copies."""

    def __init__(self, model: Model, lr: float, weight_decay: float, world: World) -> None:
        self._lr, self._weight_decay, self._world = lr, weight_decay, world
        self._table = model.table
        self._parameters = dict(model.network.named_parameters())
        # Under L2 the attention's weights shrink until μ is uniform, and it attends to nothing.
        # DistMult's are factors, whose neutral value is 1.
        exempt = [m for m in model.network.modules() if isinstance(m, Attention | DistMult)]
        spared = {id(parameter) for module in exempt for parameter in module.parameters()}
        self._decayed = {
            name for name, p in self._parameters.items() if p.dim() > 1 and id(p) not in spared
        }
        self._state = {
            name: (torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=p.device))
            for name, p in {**self._parameters, "learned_table": model.table}.items()
        }

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}/{kind}": tensor
            for name, state in self._state.items()
            for kind, tensor in zip(("mean", "square", "step"), state, strict=True)
        }

    def _adam(self, items: Sequence[tuple[Tensor, ...]], weight_decay: float) -> None:
        """Each item is a weight, its gradient, its two moments and its step count."""
        weights, gradients, means, squares, steps = map(list, zip(*items, strict=True))
        adam(
            weights,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._lr,
            weight_decay=weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def check_out(self, numbers: np.ndarray) -> TouchedRows:
        values = take_rows(self._table, numbers)
        if values.device != self._world.device:
            values = to_device(pinned(values), self._world.device)
        return TouchedRows(numbers, values.requires_grad_())

    def clear_gradients(self) -> None:
        for parameter in self._parameters.values():
            parameter.grad = None

    @torch.no_grad()
    def step(self, touched: TouchedRows | None) -> None:
        for decayed in (True, False):
            items = [
                (parameter, parameter.grad, *self._state[name])
                for name, parameter in self._parameters.items()
                if (name in self._decayed) == decayed and parameter.grad is not None
            ]
            self._adam(items, self._weight_decay * decayed)
        self.clear_gradients()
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
        mean, square, steps = self._state["learned_table"]
        tables = (self._table, mean, square)
        is_at_hand = world.size == 1 and touched.values.device == device
        rows = [touched.values.detach() if is_at_hand else take_rows(self._table, numbers)]
        rows += [take_rows(mean, numbers), take_rows(square, numbers)]
        self._adam([(rows[0], gradient.to(device), rows[1], rows[2], steps)], self._weight_decay)
        for table, updated in zip(tables, rows, strict=True):
            table.index_copy_(0, index, updated)
