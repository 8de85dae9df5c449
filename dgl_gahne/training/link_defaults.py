"""When the bilinear model trains on links, and its `auto` settings. docs/links.md lists them."""

import math
from collections import Counter
from typing import Any

from dgl_gahne.config.schema import Config
from dgl_gahne.config.upgrades import flatten
from dgl_gahne.data.link_split import hold_out_links, predicted_relations
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.likeness import shared_neighbours

_SHARED_WITH_NETWORKS = {"model.hidden", "sampling.batch_size"}
_MOST_MERGED = 8  # relations between two types; spreading cannot tell them apart
_STEPS_IN_PASS, _MOST_IN_EPOCH = 8, 4_000_000  # the latter in links, as `Task.most_in_epoch`
_HALF_LIFE_STEPS, _AVERAGE_STEPS, _MOST_HALF_LIVES = 100, 24, 4


def wants_network(config: Config) -> bool:
    """Whether the config has a setting that only a network reads."""
    given = flatten(config.model_dump(include={"model", "sampling"}, exclude_unset=True))
    chosen = {key for key, value in given.items() if value != "auto"}
    return bool(chosen - _SHARED_WITH_NETWORKS) or not config.link.asymmetric


def _links(config: Config, graph: PreparedGraph) -> int:
    counts = (graph.whole or graph).edge_counts
    return max(sum(counts[c] for c in predicted_relations(graph.schema, config.link)), 1)


def link_steps(config: Config, graph: PreparedGraph) -> tuple[int, int]:
    """The steps in a pass over all links, and in an epoch."""
    links, size = _links(config, graph), config.sampling.batch_size
    in_pass = -(-links // size) if isinstance(size, int) else 5
    return in_pass, min(in_pass, max(_MOST_IN_EPOCH * in_pass // links, 1))


def _hops(config: Config, graph: PreparedGraph) -> int:
    """Spreading makes linked nodes alike, which the ends of a directed relation need not be."""
    graph, channels = graph.whole or graph, graph.schema.channels
    relations = [channels[c] for c in set(graph.schema.relation_of)]
    between = Counter(frozenset([each.src_type, each.dst_type]) for each in relations)
    predicted = predicted_relations(graph.schema, config.link)
    is_directed = any(channels[c].direction != "both" for c in predicted)
    if is_directed or max(between.values()) > _MOST_MERGED:
        return 0
    within = [c for c in predicted if channels[c].src_type == channels[c].dst_type]
    if 2 * sum(graph.edge_counts[c] for c in within) <= _links(config, graph):
        return 2
    training = hold_out_links(graph, config.link)
    linked, by_chance = zip(*(shared_neighbours(training, c) for c in within), strict=True)
    return 0 if sum(linked) < sum(by_chance) else 2


def for_bilinear(config: Config, graph: PreparedGraph) -> dict[str, Any]:
    """Chosen on the validation edges of gowalla, MovieLens and FB15k-237."""
    hops = config.link.hops if "hops" in config.link.model_fields_set else _hops(config, graph)
    links, size = _links(config, graph), config.sampling.batch_size
    if size == "auto":
        size = -(-links // (_STEPS_IN_PASS * (1 if graph.is_small else 2)))
    steps = link_steps(config.with_values(sampling={"batch_size": size}), graph)[1]
    is_warm = config.train.start_from is not None
    half_life = math.ceil(_HALF_LIFE_STEPS / (4 if is_warm else 1) / steps)
    return {
        "model.hidden": (128 if hops else 256) // (1 if graph.is_small else 2),
        "link.hops": hops,
        "link.community": hops > 0,
        "link.negatives": 1024 if graph.is_small else 512,
        "sampling.batch_size": size,
        "train.epochs": _MOST_HALF_LIVES * half_life,
        "train.patience": half_life,
        "train.lr": 0.01 if is_warm else 0.05,
        "train.lr_half_life": float(half_life),
        "train.weight_decay": 0.027 if hops else 0.11,
        "train.average_epochs": math.ceil(_AVERAGE_STEPS / steps),
    }
