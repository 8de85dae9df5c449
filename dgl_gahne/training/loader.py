"""Builds the batches of an epoch, ahead of time where a core is spare.

Everything random follows from the seed, the epoch, the step and the rank. So those are all the
random state that a checkpoint needs.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.ops.indices import derived_seed
from dgl_gahne.runtime.devices import map_tensors, pinned, to_device
from dgl_gahne.runtime.dgl_import import single_thread
from dgl_gahne.runtime.ranks import usable_cores
from dgl_gahne.sampling.batch import Batch
from dgl_gahne.tasks.base import Targets
from dgl_gahne.training.defaults import uses_bfloat16

_BATCHES_AHEAD = 3


@dataclass
class TrainingBatch:
    """What the network reads, and what the task compares its embeddings with."""

    graph: Batch
    seeds: Tensor | None  # the targets' nodes among the embedded ones; None is all of them
    values: Any
    total: float


def _prefetched(
    build: Callable[[int], TrainingBatch], steps: range, device: torch.device
) -> Iterator[TrainingBatch]:
    pool = single_thread()
    if device.type == "cuda":
        pool.submit(torch.cuda.set_device, device)
    waiting: deque[Future[TrainingBatch]] = deque()
    try:
        for step in steps:
            waiting.append(pool.submit(build, step))
            if len(waiting) > _BATCHES_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class Loader:
    """Turns the task's targets into batches on the model's device."""

    def __init__(self, model: NetworkModel) -> None:
        self._sampler, self._task, config = model.sampler, model.task, model.task.config
        self._fanouts, self._averages_nodes = config.fanouts(), model.network.averages_nodes
        self._full_graph = config.sampling.batch_size == "all" and not any(self._fanouts)
        self.bfloat16 = uses_bfloat16(config, model.graph, model.task.world.device)

    def batch(self, targets: Targets) -> TrainingBatch:
        sampler, nodes, seeds, mass = self._sampler, targets.nodes.astype(np.int32), None, None
        if self._averages_nodes and self._full_graph:
            # The attention's mean is over all nodes, not only those that the loss depends on.
            nodes, seeds = np.arange(sampler.graph.num_nodes, dtype=np.int32), torch.tensor(nodes)
        elif self._averages_nodes:
            mass = (np.ones(len(nodes)) if targets.mass is None else targets.mass).astype(
                np.float32
            )
        with sampler.neighbours.hiding(targets.hidden):
            graph = sampler.batch(nodes, self._fanouts, mass)
        if self.bfloat16:  # here, so that half as much crosses to a GPU
            graph.inputs.fixed = map_tensors(graph.inputs.fixed, Tensor.bfloat16)
        device = self._task.world.device
        batch = TrainingBatch(graph, seeds, targets.values, targets.total)
        return to_device(pinned(batch) if device.type == "cuda" else batch, device)

    @cached_property
    def _only_batch(self) -> TrainingBatch:
        return self.batch(self._task.epoch(0)(0))

    def epoch(self, epoch: int, first_step: int = 0) -> Iterator[TrainingBatch]:
        task, world = self._task, self._task.world
        steps = range(first_step, task.steps)
        if self._full_graph and task.same_targets:
            return (self._only_batch for _ in steps)
        targets = task.epoch(epoch)

        def build(step: int) -> TrainingBatch:
            seed = derived_seed(task.config.train.seed, epoch, step, world.rank)
            self._sampler.neighbours.seed(seed)
            return self.batch(targets(step))

        # Without a core of its own, a sampling thread only makes the arithmetic's threads wait.
        spare_core = usable_cores() >= world.local_size * (torch.get_num_threads() + 1)
        if world.device.type == "cpu" and not spare_core:
            return map(build, steps)
        return _prefetched(build, steps, world.device)
