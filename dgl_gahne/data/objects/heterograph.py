"""From a user's graph object to a prepared graph, which is named by its content."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from dgl_gahne.config.schema import Config, DataConfig
from dgl_gahne.data.objects.foreign import Converted
from dgl_gahne.data.objects.keys import node_keys, settled, unread_keys
from dgl_gahne.data.objects.nodes import read_labels, read_nodes
from dgl_gahne.data.objects.relations import (
    describe_mirrors,
    find_mirrors,
    kept_names,
    read_relations,
    without_mirrors,
)
from dgl_gahne.data.objects.source import GraphSource
from dgl_gahne.data.prepare import home_of, open_or_build
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import GraphData, Labels
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.storage import cache, files

_KEYS = ("features", "labels", "labelled_type", "split", "weights")


def _content_hash(array: np.ndarray | None) -> list[Any] | None:
    if array is None:
        return None
    content = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).data)
    return [array.dtype.str, array.shape, content.hexdigest()]


def _fingerprint(data: GraphData, directed: Collection[str]) -> str:
    parts: list[Any] = [directed]
    for name, nodes in data.nodes.items():
        ids = None if nodes.ids is None else nodes.ids.to_pylist()
        parts += [name, nodes.count, ids, _content_hash(nodes.features)]
    for each in data.relations:
        arrays = each.src.astype(np.int32), each.dst.astype(np.int32), each.weight
        parts += [each.src_type, each.name, each.dst_type, *map(_content_hash, arrays)]
    if labels := data.labels:
        parts += [labels.node_type, labels.classes]
        parts += map(_content_hash, (labels.values, labels.split))
        parts += [] if labels.numbers is None else [_content_hash(labels.numbers)]
    return files.digest(parts)


def _wants_labels(source: GraphSource, trained: bool) -> bool:
    """Any sign that labels were meant makes their absence an error, unless the model is trained."""
    present = node_keys(source.graph)
    if source.labels is None or trained:
        return source.labels in present
    named = source.labels != GraphSource.labels or source.labelled_type or source.split
    return bool(named or {source.labels, "train_mask"} & present)


def _require_like_training(source: GraphSource, trained: dict[str, Any]) -> None:
    """Either slip would give wrong embeddings of the right shape."""
    if differing := set(trained["named"]) ^ set(source.ids):
        raise GahneError(
            f"Nodes are matched by id, so '{min(differing)}' needs ids both in training and now, "
            "or neither time. Pass GraphSource(graph, ids=...) as in training."
        )
    if bool(source.weights) != bool(weights := trained["keys"]["weights"]):
        raise GahneError(f"The model was trained with weights={weights!r}. Pass that now too.")


def _name_classes(labels: Labels, source: GraphSource, converted: Converted) -> None:
    if texts := converted.texts.get((labels.node_type, str(source.labels))):
        if labels.numbers is not None:
            raise GahneError(f"labels: regression needs numbers, and '{source.labels}' is text.")
        labels.classes = [texts[int(number)] for number in labels.classes]


def with_kept_names(config: Config, graph: Any) -> Config:
    """Of a relation and its reverse only one is kept, and the config may name either, or both."""
    directed, linked = config.data.directed, config.link.relations
    if not directed and not linked:
        return config
    source, _ = settled(graph, None)
    relations = read_relations(source.graph, source.weights)
    mirrors = find_mirrors(relations, directed, linked or ())
    return config.with_values(
        data={} if directed == "all" else {"directed": kept_names(directed, mirrors, relations)},
        link={"relations": kept_names(linked, mirrors, relations)} if linked else {},
    )


def read(
    graph: Any,
    directed: Collection[str],
    trained: dict[str, Any] | None = None,
    preferred: Collection[str] = (),
    numeric: bool = False,
) -> GraphData:
    """`graph` is a graph or a `GraphSource`; `trained` holds a trained model's encoders."""
    source, converted = settled(graph, trained["keys"] if trained else None)
    if trained:
        _require_like_training(source, trained)
    notes: list[str] = []
    nodes, relations = read_nodes(source, notes), read_relations(source.graph, source.weights)
    mirrors = trained["mirrors"] if trained else find_mirrors(relations, directed, preferred)
    relations = without_mirrors(relations, mirrors)
    notes += describe_mirrors(mirrors, relations)
    wanted = _wants_labels(source, bool(trained))
    labels = read_labels(source, nodes, notes, numeric) if wanted else None
    if labels:
        _name_classes(labels, source, converted)
    for node_type, key in converted.texts:
        if key in nodes[node_type].feature_spans:
            raise GahneError(
                f"features: '{key}' of {node_type} is text. Give it as a table's column."
            )
    if unread := unread_keys(source, converted):
        notes.append(
            f"node data that is not read: {', '.join(map(repr, unread[:20]))}. To use it, pass "
            "GraphSource(graph, features=..., labels=...)"
        )
    keys = {name: getattr(source, name) for name in _KEYS}
    encoders = {"keys": keys, "mirrors": mirrors, "named": list(source.ids)}
    return GraphData(nodes, relations, labels, encoders=encoders, notes=notes)


def prepare_heterograph(
    config: DataConfig,
    graph: Any,
    fitted_on: str | None = None,
    trained: Any = None,
    preferred: Collection[str] = (),
) -> PreparedGraph:
    data = read(graph, config.directed, trained, preferred, config.numeric_labels)
    # Graphs of one shape share a home, so a changed graph replaces its earlier store.
    home = home_of(config, "memory", [[r.src_type, r.name, r.dst_type] for r in data.relations])
    with cache.locked(home / "lock"):
        fingerprint = _fingerprint(data, config.directed)
        stored = open_or_build(home, fingerprint, config.directed, lambda _: data, fitted_on)
        # The same content may have been stored from other keys, or with other reverse edges.
        graph = replace(stored, encoders=data.encoders, notes=data.notes)
    return graph
