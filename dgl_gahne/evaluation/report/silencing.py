"""How much each channel counts: what the loss and the score do when it is silenced.

That needs no knowledge of the aggregator, so it means the same for all of them.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.models.network import Network
from dgl_gahne.nn import GahneConv
from dgl_gahne.runtime.transfer import to_device
from dgl_gahne.sampling.batch import Batch, Layout
from dgl_gahne.tasks.base import Scores
from dgl_gahne.tasks.labelled import LabelTask

_MOST_SILENCED = 24  # each costs a forward pass
_MOST_SEEDS, _FIRST_SEEDS = 2000, 32
_FANOUTS = (10, 5, 2, 1)
_MULTIPLICATIONS = 6e9  # over all passes: well under a second on one core
_MOST_ROWS = 150_000
_EDGES_PER_ROW = 8  # cost about the same to build and to multiply


@dataclass(frozen=True)
class Silencing:
    """The scores on a sample of nodes, as they are and with each channel silent."""

    nodes: int
    fanout: int | None  # None: all neighbours
    intact: Scores
    without: dict[int, Scores]  # by channel; of many, only those with the largest output


def convolutions(network: Network) -> list[GahneConv]:
    return [module for module in network.modules() if isinstance(module, GahneConv)]


@contextmanager
def _intercepted(network: Network, edit: Callable[[Tensor, Layout], Tensor]) -> Iterator[None]:
    """Evaluate with `edit` applied to the channels on their way into every aggregator."""
    with ExitStack() as stack:
        stack.callback(network.train, network.training)
        for conv in convolutions(network.eval()):
            hook = conv.aggregator.register_forward_pre_hook(lambda _, args: (edit(*args), args[1]))
            stack.callback(hook.remove)
        yield


def _affordable_rows(model: NetworkModel, passes: int) -> float:
    config = model.spec.config
    inputs = sum(model.spec.plan.widths) + 2 * config.hidden * max(1, config.layers - 1)
    return min(_MOST_ROWS, _MULTIPLICATIONS / (passes * config.hidden * inputs))


def _rows_of(batch: Batch) -> float:
    layout, learned = batch.inputs.layout, batch.inputs.learned
    blocks = [block for _, block in batch.layers] + ([learned] if learned else [])
    edges = sum(len(block.whole.columns) for block in blocks)
    return layout.collect.num_rows + sum(layout.channel_sizes) + edges / _EDGES_PER_ROW


def _bounded_batch(
    model: NetworkModel, candidates: np.ndarray, rows: float
) -> tuple[Batch, np.ndarray, int | None] | None:
    """A batch of about `rows` rows for the first of `candidates`, its seeds and its fan-out."""
    graph, sampler, depth = model.graph, model.sampler, model.network.depth
    members = sum(adjacency.members for adjacency in graph.adjacency)
    if graph.num_nodes + members + graph.num_edges * sampler.order / _EDGES_PER_ROW <= rows:
        seeds = np.sort(candidates)
        return sampler.batch(seeds, [None] * depth), seeds, None

    # A sampled hop multiplies the nodes by at most this. The first layer's adds edges, not rows.
    etypes = np.bincount([etype.dst for etype in graph.schema.etypes]).max()
    worst = {
        fanout: (1.0 + etypes * fanout**sampler.order) ** depth / _EDGES_PER_ROW
        for fanout in _FANOUTS
    }
    fanout = next((f for f in _FANOUTS if _FIRST_SEEDS * worst[f] <= rows), _FANOUTS[-1])
    if min(_FIRST_SEEDS * worst[fanout], graph.num_nodes + members) > 4 * rows:
        return None
    count = _FIRST_SEEDS
    while True:
        seeds = np.sort(candidates[:count])
        batch = sampler.batch(seeds, [fanout] * depth)
        growth = rows / _rows_of(batch)
        if growth < 1.5 or count >= len(candidates):
            return batch, seeds, fanout
        count = int(count * growth)


@torch.no_grad()
def silence_channels(model: NetworkModel, task: LabelTask, nodes: np.ndarray) -> Silencing | None:
    """Measure on a sample of `nodes`, the global numbers of labelled nodes.

    Every pass reads the same batch, so the noise of sampling cancels in the differences. None if
    the model is so deep that even a few nodes depend on much of a large graph.
    """
    network, channels = model.network, len(model.graph.schema.channels)
    drawn = np.random.default_rng(0).choice(nodes, min(len(nodes), _MOST_SEEDS), replace=False)
    rows = _affordable_rows(model, passes=1 + min(channels, _MOST_SILENCED))
    model.sampler.neighbours.seed(0)
    if (found := _bounded_batch(model, drawn, rows)) is None:
        return None
    batch, seeds, fanout = found
    if batch.skip:  # label inputs read every relation, and would cover for the silenced one
        batch.skip.labels = None
    used, batch = batch.inputs.learned_rows, to_device(batch, network.device)
    learned = None if used is None else model.table[torch.from_numpy(used)].to(network.device)

    def outcome(edit: Callable[[Tensor, Layout], Tensor]) -> Scores:
        with _intercepted(network, edit):
            vectors = model.task.finish(network(batch, learned)).cpu().numpy()
        return task.score_nodes(NodeVectors(model.graph, seeds, vectors), seeds)

    output = np.zeros(channels)

    def measure(rows: Tensor, layout: Layout) -> Tensor:
        output[:] += [float(part.norm()) for part in rows.split(layout.channel_sizes)]
        return rows

    def without(channel: int) -> Scores:
        return outcome(lambda rows, layout: layout.scaled(rows, torch.arange(channels) != channel))

    intact = outcome(measure)
    loudest = np.argsort(-output, kind="stable")[:_MOST_SILENCED].tolist()
    return Silencing(len(seeds), fanout, intact, {channel: without(channel) for channel in loudest})
