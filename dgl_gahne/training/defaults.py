"""Settles each `auto` setting from the graph's size, never from a label's value."""

from dataclasses import replace

import torch

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.config.schema import Config
from dgl_gahne.data.link_split import predicted_relations
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import TRAIN, Labels
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.paths import paths_from
from dgl_gahne.models.ablations import channel_number
from dgl_gahne.runtime.devices import has_fast_bfloat16

# A step hides the links that it trains on, so `all` cannot be all of them at once.
STEPS_OVER_PAIRS = 5
# Up to here one step over the whole graph takes well under a second on a laptop.
_SMALL_GRAPH_EDGES = 2_000_000
_SMALL_GRAPH_NODES = 200_000
_PAPER_WEIGHT_DECAY = 5e-4
_PAPER_TRAINING_NODES = 2_000
_AVERAGE_STEPS = 20
_RICH_FEATURES = 100  # fewer columns tell too little about the types that would borrow them
_LABEL_SHARE = 0.5
# Label inputs invert a matrix [training nodes, training nodes] for each path.
_AUTO_KNOWN_LABELS, _MOST_KNOWN_LABELS = 4_000, 10_000
_AUTO_PATHS = 32
_AUTO_LABEL_INPUT_VALUES = 1 << 26


def is_small(graph: PreparedGraph) -> bool:
    return graph.num_edges <= _SMALL_GRAPH_EDGES and graph.num_nodes <= _SMALL_GRAPH_NODES


def require_labels(graph: PreparedGraph) -> Labels:
    if graph.labels is None:
        raise GahneError("Classification needs labels. Add `data.labels` to the config.")
    if not (graph.labels.split == TRAIN).any():
        raise GahneError("No labelled node is in the training split. Check `data.split`.")
    if len(graph.labels.classes) < 2:
        raise GahneError(f"The labels hold only the class '{graph.labels.classes[0]}'.")
    return graph.labels


def _labelled_type(graph: PreparedGraph) -> int:
    return graph.schema.type_number(require_labels(graph).node_type)


def _training_nodes(graph: PreparedGraph) -> int:
    return int((require_labels(graph).split == TRAIN).sum())


def _label_share(model: ModelConfig, graph: PreparedGraph) -> float:
    if model.name != "gahne" or model.label_share == 0:
        return 0.0
    node_type = _labelled_type(graph)
    paths, known = len(paths_from(graph.schema, graph.widths, node_type)), _training_nodes(graph)
    if not paths:
        return 0.0
    if model.label_share == "auto":
        values = graph.counts[node_type] * paths * graph.trained_classes
        cheap = paths <= _AUTO_PATHS and values <= _AUTO_LABEL_INPUT_VALUES
        cheap = cheap and is_small(graph) and known <= _AUTO_KNOWN_LABELS
        # With several labels a node, the mix leaves more classes below the threshold: F1 falls.
        return _LABEL_SHARE if cheap and not require_labels(graph).multi_label else 0.0
    if known > _MOST_KNOWN_LABELS:
        raise GahneError(
            f"model.label_share: label inputs take up to {_MOST_KNOWN_LABELS:,} training nodes, "
            f"and this graph has {known:,}. Set it to 0."
        )
    return model.label_share


def _task(config: Config, graph: PreparedGraph) -> str:
    name, has_labels = config.model.name, graph.labels is not None
    if config.task == "auto":
        return "classification" if has_labels or name != "gahne" else "link"
    if config.trains_links and name != "gahne":
        raise GahneError(f"task: {config.task} trains GAHNE, and model.name is {name}.")
    return config.task


def trained_labels(config: Config, graph: PreparedGraph) -> Labels | None:
    """For a resolved config."""
    return None if config.task == "link" else require_labels(graph)


def _for_links(config: Config, graph: PreparedGraph) -> Config:
    """Nothing may be computed ahead from the edges, since each step hides other ones."""
    model = config.model
    predicted_relations(graph.schema, config.link)
    if config.data.source == "tables":
        for name, column in config.data.relations_among_features().items():
            if name in (config.link.relations or [name]):
                raise GahneError(
                    f"The column '{column}' is both a feature and an end of the relation '{name}', "
                    "so it gives away the links to predict. Take it out of the features, or name "
                    "other relations in link.relations."
                )
    for key, refused, instead in (
        ("inputs", model.inputs == "mean", "learned"),
        ("label_share", config.task == "joint" and model.label_share not in (0, "auto"), 0),
    ):
        if refused:
            raise GahneError(
                f"model.{key}: {getattr(model, key)} is computed from all edges, and would show "
                f"link training the very links that it must predict. Set it to {instead}."
            )
    return config.with_values(
        model={"inputs": "learned", "label_share": 0.0}, sampling={"first_hop": "sampled"}
    )


def input_plan(config: Config, graph: PreparedGraph) -> InputPlan:
    """For a resolved config. A few features cannot tell the ends of links apart."""
    plan = graph.plan_inputs(borrow=config.model.inputs == "mean")
    predicted = predicted_relations(graph.schema, config.link) if config.trains_links else ()
    types = [t for t in graph.schema.ends_of(predicted) if 0 < graph.widths[t] < _RICH_FEATURES]
    return replace(plan, also_learned=tuple(types))


def resolve(config: Config, graph: PreparedGraph) -> Config:
    """The config with its data-dependent choices made. Those of the hardware stay `auto`."""
    config = config.model_copy(update={"task": _task(config, graph)})
    examples = _training_nodes(graph) if trained_labels(config, graph) else graph.num_edges
    if config.trains_links:
        config = _for_links(config, graph)
    small, sampling = is_small(graph), config.sampling
    if config.model.channel is not None:  # a wrong name fails before a folder is claimed
        channel_number(graph.schema, config.model.channel)
    inputs = config.model.inputs
    if inputs == "auto":
        borrows = (
            graph.widths[_labelled_type(graph)] >= _RICH_FEATURES if small else any(graph.widths)
        )
        inputs = "mean" if borrows else "learned"
    batch_size, fanout = sampling.batch_size, sampling.fanout
    if batch_size == "auto":
        size = 4096 if config.task == "link" else 1024
        batch_size = "all" if small and fanout in ("auto", "all") else size
    if fanout == "auto":
        fanout = "all" if small and batch_size == "all" else 10
    decay = config.train.weight_decay
    if decay == "auto":
        # A prior of fixed strength, against a loss that is a mean over the examples.
        decay = float(f"{_PAPER_WEIGHT_DECAY / max(1, examples / _PAPER_TRAINING_NODES):.2g}")
    average = config.train.average_epochs
    if average == "auto":  # an epoch of many steps moves too far for an average to keep up
        span = _AVERAGE_STEPS // (STEPS_OVER_PAIRS if config.trains_links else 1)
        average = span if batch_size == "all" and config.model.name == "gahne" else 1
    return config.with_values(
        model={"inputs": inputs, "label_share": _label_share(config.model, graph)},
        sampling={"batch_size": batch_size, "fanout": fanout},
        train={"weight_decay": decay, "average_epochs": average},
    )


def uses_bfloat16(config: Config, graph: PreparedGraph, device: torch.device) -> bool:
    if config.train.precision == "auto":
        return not is_small(graph) and has_fast_bfloat16(device)
    return config.train.precision == "bfloat16"
