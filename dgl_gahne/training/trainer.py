"""Trains a network on its task."""

import copy
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.nn.aggregators import Attention
from dgl_gahne.ops.indices import derived_seed
from dgl_gahne.runtime.devices import autocast
from dgl_gahne.training.fitting import Fitting
from dgl_gahne.training.loader import Loader, TrainingBatch
from dgl_gahne.training.loop import Loop
from dgl_gahne.training.optimizer import Optimizer, TouchedRows, learning_rate


class _Loss(nn.Module):
    """This rank's share of the mean loss over all ranks, for each part of the embedding."""

    def __init__(self, model: NetworkModel, bfloat16: bool) -> None:
        super().__init__()
        self.module, self._model, self._bfloat16 = model.module, model, bfloat16

    def forward(self, batch: TrainingBatch, learned: Tensor | None) -> Tensor:
        network, task, losses = self._model.network, self._model.task, []
        with autocast(network.device, self._bfloat16):
            for part in network.parts(network.last_state(batch.graph, learned), batch.graph.skip):
                part = part if batch.seeds is None else part.index_select(0, batch.seeds)
                losses.append(task.loss(task.finish(part), batch.values))
        return torch.stack(losses) / batch.total


class Step:
    """One optimisation step on all ranks. It reads nothing back, so no host waits for a GPU."""

    def __init__(self, model: NetworkModel, optimizer: Optimizer, bfloat16: bool) -> None:
        self._module, self._optimizer, self._world = model.module, optimizer, model.task.world
        self._replica = self._world.replicate(_Loss(model, bfloat16))

    def backward(self, batch: TrainingBatch) -> tuple[Tensor, TouchedRows | None]:
        """Leave the gradients of the mean loss over all ranks; return this rank's share of it."""
        if not self._module.training:
            self._module.train()
        rows = batch.graph.inputs.learned_rows
        touched = None if rows is None else self._optimizer.check_out(rows)
        losses = self._replica(batch, touched and touched.values)
        (losses.sum() * self._world.size).backward()  # the ranks' gradients are averaged
        return losses.detach().mean(), touched

    def __call__(self, batch: TrainingBatch) -> Tensor:
        loss, touched = self.backward(batch)
        self._optimizer.step(touched)
        return loss


class Trainer(Fitting):
    """Holds all that training adds to a model. Its settings and ranks are the task's."""

    def __init__(self, model: NetworkModel) -> None:
        config, world = model.task.config, model.task.world
        self._loader = Loader(model)
        self._batches: Iterator[TrainingBatch] | None = None
        for module in model.network.modules():
            if isinstance(module, Attention):
                module.sum_over_ranks = world.differentiable_sum
                module.momentum = max(0.05, 1 / model.task.steps)
        self._optimizer = Optimizer(model, config.train.lr, float(config.train.weight_decay))
        self._step = Step(model, self._optimizer, self._loader.bfloat16)
        if world.size > 2:
            # DDP reorders its buffer after its first step, which changes the rounding of a sum of
            # three or more. With that step spent here, a resumed run rounds as an unbroken one.
            before = copy.deepcopy(model.module.state_dict())
            self._step.backward(self._loader.batch(model.task.epoch(0)(0)))
            model.module.zero_grad()
            model.module.load_state_dict(before)
        nodes = model.task.validation_nodes()
        embed = model.embedder(nodes, config.export.batch_size) if len(nodes) else None
        super().__init__(model.task, model.weights(), self._optimizer.tensors(), embed)

    def fit(self, loop: Loop) -> None:
        try:
            super().fit(loop)
        finally:
            self._batches = None  # ends any thread that builds them

    def _train(self, epoch: int, step: int) -> Tensor:
        if self._batches is None or step == 0:
            self._batches = self._loader.epoch(epoch, step)
        batch, world = next(self._batches), self._task.world
        # `torch.manual_seed` visits every kind of device, which costs more than a small step.
        seed = derived_seed(self._task.config.train.seed, epoch, step, world.rank, 1)
        torch.default_generator.manual_seed(seed)
        if world.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        self._optimizer.set_rate(
            learning_rate(self._task.config.train, epoch + step / self._task.steps)
        )
        return self._step(batch)
