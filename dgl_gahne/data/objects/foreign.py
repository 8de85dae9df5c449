"""PyG's and NetworkX's graphs as DGL graphs. Neither library is imported."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch

from dgl_gahne.data.tables.formats.cells import as_text
from dgl_gahne.errors import GahneError
from dgl_gahne.runtime.dgl_import import dgl

EdgeType = tuple[str, str, str]
_ONLY_TYPE, _ONLY_RELATION = "node", "edge"
_TYPE_KEYS = ("type", "node_type", "ntype")
_RELATION_KEYS = ("type", "edge_type", "etype", "relation")


@dataclass
class Converted:
    """A DGL graph, and what its tensors cannot hold."""

    graph: Any
    ids: dict[str, list[Any]] = field(default_factory=dict)
    # For each node type and key that holds text, the texts that its numbers stand for.
    texts: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # other keys of the nodes


def _heterograph(edges: Mapping[EdgeType, Any], counts: Mapping[str, int]) -> Any:
    if not edges:
        raise GahneError("The graph has no edges.")
    for (src, name, dst), ends in edges.items():
        for node_type, nodes in zip((src, dst), ends, strict=True):
            if len(nodes) and not 0 <= nodes.min() <= nodes.max() < counts.get(node_type, 0):
                raise GahneError(
                    f"'{name}' has edges to nodes outside the {counts.get(node_type, 0):,} of "
                    f"'{node_type}'. Check its edge_index, and that type's num_nodes."
                )
    every_type = {end: 0 for src, _, dst in edges for end in (src, dst)} | dict(counts)
    return dgl.heterograph({key: tuple(ends) for key, ends in edges.items()}, every_type)


def _rows(store: Any, count: int) -> dict[str, torch.Tensor]:
    """The store's arrays that have a row for each of its nodes or edges."""
    arrays = {
        key: torch.as_tensor(value).detach().cpu()
        for key, value in store.items()
        if isinstance(value, torch.Tensor)
        or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")
    }
    return {
        key: array if array.layout == torch.strided else array.to_dense()
        for key, array in arrays.items()
        if array.shape[:1] == (count,) and key != "edge_index"
    }


def _from_pyg(data: Any) -> Converted:
    if hasattr(data, "node_types") and hasattr(data, "metadata"):
        nodes, links = dict(data.node_items()), dict(data.edge_items())
    else:
        nodes = {_ONLY_TYPE: data.node_stores[0]}
        links = {(_ONLY_TYPE, _ONLY_RELATION, _ONLY_TYPE): data.edge_stores[0]}
    edges = {}
    for edge_type, store in links.items():
        if "edge_index" not in store or len(store["edge_index"]) != 2:
            raise GahneError(f"'{edge_type[1]}' needs an edge_index of the shape [2, edges].")
        edges[edge_type] = torch.as_tensor(np.asarray(store["edge_index"].cpu())).long()
    if unsized := [name for name, store in nodes.items() if store.num_nodes is None]:
        raise GahneError(f"Set num_nodes of '{unsized[0]}': nothing tells how many there are.")
    counts = {name: int(store.num_nodes) for name, store in nodes.items()}
    for (src, _, dst), ends in edges.items():  # types that only edges name
        for node_type, numbers in zip((src, dst), ends, strict=True):
            if node_type not in nodes and len(numbers):
                counts[node_type] = max(counts.get(node_type, 0), int(numbers.max()) + 1)
    graph = _heterograph(edges, counts)
    for name, store in nodes.items():
        arrays = _rows(store, counts[name])
        for key in {"x", "y"} & set(store.keys()) - set(arrays):
            raise GahneError(f"'{key}' of '{name}' needs a row for each of {counts[name]:,} nodes.")
        graph.nodes[name].data.update(arrays)
    for edge_type, store in links.items():
        graph.edges[edge_type].data.update(_rows(store, edges[edge_type].shape[1]))
    return Converted(graph)


