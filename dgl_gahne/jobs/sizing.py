"""Predicts the disk and memory of a run from counts alone. docs/scaling.md checks the rule."""

from dataclasses import dataclass

import numpy as np

from dgl_gahne.config.registry import MODELS
from dgl_gahne.config.schema import Config
from dgl_gahne.graph.data import SPLITS
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inference.layerwise import PRIVATE_TABLE_BYTES
from dgl_gahne.inputs import labels, structure
from dgl_gahne.sampling.first_hop import cache_bytes
from dgl_gahne.tasks.classification import MOST_RANKED
from dgl_gahne.training.defaults import caches_first_hop, has_network, task_of

_LIBRARY_BYTES = 450e6  # torch, DGL and the rest, once imported
_INDEX_BYTES_A_NODE = 60  # the node lists and positions of layer-wise inference
_COPIES_OF_LOGITS = 8
_TABLES_OF_BILINEAR, _BYTES_OF_A_LINK = 11, 40  # at the peak of a step; in each direction
_SAVED_COPIES_OF_A_ROW = 6  # what a layer keeps for its backward pass, and the gradients


@dataclass(frozen=True)
class Sizes:
    """What a run will need, in bytes."""

    store_bytes: int  # on disk, mapped once a host
    input_bytes: int  # of the structure and label inputs, likewise
    first_hop_bytes: int  # likewise
    scratch_bytes: int  # the tables of an export
    checkpoint_bytes: int  # of each of the two that are kept
    private_bytes: int  # the memory of one rank that the system cannot evict


def _step_bytes(graph: PreparedGraph, plan: InputPlan, config: Config) -> float:
    """From the expected number of nodes of each type that a batch reaches in each layer."""
    schema, counts = graph.schema, np.array(graph.counts, float)
    size, task = config.sampling.batch_size, task_of(config, graph)
    nodes = np.array(list(map(len, graph.by_type(task.training_nodes()))), float)
    if graph.timeline:  # whose examples are label rows
        nodes[task.labelled_type] = task.examples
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
        total += 4 * rows * config.model.width * _SAVED_COPIES_OF_A_ROW
        if layer == 0:
            total += 4 * rows * 2 * max(map(plan.width, plan.whole_spaces(schema)))
        if layer > 0 or plan.has_learned:
            total += 64 * (reached.sum() - nodes.sum())  # both operators and their transposes
        nodes = np.minimum(reached, counts)
    learned = sum(count for t, count in enumerate(nodes) if plan.is_learned(t))
    return total + 4 * learned * 2 * config.model.width * _SAVED_COPIES_OF_A_ROW


def _inputs(graph: PreparedGraph, plan: InputPlan, config: Config) -> tuple[int, int]:
    """Of the structure and label inputs: their files, and the memory that computes them."""
    stored, working, labelled = 0, 0, task_of(config, graph).labelled_type
    if plan.has_structure:
        stored = graph.num_nodes * plan.widths[-1] * (2 + graph.feature_type.itemsize)
        working = structure.working_bytes(graph, plan.widths[-1])
    if config.model.label_share and labelled is not None:
        width = labels.code_width(
            graph.trained_classes, graph.counts[labelled], config.model.hidden
        )
        stored += labels.stored_bytes(graph, labelled, width)
        working = max(working, labels.working_bytes(graph, width))
    return stored, working


def _scoring_bytes(graph: PreparedGraph, config: Config) -> int:
    """Of the logits: those of a step, or those that are ranked at the end."""
    if graph.labels is None:
        return 0
    size, classes = config.sampling.batch_size, graph.trained_classes
    train, valid, test = (len(graph.nodes_in(split)) for split in range(len(SPLITS)))
    in_step = (train if isinstance(size, str) else min(train, size)) * classes
    return 4 * _COPIES_OF_LOGITS * max(in_step, min(max(valid, test) * classes, MOST_RANKED))


def _of_bilinear(graph: PreparedGraph, config: Config, store: int) -> Sizes:
    table = 4 * graph.num_nodes * config.model.hidden
    private = _LIBRARY_BYTES + _TABLES_OF_BILINEAR * table + _BYTES_OF_A_LINK * graph.num_edges
    # A checkpoint has the rows, their average, the best ones, and Adam's two moments.
    return Sizes(store, table // 2 * (config.link.hops > 0), 0, 0, 5 * table, int(private))


def estimate(graph: PreparedGraph, plan: InputPlan, config: Config) -> Sizes:
    """For a resolved config of a model with a task."""
    network, layers = MODELS[config.model.name], config.model.layers
    store = sum(
        path.stat().st_size
        for pattern in ("*.npy", "*.arrow", "etype-*/*")
        for path in graph.folder.glob(pattern)
    )
    if not has_network(config):
        return _of_bilinear(graph, config, store)
    hidden, width = config.model.hidden, network.state_width(config.model)
    exact = plan.has_fixed and caches_first_hop(config)
    learned = network.sampler.learned_rows(graph, plan, config.model)
    first_layer = sum(map(plan.width, plan.channel_spaces(graph.schema))) + sum(plan.widths)
    weights = learned * network.learned_width(config.model) + width * (
        first_layer + width * layers * (2 * len(graph.schema.channels) + 1)
    )
    weights += hidden * (graph.trained_classes + 2 * max(plan.widths, default=0))
    # The model, the best model, Adam's two moments and any average.
    checkpoint = 4 * weights * (4 + (config.train.average_epochs not in (1, "auto")))
    # The embeddings, and the state of up to two earlier layers.
    state = network.state_tables(graph.schema, config.model)
    tables = [4 * graph.num_nodes * w for w in [hidden, state * width, state * width][:layers]]
    inputs, preparing = _inputs(graph, plan, config)
    training = (
        _INDEX_BYTES_A_NODE * graph.num_nodes
        + checkpoint
        + _step_bytes(graph, plan, config)
        + _scoring_bytes(graph, config)
        + sum(size for size in tables if size <= PRIVATE_TABLE_BYTES)
    )
    private = int(_LIBRARY_BYTES + max(preparing, training))
    return Sizes(store, inputs, cache_bytes(graph, plan) * exact, sum(tables), checkpoint, private)
