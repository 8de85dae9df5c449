"""Builds the batches of an epoch, ahead of time on the cores that are spare.

Everything random follows from the seed, the epoch, the step and the rank. So those are all the
random state that a checkpoint needs.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.ops.indices import derived_seed
from dgl_gahne.runtime.dgl_import import stay_on_one_core
from dgl_gahne.runtime.ranks import World, usable_cores
from dgl_gahne.runtime.transfer import to_device
from dgl_gahne.sampling.batch import Batch
from dgl_gahne.tasks.base import Targets
from dgl_gahne.training.defaults import uses_bfloat16

_MOST_BUILDERS = 6  # each has a batch in memory


@dataclass
class TrainingBatch:
    """What the network reads, and what the task compares its embeddings with."""

    graph: Batch
    seeds: Tensor | None  # the targets' nodes among the embedded ones; None is all of them
    values: Any
    total: float


def builder_count(world: World) -> int:
    """How many threads build a rank's batches. With none, the thread that steps does."""
    cores = usable_cores() // world.local_size
    if world.device.type == "cpu":
        # Without a core of its own, a builder only makes the arithmetic's threads wait.
        return min(max(cores - torch.get_num_threads(), 0), _MOST_BUILDERS)
    return min(max(cores - 1, 2), _MOST_BUILDERS)  # two, as one waits for DGL at times


def _built_ahead(
    build: Callable[[int], TrainingBatch], steps: range, world: World
) -> Iterator[TrainingBatch]:
    def start() -> None:
        stay_on_one_core()
        if world.device.type == "cuda":
            torch.cuda.set_device(world.device)

    builders = builder_count(world)
    pool = ThreadPoolExecutor(builders, initializer=start)
    waiting: deque[Future[TrainingBatch]] = deque()
    try:
        for step in steps:
            waiting.append(pool.submit(build, step))
            if len(waiting) > builders + 1:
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
        if self._averages_nodes and self._full_graph and not sampler.graph.timeline:
            # The attention's mean is over all nodes, not only those that the loss depends on.
            nodes, seeds = np.arange(sampler.graph.num_nodes, dtype=np.int32), torch.tensor(nodes)
        elif self._averages_nodes:
            mass = (np.ones(len(nodes)) if targets.mass is None else targets.mass).astype(
                np.float32
            )
        with sampler.neighbours.hiding(targets.hidden):
            graph = sampler.batch(nodes, self._fanouts, mass)
        device = self._task.world.device
        batch = TrainingBatch(graph, seeds, targets.values, targets.total)
        return to_device(batch, device)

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

        return _built_ahead(build, steps, world) if builder_count(world) else map(build, steps)
