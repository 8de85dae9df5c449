"""The bilinear model's `auto` settings. docs/links.md lists them."""

import math
from collections import Counter
from functools import cache
from typing import Any

from dgl_gahne.config.schema import Config
from dgl_gahne.config.steps import Steps
from dgl_gahne.data.link_split import changed_share, hold_out_links, predicted_relations
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.schema import Schema
from dgl_gahne.inputs.likeness import shared_neighbours

_MOST_MERGED = 8  # relations between two types; spreading cannot tell them apart
_TINY_NODES, _TINY_EDGES = 40_000, 200_000  # twice the width then costs under a second an epoch
_STEPS_IN_PASS, _STEPS_OVER_ALL, _MOST_IN_EPOCH = 8, 5, 4_000_000  # the last in links
_HALF_LIFE_STEPS, _AVERAGE_STEPS, _MOST_HALF_LIVES = 100, 24, 4
_WARM_STEPS, _STEPS_PER_CHANGE = (16, 50), 160  # of a half-life, from an earlier run


def _links(config: Config, graph: PreparedGraph) -> dict[int, int]:
    """For each predicted relation."""
    counts = (graph.whole or graph).edge_counts
    return {c: counts[c] for c in predicted_relations(graph.schema, config.link)}


def link_steps(config: Config, graph: PreparedGraph) -> Steps:
    links = max(sum(_links(config, graph).values()), 1)
    return Steps.of(links, config.sampling.batch_size, _STEPS_OVER_ALL, _MOST_IN_EPOCH)


def _crowded(schema: Schema) -> set[int]:
    """The relations that are one of many between two types, as in a knowledge graph."""
    channels = schema.channels
    ends = {c: frozenset([channels[c].src_type, channels[c].dst_type]) for c in schema.relation_of}
    between = Counter(ends.values())
    return {number for number, types in ends.items() if between[types] > _MOST_MERGED}


def left_unspread(schema: Schema, names: list[str]) -> set[int]:
    """The relations in `link.not_spread`, which has names, or titles such as `a -name- b`."""
    channels = (c for name in names for c in schema.channels_named(name, "link.not_spread"))
    return {schema.relation_of[channel] for channel in channels}


def _names(schema: Schema, relations: set[int]) -> list[str]:
    """For `link.not_spread`. A relation gets its title if its name would take in others too."""
    of_others = {schema.channels[c].relation for c in set(schema.relation_of) - relations}
    own = (schema.channels[c] for c in relations)
    return sorted({str(each) if each.relation in of_others else each.relation for each in own})


def _unfit_to_spread(config: Config, graph: PreparedGraph) -> set[int]:
    """Spreading makes linked nodes alike, which the ends of some relations need not be."""
    relations = {c: graph.schema.channels[c] for c in graph.schema.relation_of}
    predicted, crowded = _links(config, graph), _crowded(graph.schema)
    training_graph = cache(lambda: graph if graph.links else hold_out_links(graph, config.link))

    def is_unfit(number: int) -> bool:
        relation = relations[number]
        if number in crowded:
            return True
        if number not in predicted or relation.src_type != relation.dst_type:
            return False
        if relation.direction != "both":
            return True
        linked, by_chance = shared_neighbours(training_graph(), number)
        return bool(linked < by_chance)

    return set(filter(is_unfit, relations))


def _spreading(config: Config, graph: PreparedGraph) -> tuple[int, list[str]]:
    """`link.hops` and `link.not_spread`. The width and the penalty have to suit most links."""
    link, links, schema = config.link, _links(config, graph), graph.schema
    is_given = "not_spread" in link.model_fields_set
    unfit = left_unspread(schema, link.not_spread) if is_given else _unfit_to_spread(config, graph)
    spreads = 2 * sum(links.get(c, 0) for c in unfit) <= sum(links.values())
    hops = link.hops if "hops" in link.model_fields_set else 2 * spreads
    return hops, _names(schema, unfit) if spreads and hops else []


def _half_life_steps(config: Config, graph: PreparedGraph) -> float:
    """A short schedule is enough for a few new links, and costs some per cent after many."""
    if config.train.start_from is None:
        return _HALF_LIFE_STEPS
    least, most = _WARM_STEPS
    return min(max(least, _STEPS_PER_CHANGE * changed_share(graph, _links(config, graph))), most)


def for_bilinear(config: Config, graph: PreparedGraph) -> dict[str, Any]:
    """Chosen on the validation edges of gowalla, MovieLens and FB15k-237."""
    hops, not_spread = _spreading(config, graph)
    counts, size = _links(config, graph), config.sampling.batch_size
    links = max(sum(counts.values()), 1)
    if size == "auto":
        size = -(-links // (_STEPS_IN_PASS * (1 if graph.is_small else 2)))
    steps = link_steps(config.with_values(sampling={"batch_size": size}), graph).in_epoch
    is_knowledge = 2 * sum(counts.get(c, 0) for c in _crowded(graph.schema)) > links
    is_tiny = graph.num_nodes <= _TINY_NODES and graph.num_edges <= 2 * _TINY_EDGES
    hidden = (128 if hops and not is_tiny else 256) // (1 if graph.is_small else 2)
    half_life_steps = _half_life_steps(config, graph)
    given = config.train.lr_half_life if "lr_half_life" in config.train.model_fields_set else None
    half_life = math.ceil(given or half_life_steps / steps)
    return {
        "model.hidden": 512 if is_knowledge and graph.is_small and not hops else hidden,
        "link.hops": hops,
        "link.not_spread": not_spread,
        "link.relation_loss": 0.5 * is_knowledge,
        "link.community": hops > 0,
        "link.negatives": 1024 if graph.is_small else 512,
        "sampling.batch_size": size,
        "train.epochs": _MOST_HALF_LIVES * half_life,
        "train.patience": half_life,
        "train.lr": 0.03 if config.train.start_from else 0.05,
        "train.lr_half_life": float(half_life),
        "train.weight_decay": 0.018 if hops else 0.12 if is_knowledge else 0.11,
        "train.average_epochs": math.ceil(min(_AVERAGE_STEPS, half_life_steps) / steps),
    }
