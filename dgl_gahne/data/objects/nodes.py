"""Ids, features and labels from the node data of a DGL graph."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from dgl_gahne.config.tables import Split
from dgl_gahne.data.objects.relations import as_array, chosen_keys
from dgl_gahne.data.objects.source import GraphSource
from dgl_gahne.data.ranges import numeric_labels, one_class
from dgl_gahne.data.splits import has_label, strata_of, stratified_split
from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.data import NO_SPLIT, SPLITS, Labels, NodeSet

_VALUES_IN_CHUNK = 1 << 22
USUAL_MASKS = (["train_mask"], ["val_mask", "valid_mask"], ["test_mask"])


def stored_keys(graph: Any) -> dict[str, Collection[str]]:
    return {node_type: list(graph.nodes[node_type].data) for node_type in graph.ntypes}


def _ids(node_type: str, given: Any, count: int) -> pa.Array:
    try:
        ids = pa.array(given.tolist() if hasattr(given, "tolist") else list(given))
    except (TypeError, OverflowError, pa.ArrowException) as error:
        raise GahneError(f"ids: those of {node_type} must be all text or all integers.") from error
    if len(ids) != count:
        raise GahneError(f"ids: {node_type} has {count:,} nodes and {len(ids):,} ids.")
    if count and (ids.null_count or ids.type not in (pa.string(), pa.int64())):
        raise GahneError(f"ids: those of {node_type} must be all text or all integers.")
    if len(ids.unique()) < count:
        repeated = next(each for each in ids.value_counts().to_pylist() if each["counts"] > 1)
        raise GahneError(f"ids: two {node_type} nodes have the id {repeated['values']!r}.")
    return ids if count else ids.cast(pa.string())


def _features(node_type: str, key: str, values: np.ndarray) -> np.ndarray:
    if values.ndim > 2:
        raise GahneError(
            f"features: '{key}' of {node_type} is {list(values.shape)}; expected [nodes, width]."
        )
    values = values[:, None] if values.ndim == 1 else values
    with np.errstate(over="ignore"):
        values = values if values.dtype == np.float16 else values.astype(np.float32, copy=False)
    step = max(1, _VALUES_IN_CHUNK // max(values.shape[1], 1))
    for start in range(0, len(values), step):
        finite = np.isfinite(values[start : start + step]).all(axis=1)
        if not finite.all():
            raise GahneError(
                f"features: '{key}' of {node_type} node {start + finite.argmin()} is not finite. "
                "Fill such values, for example with torch.nan_to_num."
            )
    return values


def read_nodes(source: GraphSource, notes: list[str]) -> dict[str, NodeSet]:
    graph, stored, features = source.graph, stored_keys(source.graph), source.features
    if features == GraphSource.features and not any(features in keys for keys in stored.values()):
        features = None  # only the default key may be absent
        notes.append(f"no node type has '{GraphSource.features}', so the graph has no features")
    nodes = {node_type: NodeSet(graph.num_nodes(node_type)) for node_type in graph.ntypes}
    for node_type, key in chosen_keys("features", features, stored).items():
        values = as_array(graph.nodes[node_type].data[key])
        if key == source.labels:
            raise GahneError(f"features: '{key}' is the label. The model would read the answer.")
        nodes[node_type].features = found = _features(node_type, key, values)
        nodes[node_type].feature_spans = {key: (0, found.shape[1])}
    for node_type, given in source.ids.items():
        if node_type not in nodes:
            raise GahneError(f"ids: the graph has no '{node_type}'. {suggest(node_type, nodes)}")
        nodes[node_type].ids = _ids(node_type, given, nodes[node_type].count)
    return nodes


def _classes(values: np.ndarray, key: str) -> tuple[list[int], np.ndarray]:
    """The classes, and values as `Labels` holds them."""
    if values.ndim == 2 and values.shape[1] > 1:
        values = np.nan_to_num(values)
        if not np.isin(values, (0, 1)).all():
            raise GahneError(f"labels: '{key}' has several columns, so it must hold only 0 and 1.")
        return list(range(values.shape[1])), values.astype(bool)
    if values.size != len(values):
        raise GahneError(f"labels: '{key}' has the shape {values.shape}; expected [nodes].")
    values = values.reshape(-1)
    known = values >= 0
    whole = np.nan_to_num(values[known], posinf=0).astype(np.int64)
    if (whole != values[known]).any():
        raise GahneError(f"labels: '{key}' holds fractions, and a class is a whole number.")
    positions = np.full(len(values), -1)
    classes, positions[known] = np.unique(whole, return_inverse=True)
    return classes.tolist(), positions


def _numbers(array: np.ndarray, key: str) -> np.ndarray:
    if array.size != len(array):
        raise GahneError(f"labels: regression takes one number a node, and '{key}' has more.")
    numbers = array.reshape(-1).astype(np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _given_split(keys: Any, node_type: str, data: Any, count: int) -> np.ndarray:
    split = np.full(count, NO_SPLIT, np.int8)
    for code, key in enumerate(keys):
        if key is None:
            continue
        chosen_keys("split", {node_type: key}, {node_type: list(data)})
        mask = as_array(data[key]).reshape(-1)
        if len(mask) != count or not np.isin(mask, (0, 1)).all():
            raise GahneError(f"split: '{key}' must hold true or false for each {node_type}.")
        if len(twice := np.flatnonzero((mask != 0) & (split != NO_SPLIT))):
            raise GahneError(
                f"split: {node_type} node {twice[0]} is in both '{keys[split[twice[0]]]}' and "
                f"'{key}' ({len(twice):,} nodes are in two masks)."
            )
        split[mask != 0] = code
    return split


def _drawn_split(shares: Any, values: np.ndarray, known: np.ndarray, nodes: NodeSet) -> np.ndarray:
    try:
        train, valid = shares
        drawn = Split.model_validate({"train": train, "valid": valid})
    except (TypeError, ValueError):
        raise GahneError(
            f"split: expected three mask keys, or two shares like (0.6, 0.2), found {shares!r}."
        ) from None
    labelled = np.flatnonzero(known)
    ids = labelled.tolist() if nodes.ids is None else nodes.ids.take(labelled).to_pylist()
    split = np.full(nodes.count, NO_SPLIT, np.int8)
    split[labelled] = stratified_split(
        list(map(str, ids)), strata_of(values[labelled]), drawn.train, drawn.valid, drawn.seed
    )
    return split


def read_labels(
    source: GraphSource, nodes: dict[str, NodeSet], notes: list[str], numeric: bool = False
) -> Labels:
    key, wanted = source.labels, source.labelled_type
    assert key is not None
    owners = chosen_keys("labels", {wanted: key} if wanted else key, stored_keys(source.graph))
    if len(owners) > 1:
        raise GahneError(f"labels: {', '.join(owners)} all have '{key}'. Set `labelled_type`.")
    (node_type,) = owners
    data = source.graph.nodes[node_type].data
    if numeric:
        values = one_class(numbers := _numbers(as_array(data[key]), key))
    else:
        classes, values = _classes(as_array(data[key]), key)
    known = has_label(values)

    parts: Any = source.split
    if parts is None:
        parts = [next((key for key in keys if key in data), None) for keys in USUAL_MASKS]
        if not any(parts):
            parts = Split.model_fields["train"].default, Split.model_fields["valid"].default
            notes.append(f"{node_type} has no train_mask, so a stratified split is drawn")
    masks = isinstance(parts, list | tuple) and all(isinstance(p, str | None) for p in parts)
    if masks and len(parts) == len(SPLITS):
        split = _given_split(parts, node_type, data, len(values))
        if unlabelled := np.count_nonzero(split[~known] != NO_SPLIT):
            notes.append(f"{unlabelled:,} nodes in a mask have no label, and are left out of it")
        split[~known] = NO_SPLIT
    else:
        split = _drawn_split(parts, values, known, nodes[node_type])
    if numeric:
        return numeric_labels(node_type, numbers, split)
    return Labels(node_type, classes, values, split)