def _column(owner: str, key: str, values: list[Any]) -> tuple[torch.Tensor, list[str]]:
    """An attribute's values, NaN where it is missing; and the texts that they number, if any."""
    known = [
        value is not None and (not isinstance(value, float) or value == value) for value in values
    ]
    given = [value for value, has in zip(values, known, strict=True) if has]
    texts: list[str] = []
    if any(isinstance(value, str) for value in given):
        texts = sorted(set(map(as_text, given)))
        numbers = {text: number for number, text in enumerate(texts)}
        given = [numbers[as_text(value)] for value in given]
    try:
        rows = np.array([np.asarray(value, float) for value in given])
    except (TypeError, ValueError, RuntimeError) as error:
        raise GahneError(
            f"'{key}' of '{owner}' must be a number, or as many numbers for each: {error}"
        ) from error
    column = np.full((len(values), *rows.shape[1:]), np.nan)
    column[known] = rows
    return torch.from_numpy(column), texts


def _kinds(attributes: list[Any], keys: Collection[str], only: str, what: str) -> list[str]:
    key = next((key for key in keys if any(key in each for each in attributes)), None)
    if key is None:
        return [only] * len(attributes)
    if lacking := sum(key not in each for each in attributes):
        raise GahneError(f"{lacking:,} {what} have no '{key}', and the others have. Give all one.")
    return [str(each[key]) for each in attributes]


def _from_networkx(network: Any, keys: Collection[str], masks: Collection[str]) -> Converted:
    members: dict[str, list[Any]] = defaultdict(list)
    places = {}
    types = _kinds(list(network.nodes.values()), _TYPE_KEYS, _ONLY_TYPE, "nodes")
    for node, node_type in zip(network.nodes, types, strict=True):
        places[node] = node_type, len(members[node_type])
        members[node_type].append(node)
    links: dict[EdgeType, list[Any]] = defaultdict(list)
    found = list(network.edges(data=True))
    names = _kinds([each for *_, each in found], _RELATION_KEYS, _ONLY_RELATION, "edges")
    for (one, other, attributes), name in zip(found, names, strict=True):
        ends = [places[one], places[other]]
        # An undirected edge may be listed from either end, and is still of one relation.
        (src, start), (dst, end) = ends if network.is_directed() else sorted(ends)
        links[src, name, dst].append((start, end, attributes))
    edges = {key: torch.tensor([edge[:2] for edge in own]).T for key, own in links.items()}
    result = Converted(_heterograph(edges, {name: len(own) for name, own in members.items()}))

    for node_type, nodes in members.items():
        whole = all(isinstance(node, Integral) for node in nodes)
        result.ids[node_type] = [int(node) if whole else str(node) for node in nodes]
        present = {key for node in nodes for key in network.nodes[node]}
        result.unread += map(str, present - {*keys, *_TYPE_KEYS})
        for key in present & {*keys}:
            values = [network.nodes[n].get(key, False if key in masks else None) for n in nodes]
            result.graph.nodes[node_type].data[key], texts = _column(node_type, key, values)
            if texts:
                result.texts[node_type, key] = texts
    for edge_type, own in links.items():
        for key in {key for *_, attributes in own for key in attributes} & {*keys}:
            # NetworkX counts an edge without a weight as 1. Text is no weight, and is left out.
            values = [attributes.get(key, 1) for *_, attributes in own]
            if all(isinstance(value, Real) for value in values):
                result.graph.edges[edge_type].data[key] = torch.tensor(list(map(float, values)))
    return result


def as_dgl(graph: Any, keys: Collection[str] = (), masks: Collection[str] = ()) -> Converted:
    """NetworkX attributes may be anything, so only `keys`, which include `masks`, are read."""
    if hasattr(graph, "canonical_etypes"):
        return Converted(graph)
    return _from_pyg(graph) if hasattr(graph, "edge_stores") else _from_networkx(graph, keys, masks)
