"""Settles which keys of a user's graph hold its features and labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dgl_gahne.data.objects.foreign import Converted, as_dgl
from dgl_gahne.data.objects.nodes import USUAL_MASKS, stored_keys
from dgl_gahne.data.objects.source import GraphSource

# Where the default key is absent, the first of these that is present takes its place.
_USUAL = {
    "features": ("feat", "x", "feats", "features", "feature"),
    "labels": ("label", "y", "labels"),
}


def node_keys(graph: Any) -> set[str]:
    return {key for keys in stored_keys(graph).values() for key in keys}


def _masks(source: GraphSource) -> list[str]:
    given = source.split if isinstance(source.split, list | tuple) else ()
    return [key for key in given if isinstance(key, str)] or [k for p in USUAL_MASKS for k in p]


def _named(source: GraphSource) -> list[str]:
    named = (source.features, source.labels, source.weights)
    keys = [k for each in named for k in (each.values() if isinstance(each, Mapping) else [each])]
    return [key for key in keys if key] + _masks(source)


def settled(graph: Any, trained: dict[str, Any] | None) -> tuple[GraphSource, Converted]:
    """A source of a DGL graph. `trained` holds the keys of training, if a model is trained."""
    bare = not isinstance(graph, GraphSource)
    source = GraphSource(graph, **trained or {}) if bare else graph
    open_to = {name: keys for name, keys in _USUAL.items() if getattr(source, name) == keys[0]}
    if trained:  # the model must find what it had, and nothing else
        earlier = {name: trained[name] for name, keys in open_to.items() if trained[name] in keys}
        source, open_to = replace(source, **earlier), {}
    usual = [key for keys in open_to.values() for key in keys]
    converted = as_dgl(source.graph, _named(source) + usual, _masks(source))
    present = node_keys(converted.graph)
    changes: dict[str, Any] = {"graph": converted.graph, "ids": converted.ids | dict(source.ids)}
    for name, keys in open_to.items():
        changes[name] = next((key for key in keys if key in present), keys[0])
    if bare and source.split and all(isinstance(part, str | None) for part in source.split):
        # Its masks may be gone since training, like its labels.
        changes["split"] = [key if key in present else None for key in source.split]
    return replace(source, **changes), converted


def unread_keys(source: GraphSource, converted: Converted) -> list[str]:
    """Node data that may have been meant as features or labels."""
    keys = node_keys(source.graph) | set(converted.unread)
    return sorted(key for key in keys - set(_named(source)) if not key.startswith("_"))
