"""The features of one node type, side by side in one array."""

from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dgl_gahne.config.tables import Feature
from dgl_gahne.data.tables.arrays import load_matrix
from dgl_gahne.data.tables.column import TEXT
from dgl_gahne.data.tables.encoders import (
    Encoder,
    State,
    Vectors,
    check_width,
    column_encoder,
    matrix_encoder,
)
from dgl_gahne.data.tables.kinds import infer_kind
from dgl_gahne.data.tables.sentences import sentence_encoder
from dgl_gahne.data.tables.table import Table, TableLoader
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import NodeSet
from dgl_gahne.storage.files import create_array

_IN_MEMORY_CELLS = 1 << 24
_NAMED_IN_SUMMARY = 30


def add_features(
    nodes: NodeSet,
    node_type: str,
    features: list[Feature],
    table: Table,
    fitted: list[State] | None,
    loader: TableLoader,
    spill: Path,
    sparse: bool,
    listed: int,
    fit_on: np.ndarray | None = None,
) -> list[State]:
    """Set the features of `nodes`, and return a JSON record of each encoder.

    `fitted` is such a result, to be applied again. A large array is mapped from the file `spill`.
    The first `listed` nodes are those of the table, and the rest get zeros. Encoders are fitted
    on all of them, or on those of the mask `fit_on`.
    """
    if fit_on is not None and features and not fit_on[:listed].all():
        if not len(rows := np.flatnonzero(fit_on[:listed])):
            raise GahneError(
                f"No {node_type} node is within the training period, so its features cannot be "
                "encoded. Check its `time`, and `data.split`."
            )
        some, fitted = {name: column.take(rows) for name, column in table.items()}, []
        for feature in features:
            matrix = _matrix(feature.file, listed, loader)[rows] if feature.file else None
            kind, encoder = _encoder(feature, {}, some, matrix, loader, sparse)
            fitted.append(_record(feature, kind, encoder, len(rows)))
    by_name = {feature.name: feature for feature in features}
    records: list[State] = [{"name": name} for name in by_name] if fitted is None else fitted
    expected = [record["name"] for record in records]
    if set(expected) != set(by_name):
        raise GahneError(
            f"The model was trained with the {node_type} features {expected}, and the config now "
            f"lists {list(by_name)}. Restore them, or train again."
        )
    encoders, results, summaries = [], [], []
    for record in records:
        feature = by_name[record["name"]]
        matrix = _matrix(feature.file, listed, loader) if feature.file else None
        kind, encoder = _encoder(feature, record, table, matrix, loader, sparse)
        encoders.append(encoder)
        results.append(
            record if fitted else _record(feature, kind, encoder, 0 if fit_on is None else listed)
        )
        if results[-1].get("empty"):
            loader.notes.append(
                f"{node_type} {feature.name}: left out, as it is empty in the training period"
            )
        filled = f", {encoder.filled:,} cells filled" if encoder.filled else ""
        wide = f"{encoder.width:,} wide"
        if encoder.sparse is not None:
            nodes.sparse[feature.name] = _with_rows(encoder.sparse, nodes.count)
            wide = f"{encoder.sparse.shape[1]:,} wide, sparse"
        summaries.append(f"{feature.name} ({kind}, {wide}{filled})")
        loader.notes.extend(f"{node_type} {feature.name}: {each}" for each in encoder.remarks)
    if unnamed := encoders[_NAMED_IN_SUMMARY:]:
        total = sum(encoder.filled for encoder in unnamed)
        summaries[_NAMED_IN_SUMMARY:] = [f"{len(unnamed):,} more ({total:,} cells filled)"]
    if summaries:
        loader.notes.append(f"{node_type} features: {', '.join(summaries)}")

    bounds = [0, *accumulate(encoder.width for encoder in encoders)]
    check_width(node_type, bounds[-1])
    if bounds[-1]:
        spans = list(pairwise(bounds))
        nodes.feature_spans = dict(zip(expected, spans, strict=True))
        nodes.features = _side_by_side(encoders, spans, listed, nodes.count, spill)
    return results


def _record(feature: Feature, kind: str, encoder: Encoder, rows: int) -> State:
    """`rows` counts the nodes of the training period, and is 0 where there is no such period."""
    record = {"name": feature.name, "kind": kind, "state": encoder.state}
    empty = not encoder.width if kind == "vector" else encoder.filled == rows
    return record | {"empty": True} if rows and feature.column and empty else record


def _encoder(
    feature: Feature, record: State, table: Table, matrix: Any, loader: TableLoader, sparse: bool
) -> tuple[str, Encoder]:
    """And the feature's kind."""
    state = record.get("state")
    if feature.file:
        return "vector", matrix_encoder(feature.file, matrix, sparse, state)
    column = table[feature.name]
    if record.get("empty"):  # no weight knows its later values, which may be of any kind
        column = replace(column, cells=pa.repeat(pa.scalar("", TEXT), len(column)), typed=None)
    if feature.encoder:
        return "text", sentence_encoder(feature.encoder, column, loader.sources, state)
    if state and "probe" in state:
        raise GahneError(f"'{feature.name}' had an `encoder` in training. Restore it.")
    kind = record.get("kind") or feature.kind or infer_kind(feature, column, not sparse)
    return kind, column_encoder(kind, feature, column, sparse, state)


def _with_rows(matrix: Any, count: int) -> Any:
    if matrix.shape[0] < count:
        matrix = matrix.copy()
        matrix.resize(count, matrix.shape[1])
    return matrix


def _matrix(file: str, count: int, loader: TableLoader) -> Any:
    path = loader.sources.find_one(file)
    matrix = load_matrix(path)
    if matrix.shape[0] != count:
        raise GahneError(
            f"{path} has {matrix.shape[0]:,} rows for {count:,} nodes. Give it one row a "
            "node, in the order of the node table."
        )
    return matrix


def _side_by_side(
    encoders: list[Encoder], spans: list[tuple[int, int]], listed: int, count: int, spill: Path
) -> np.ndarray:
    first, *others = encoders
    if not others and isinstance(first, Vectors) and first.usable_as_is and listed == count:
        return first.matrix
    half = all(isinstance(each, Vectors) and each.matrix.dtype == np.float16 for each in encoders)
    shape, dtype = (count, spans[-1][1]), np.float16 if half else np.float32
    if shape[0] * shape[1] <= _IN_MEMORY_CELLS:
        out = np.zeros(shape, dtype)
    else:
        try:
            out = create_array(spill, shape, dtype)
        except OSError as error:
            raise GahneError(
                f"Cannot write {shape[0]:,} x {shape[1]:,} features to {spill.parent}: {error}. "
                "Free some space, move `data.cache`, or use fewer features."
            ) from error
    for encoder, (start, stop) in zip(encoders, spans, strict=True):
        encoder.write(out[:listed, start:stop])
    return out
