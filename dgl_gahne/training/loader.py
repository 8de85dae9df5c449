"""Deals an epoch's training nodes and links to the ranks, and builds batches ahead of time.

Everything random follows from the seed, the epoch, the step and the rank. So a position is all
the random state that a checkpoint needs.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from dgl_gahne.config.schema import Config
from dgl_gahne.graph.data import TRAIN, Labels
from dgl_gahne.ops.indices import derived_seed
from dgl_gahne.runtime.devices import pinned, to_device
from dgl_gahne.runtime.dgl_import import single_thread
from dgl_gahne.runtime.ranks import World, usable_cores
from dgl_gahne.sampling.batch import Batch, Questions
from dgl_gahne.sampling.link_targets import LinkTargets
from dgl_gahne.sampling.sampler import Sampler
from dgl_gahne.training.defaults import STEPS_OVER_PAIRS, uses_bfloat16

_BATCHES_AHEAD = 3
_MOST_PAIRS_IN_EPOCH = 1_000_000  # or validation and early stopping would be hours apart


class _Pairs(NamedTuple):
    mine: np.ndarray
    everyones: np.ndarray
    seed: int  # of the wrong answers, which all ranks share


def _prefetched(
    build: Callable[[int], Batch], steps: range, device: torch.device
) -> Iterator[Batch]:
    pool = single_thread()
    if device.type == "cuda":
        pool.submit(torch.cuda.set_device, device)
    waiting: deque[Future[Batch]] = deque()
    try:
        for step in steps:
            waiting.append(pool.submit(build, step))
            if len(waiting) > _BATCHES_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class _Deal:
    """Deals `count` things, numbered from 0, to the steps of an epoch and to the ranks."""

    def __init__(self, count: int, size: int, world: World, most: int | None = None) -> None:
        self._count, self._size, self._world = count, size, world
        self._in_epoch = count if most is None else min(count, max(most // size, 1) * size)
        self.steps = -(-self._in_epoch // size)

    def order(self, *seed: int) -> np.ndarray:
        generator = np.random.default_rng(seed)
        if self._in_epoch < self._count:
            return generator.choice(self._count, self._in_epoch, replace=False)
        return generator.permutation(self._count)

    def step(self, order: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """This rank's share, which may be empty, and all ranks'. Steps wrap round."""
        start = step % max(self.steps, 1) * self._size
        dealt = np.sort(order[start : start + self._size])
        return np.array_split(dealt, self._world.size)[self._world.rank], dealt


class Loader:
    def __init__(
        self, sampler: Sampler, labels: Labels | None, config: Config, world: World
    ) -> None:
        graph, size = sampler.graph, config.sampling.batch_size
        self._sampler, self._labels, self._world = sampler, labels, world
        self._seed, self._fanouts = config.train.seed, config.fanouts()
        self.bfloat16 = uses_bfloat16(config, graph, world.device)
        self._offset = graph.offset_of(labels.node_type) if labels else 0
        self._nodes = np.flatnonzero(labels.split == TRAIN if labels else []).astype(np.int32)
        self._links = LinkTargets(graph, config.link.negatives) if graph.links else None
        nodes, pairs = len(self._nodes), graph.links.pairs if graph.links else 0
        sizes = (size, size) if isinstance(size, int) else (nodes, -(-pairs // STEPS_OVER_PAIRS))
        self._node_deal = _Deal(nodes, max(sizes[0], 1), world)
        self._pair_deal = _Deal(pairs, max(sizes[1], 1), world, _MOST_PAIRS_IN_EPOCH)
        self.steps = max(self._node_deal.steps, self._pair_deal.steps)
        self._full_graph = size == "all" and not any(self._fanouts)
        model = config.model
        self._averages_nodes = model.name == "gahne" and model.aggregator == "attention"

    def _build(self, mine: np.ndarray, total: int, pairs: _Pairs | None = None) -> Batch:
        """`mine` are this rank's labelled nodes, as positions among the training nodes."""
        sampler, seeds = self._sampler, self._nodes[mine] + self._offset
        nodes, mass, hidden = seeds, np.zeros(len(seeds)), {}
        questions: list[Questions] = []
        if self._full_graph and self._averages_nodes:
            # The attention's mean is over all nodes, not only those that the loss depends on.
            nodes = np.arange(sampler.graph.num_nodes, dtype=np.int32)
        if self._links is not None and pairs is not None:
            # All ranks hide all of the step's edges, so their number does not change the result.
            hidden = self._links.edges(pairs.everyones)
            asked = hidden if self._world.size == 1 else self._links.edges(pairs.mine)
            nodes, mass, questions = self._links.ask(asked, pairs.seed, nodes)
        positions = nodes.searchsorted(seeds)
        weighs = self._averages_nodes and not self._full_graph
        if weighs:
            mass[positions] += 1
        dtype = torch.bfloat16 if self.bfloat16 else torch.float32
        with sampler.neighbours.hiding(hidden):
            masses = mass.astype(np.float32) if weighs else None
            batch = sampler.batch(nodes, self._fanouts, masses, dtype)
        if self._labels is not None:
            batch.targets = torch.from_numpy(self._labels.values[self._nodes[mine]])
            batch.seeds = None if nodes is seeds else torch.from_numpy(positions)
        batch.total_seeds, batch.questions = total, questions
        if self._links is not None and hidden:
            batch.total_answers = self._links.total_weight(hidden)
        device = self._world.device
        return to_device(pinned(batch) if device.type == "cuda" else batch, device)

    @cached_property
    def _only_batch(self) -> Batch:
        mine, dealt = self._node_deal.step(np.arange(len(self._nodes)), 0)
        return self._build(mine, len(dealt))

    def empty_batch(self) -> Batch:
        return self._build(self._nodes[:0], 1)

    def epoch(self, epoch: int, first_step: int = 0) -> Iterator[Batch]:
        steps, world = range(first_step, self.steps), self._world
        if self._full_graph and self._links is None:
            return (self._only_batch for _ in steps)
        node_order = self._node_deal.order(self._seed, epoch)
        pair_order = self._pair_deal.order(self._seed, epoch, 1)

        def build(step: int) -> Batch:
            self._sampler.neighbours.seed(derived_seed(self._seed, epoch, step, world.rank))
            mine, dealt = self._node_deal.step(node_order, step)
            if self._links is None:
                return self._build(mine, len(dealt))
            seed = derived_seed(self._seed, epoch, step, 0, 2)
            pairs = _Pairs(*self._pair_deal.step(pair_order, step), seed)
            return self._build(mine, len(dealt), pairs)

        # Without a core of its own, a sampling thread only makes the arithmetic's threads wait.
        spare_core = usable_cores() >= world.local_size * (torch.get_num_threads() + 1)
        if world.device.type == "cpu" and not spare_core:
            return map(build, steps)
        return _prefetched(build, steps, world.device)
