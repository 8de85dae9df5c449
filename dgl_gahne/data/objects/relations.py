"""The relations of a DGL graph, each edge once.

DGL's layers need reverse edges, so most graphs have them already. A channel adds its own, and
would count those twice.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from dgl_gahne.data.objects.source import Keys
from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.data import Relation
from dgl_gahne.graph.schema import is_directed

_NAMED_AS_REVERSE = re.compile(r"(?i)(^|[\W_])(rev|inv|reversed?|inverse)($|[\W_])|[\W_]by$")
# Pairs of edge types, as JSON: one that is kept, and one that repeats it backwards. A relation
# that holds each of its own edges in both directions is paired with itself.
Mirrors = list[list[list[str]]]


def as_array(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def chosen_keys(what: str, keys: Keys, stored: Mapping[str, Collection[str]]) -> dict[str, str]:
    """The key for each node type or relation that has one; `stored` lists the keys they hold."""
    if isinstance(keys, str):
        found = {owner: keys for owner, present in stored.items() if keys in present}
        if not found:
            offer = suggest(keys, sorted({key for present in stored.values() for key in present}))
            raise GahneError(f"{what}: the graph has no data under '{keys}'. {offer}")
        return found
    for owner, key in (keys or {}).items():
        if owner not in stored:
            raise GahneError(f"{what}: the graph has no '{owner}'. {suggest(owner, stored)}")
        if key not in stored[owner]:
            raise GahneError(f"{what}: '{owner}' has no '{key}'. {suggest(key, stored[owner])}")
    return dict(keys or {})


def read_relations(graph: Any, weights: Keys) -> list[Relation]:
    stored = defaultdict(set)
    if "coo" not in graph.formats()["created"] + graph.formats()["not created"]:
        graph = graph.formats("coo")  # a copy: only this format lists the edges in their order
    for edge_type in graph.canonical_etypes:
        stored[edge_type[1]].update(graph.edges[edge_type].data)
    keys = chosen_keys("weights", weights, dict(stored))
    relations = []
    for edge_type in graph.canonical_etypes:
        name, data, weight = edge_type[1], graph.edges[edge_type].data, None
        src, dst = map(as_array, graph.edges(etype=edge_type))
        if name in keys and keys[name] in data:
            weight = as_array(data[keys[name]]).astype(np.float32).reshape(-1)
            if len(weight) != len(src) or not (np.isfinite(weight) & (weight > 0)).all():
                raise GahneError(
                    f"weights: '{keys[name]}' of '{name}' must hold one finite number above 0 for "
                    "each edge."
                )
        relations.append(Relation(edge_type[0], name, edge_type[2], src, dst, weight))
    return relations


def _edge_type(relation: Relation) -> list[str]:
    return [relation.src_type, relation.name, relation.dst_type]


def _sorted_edges(src: np.ndarray, dst: np.ndarray, weight: np.ndarray | None) -> list[np.ndarray]:
    pairs = src.astype(np.int64) << 32 | dst
    if weight is None:
        return [np.sort(pairs)]
    order = np.lexsort((weight, pairs))
    return [pairs[order], weight[order]]


def _mirrors(relation: Relation, other: Relation) -> bool:
    """Weights are compared where both have them: `dgl.AddReverse` leaves them out by default."""
    opposite = (relation.src_type, relation.dst_type) == (other.dst_type, other.src_type)
    if not opposite or len(relation.src) != len(other.src):
        return False
    # A sum of products is the same in either direction, and spares most of the sorting.
    checksums = [(each.src.astype(np.int64) * each.dst).sum() for each in (relation, other)]
    if checksums[0] != checksums[1]:
        return False
    forward = _sorted_edges(relation.src, relation.dst, relation.weight)
    backward = _sorted_edges(other.dst, other.src, other.weight)
    return all(map(np.array_equal, forward, backward))


def find_mirrors(
    relations: list[Relation], directed: Collection[str], preferred: Collection[str] = ()
) -> Mirrors:
    """Of two that mirror each other, the one with weights is kept, or else the one asked for."""

    def rank(relation: Relation) -> tuple[int, ...]:
        name = relation.name
        unasked = name not in preferred, name not in directed
        return relation.weight is None, *unasked, len(_NAMED_AS_REVERSE.findall(name))

    waiting = sorted((each for each in relations if len(each.src)), key=rank)
    pairs = []
    while waiting:
        relation = waiting.pop(0)
        partner = next((i for i, other in enumerate(waiting) if _mirrors(relation, other)), None)
        if partner is not None:
            pairs.append([_edge_type(relation), _edge_type(waiting.pop(partner))])
        if not is_directed(relation.name, directed) and _mirrors(relation, relation):
            pairs.append([_edge_type(relation)] * 2)
    return pairs


def kept_names(names: Collection[str], mirrors: Mirrors, relations: list[Relation]) -> list[str]:
    """`names`, with each dropped reverse called by the name of the relation that is kept."""
    dropped = {tuple(repeat): kept[1] for kept, repeat in mirrors if kept != repeat}
    left = {each.name for each in relations if tuple(_edge_type(each)) not in dropped}
    other = {repeat[1]: kept for repeat, kept in dropped.items() if repeat[1] not in left}
    return list(dict.fromkeys(other.get(name, name) for name in names))


def _one_direction(relation: Relation) -> Relation:
    """Some ways of adding reverse edges double the self-loops too, which then all come in pairs."""
    keep, loops = relation.src <= relation.dst, np.flatnonzero(relation.src == relation.dst)
    keys = [each[loops] for each in (relation.weight, relation.src) if each is not None]
    order = np.lexsort(keys)
    if all(np.array_equal(key[order[::2]], key[order[1::2]]) for key in keys):
        keep[loops[order[1::2]]] = False
    weight = None if relation.weight is None else relation.weight[keep]
    return replace(relation, src=relation.src[keep], dst=relation.dst[keep], weight=weight)


def without_mirrors(relations: list[Relation], mirrors: Mirrors) -> list[Relation]:
    """`mirrors` may be those of the graph that a model was trained on, so they are checked."""
    by_type = {tuple(_edge_type(relation)): relation for relation in relations}
    for kept, repeat in ((tuple(kept), tuple(repeat)) for kept, repeat in mirrors):
        if kept not in by_type or repeat not in by_type:
            continue
        if not _mirrors(by_type[kept], by_type[repeat]):
            raise GahneError(
                f"In training, '{repeat[1]}' held the reverse of every edge of '{kept[1]}', and "
                "in this graph it does not. Add each new edge in both directions."
            )
        if kept == repeat:
            by_type[kept] = _one_direction(by_type[kept])
        else:
            del by_type[repeat]
    return list(by_type.values())


def describe_mirrors(mirrors: Mirrors, kept: list[Relation]) -> Iterator[str]:
    for relation, repeat in mirrors:
        if relation == repeat:
            yield f"'{relation[1]}' holds each edge in both directions, which counts once"
        else:
            yield f"'{repeat[1]}' is the reverse of '{relation[1]}', so they are one channel"
    present = {tuple(_edge_type(relation)) for relation in kept}
    for other in kept:
        name = _NAMED_AS_REVERSE.sub("", other.name)
        if name != other.name and (other.dst_type, name, other.src_type) in present:
            yield (
                f"'{other.name}' is not exactly the reverse of '{name}' in its edges or weights, "
                "so they are two channels"
            )
