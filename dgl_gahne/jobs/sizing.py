"""Predicts the disk and memory of a run from counts alone. docs/scaling.md checks the rule."""

from dataclasses import dataclass

import numpy as np

from dgl_gahne.config.registry import MODELS
from dgl_gahne.config.schema import Config
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inference.layerwise import PRIVATE_TABLE_BYTES
from dgl_gahne.sampling.first_hop import cache_bytes
from dgl_gahne.training.defaults import caches_first_hop, task_of

_LIBRARY_BYTES = 450e6  # torch, DGL and the rest, once imported
_INDEX_BYTES_A_NODE = 60  # the node lists and positions of layer-wise inference
_SAVED_COPIES_OF_A_ROW = 6  # what a layer keeps for its backward pass, and the gradients


@dataclass(frozen=True)
class Sizes:
    """What a run will need, in bytes."""

    store_bytes: int  # on disk, mapped once a host
    first_hop_bytes: int  # likewise
    scratch_bytes: int  # the tables of an export
    checkpoint_bytes: int  # of each of the two that are kept
    private_bytes: int  # the memory of one rank that the system cannot evict


def _step_bytes(graph: PreparedGraph, plan: InputPlan, config: Config) -> float:
    """From the expected number of nodes of each type that a batch reaches in each layer."""
    schema, counts = graph.schema, np.array(graph.counts, float)
    size, task = config.sampling.batch_size, task_of(config, graph)
    nodes = np.array(list(map(len, graph.by_type(task.training_nodes()))), float)
    if isinstance(size, int):
        nodes = np.minimum(nodes, size + config.link.negatives * bool(task.paired_types))
    fanouts = config.fanouts()
    total = 0.0
    for layer in reversed(range(config.model.layers)):
        rows, reached = nodes.sum(), nodes.copy()
        for etype, adjacency in zip(schema.etypes, graph.adjacency, strict=True):
            share = nodes[etype.dst] / max(counts[etype.dst], 1)
            rows += share * adjacency.members
            edges = len(adjacency.sources)
            edges = min(edges, adjacency.members * (fanouts[layer] or edges))
            reached[etype.src] += share * edges * config.model.order
        total += 4 * rows * config.model.hidden * _SAVED_COPIES_OF_A_ROW
        if layer == 0:
            total += 4 * rows * 2 * max(map(plan.width, plan.whole_spaces(schema)))
        if layer > 0 or plan.has_learned:
            total += 64 * (reached.sum() - nodes.sum())  # both operators and their transposes
        nodes = np.minimum(reached, counts)
    learned = sum(count for t, count in enumerate(nodes) if plan.is_learned(t))
    return total + 4 * learned * 2 * config.model.hidden * _SAVED_COPIES_OF_A_ROW


def estimate(graph: PreparedGraph, plan: InputPlan, config: Config) -> Sizes:
    """For a resolved config of a network."""
    hidden, layers = config.model.hidden, config.model.layers
    store = sum(
        path.stat().st_size
        for pattern in ("*.npy", "*.arrow", "arc-*/*")
        for path in graph.folder.glob(pattern)
    )
    exact = plan.has_fixed and caches_first_hop(config)
    network = MODELS[config.model.name]
    learned = network.sampler.learned_rows(graph, plan, config.model)
    first_layer = sum(map(plan.width, plan.channel_spaces(graph.schema))) + sum(plan.widths)
    weights = learned * network.learned_width(config.model) + hidden * (
        first_layer + hidden * layers * (2 * len(graph.schema.channels) + 1)
    )
    # The model, the best model, Adam's two moments and any average.
    checkpoint = 4 * weights * (4 + (config.train.average_epochs not in (1, "auto")))
    # The embeddings, and the state of up to two earlier layers.
    state = network.state_tables(graph.schema, config.model)
    tables = [4 * graph.num_nodes * hidden * count for count in [1, state, state][:layers]]
    private = (
        _LIBRARY_BYTES
        + _INDEX_BYTES_A_NODE * graph.num_nodes
        + checkpoint
        + _step_bytes(graph, plan, config)
        + sum(size for size in tables if size <= PRIVATE_TABLE_BYTES)
    )
    return Sizes(store, cache_bytes(graph, plan) * exact, sum(tables), checkpoint, int(private))
