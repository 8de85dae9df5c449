"""How a changed graph relates to the one that a model was trained on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import NO_SPLIT, SPLITS, Labels
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.classifier import Target
from dgl_gahne.models.trained import ModelSpec
from dgl_gahne.runtime.console import say
from dgl_gahne.storage import files
from dgl_gahne.storage.run_folder import RunFolder

_IDS = pa.schema([("type", pa.int32()), ("id", pa.large_string())])


def _require_equal(what: str, trained: Sequence[object], found: Sequence[object]) -> None:
    if trained != found:
        before, now = (", ".join(map(str, names)) for names in (trained, found))
        raise GahneError(
            f"The model was trained with the {what} {before}, and this graph has {now}. "
            "Nodes and edges may change; for anything else, train anew."
        )


def require_schema(trained: Schema, graph: PreparedGraph) -> None:
    _require_equal("node types", trained.node_types, graph.schema.node_types)
    _require_equal("channels", trained.channels, graph.schema.channels)


def require_fit(spec: ModelSpec, graph: PreparedGraph) -> None:
    require_schema(spec.schema, graph)
    _require_equal("feature widths", spec.plan.widths, graph.widths)


def _read(path: Path, *columns: str) -> pa.Table:
    try:
        return pq.read_table(path, columns=list(columns))
    except (OSError, pa.ArrowInvalid) as error:
        raise GahneError(f"{path} is damaged or missing, so nodes cannot be matched.") from error


def _as_text(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    ids = ids.cast(pa.large_string())
    return ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids


def _all_ids(graph: PreparedGraph, node_type: int) -> pa.Array:
    return _as_text(graph.ids(node_type, np.arange(graph.counts[node_type])))


def _loosely(ids: pa.Array) -> pa.Array:
    """Without what exports and spreadsheets change: letter case, leading zeros and a `.0`."""
    return pc.replace_substring_regex(pc.utf8_lower(ids), r"^0+|\.0+$", "")


def _match(before: pa.Array, graph: PreparedGraph, node_type: int) -> np.ndarray:
    """Each node's position in `before`, or -1.

    Says what has changed, and refuses what would match nodes wrongly.
    """
    name, now = graph.schema.node_types[node_type], _all_ids(graph, node_type)
    positions = pc.index_in(now, before)
    new, gone = now.filter(positions.is_null()), before.filter(pc.invert(pc.is_in(before, now)))
    if node_type not in graph.named_ids and len(gone):
        raise GahneError(
            f"'{name}' has no ids, so its nodes are matched by number, and {len(gone):,} are gone: "
            "the others' numbers may have shifted. Train with ids, or only add nodes at the end."
        )
    twins = pc.index_in(_loosely(new), _loosely(gone))
    if 2 * (respelled := len(twins) - twins.null_count) > len(gone):
        old, current = gone[twins.drop_null()[0].as_py()], new.filter(twins.is_valid())[0]
        raise GahneError(
            f"{respelled:,} ids of '{name}' are spelled differently than in training, such as "
            f"'{current}' for '{old}', and would lose what was learned. Write them as they were."
        )
    say(f"  changes  {name}: {len(now) - len(new):,} known, {len(new):,} new, {len(gone):,} gone")
    return np.asarray(positions.fill_null(-1))


def _learned_ids(run: RunFolder) -> dict[int, pa.Array]:
    """By node type, each id once and in the file's order."""
    saved = _read(run.learned_ids, "type", "id")
    return {
        node_type: saved["id"].filter(pc.equal(saved["type"], node_type)).unique()
        for node_type in saved["type"].unique().to_pylist()
    }


def write_vector_ids(run: RunFolder, graph: PreparedGraph, names: Iterable[str]) -> None:
    """For a model that holds a vector for each node of these types, in their order."""
    with files.atomic(run.learned_ids) as partial, pq.ParquetWriter(partial, _IDS) as writer:
        for node_type in map(graph.schema.type_number, names):
            ids = _all_ids(graph, node_type)
            writer.write_table(pa.table([np.full(len(ids), node_type, np.int32), ids], schema=_IDS))


def match_vectors(run: RunFolder, graph: PreparedGraph, name: str) -> np.ndarray:
    """For each node of a type, its row in the vectors of `write_vector_ids`, or -1."""
    node_type = graph.schema.type_number(name)
    before = _learned_ids(run).get(node_type, pa.array([], pa.large_string()))
    return _match(before, graph, node_type)


def compare_nodes(run: RunFolder, spec: ModelSpec, graph: PreparedGraph) -> None:
    """Check the types whose ids matter: those with learned rows or with label inputs."""
    before = _learned_ids(run) if spec.plan.has_learned else {}
    if spec.known_labels is not None and spec.target is not None:
        labelled = graph.schema.type_number(spec.target.node_type)
        before[labelled] = _as_text(_read(run.predictions, "id")["id"])
    known = sum((_match(ids, graph, node_type) >= 0).sum() for node_type, ids in before.items())
    if before and not known and not spec.plan.has_fixed:
        raise GahneError(
            "No node of this graph was in training, and the model has no features to go by. "
            "Include the known neighbours of the new nodes, under the ids that they had."
        )


def with_trained_split(run: RunFolder, target: Target, graph: PreparedGraph) -> PreparedGraph:
    """The split says what the model saw, so it is that of training, and new nodes have none."""
    saved = _read(run.predictions, "id", "split")
    ids = _all_ids(graph, graph.schema.type_number(target.node_type))
    names = saved["split"].take(pc.index_in(ids, _as_text(saved["id"])))
    split = pc.index_in(names, pa.array(SPLITS)).fill_null(NO_SPLIT).to_numpy().astype(np.int8)
    labels = graph.labels
    if labels is None or labels.node_type != target.node_type or not labels.classes:
        shape = (len(ids), len(target.classes))
        values = np.zeros(shape, bool) if target.multi_label else np.full(len(ids), -1)
        labels = Labels(target.node_type, target.classes, values, split)
    return replace(graph, labels=replace(labels, split=split), trained_classes=len(labels.classes))
