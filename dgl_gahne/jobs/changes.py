"""How a changed graph relates to the one that a model was trained on: the matching of ids."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from torch import Tensor

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import NO_SPLIT, SPLITS, Labels
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.structure import coherence
from dgl_gahne.models.base import STRUCTURE, Model, ModelSpec, RowOwners
from dgl_gahne.runtime.console import say
from dgl_gahne.storage import files
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.storage.vector_files import positions_among

_STRUCTURE_CHANNEL = -2
_MOST_NAMED = 6
_WHAT_MAY_CHANGE = "Nodes and edges may change; for anything else, train anew."
_OWNERS = pa.schema([("channel", pa.int32()), ("type", pa.int32()), ("id", pa.large_string())])


def _listed(names: Sequence[object]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(str, names[:_MOST_NAMED])) + (f" and {more:,} more" if more > 0 else "")


def _require_same_names(what: str, trained: Sequence[object], found: Sequence[object]) -> None:
    """The error names only the differences, since a knowledge graph has hundreds of channels."""
    if trained == found:
        return
    before, now = set(trained), set(found)
    gone, new = [n for n in trained if n not in now], [n for n in found if n not in before]
    if not (gone or new):
        moved = [pair for pair in zip(trained, found, strict=True) if pair[0] != pair[1]]
        first, second = map(_listed, zip(*moved, strict=True))
        raise GahneError(
            f"The model was trained with the {what} in the order {first}, and this graph has "
            f"{second}. List the tables and each edge's ends as in training, or train anew."
        )
    causes = [f"The model was trained with the {what} {_listed(gone)}, which this graph lacks."]
    additions = [f"This graph has the {what} {_listed(new)}, which the model does not know."]
    raise GahneError(" ".join([*causes * bool(gone), *additions * bool(new), _WHAT_MAY_CHANGE]))


def require_fit(spec: ModelSpec, graph: PreparedGraph) -> None:
    _require_same_names("node types", spec.schema.node_types, graph.schema.node_types)
    _require_same_names("channels", spec.schema.channels, graph.schema.channels)
    if (spec.history is None) != (graph.timeline is None):
        raise GahneError("The labels must be dated both in training and now, or neither time.")
    for name, before, now in zip(
        graph.schema.node_types, spec.plan.widths, graph.widths, strict=False
    ):
        if before != now:
            raise GahneError(
                f"The model was trained with {name} features of width {before:,}, and this graph's "
                f"have width {now:,}. {_WHAT_MAY_CHANGE}"
            )


def _read(path: Path, *columns: str) -> pa.Table:
    """With the ids as text."""
    try:
        table = pq.read_table(path, columns=list(columns) or None).combine_chunks()
    except (OSError, pa.ArrowInvalid) as error:
        raise GahneError(f"{path} is damaged or missing, so nodes cannot be matched.") from error
    return table.drop_columns("id").append_column("id", table["id"].cast(pa.large_string()))


def _loosely(ids: pa.Array) -> pa.Array:
    """Without what exports and spreadsheets change: letter case, leading zeros and a `.0`."""
    return pc.replace_substring_regex(pc.utf8_lower(ids), r"^0+|\.0+$", "")


def _compare(before: pa.Array, graph: PreparedGraph, node_type: int) -> int:
    """Say what has changed, and refuse what would match nodes wrongly. Counts the known nodes."""
    name, now = graph.schema.node_types[node_type], graph.text_ids(node_type)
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
    return len(now) - len(new)


def structure_owners(graph: PreparedGraph) -> RowOwners:
    return [(_STRUCTURE_CHANNEL, t, np.arange(count)) for t, count in enumerate(graph.counts)]


def write_row_owners(run: RunFolder, model: Model) -> None:
    """`learned_ids.parquet` has a record for each learned row, and then for each of structure."""
    owners = [
        *model.row_owners(),
        *(structure_owners(model.graph) if STRUCTURE in model.tensors() else ()),
    ]
    if owners:
        with files.atomic(run.learned_ids) as partial, pq.ParquetWriter(partial, _OWNERS) as writer:
            for channel, node_type, nodes in owners:
                numbers = [np.full(len(nodes), number, np.int32) for number in (channel, node_type)]
                ids = model.graph.text_ids(node_type, nodes)
                writer.write_table(pa.table([*numbers, ids], schema=_OWNERS))


def compare_nodes(run: RunFolder, spec: ModelSpec, graph: PreparedGraph) -> None:
    """Check the types whose ids matter: those with rows of their own, or with label inputs."""
    saved = (
        _read(run.learned_ids, "type", "id") if run.learned_ids.exists() else _OWNERS.empty_table()
    )
    types = saved["type"].to_numpy()
    before = {t: saved["id"].filter(types == t).unique() for t in np.unique(types).tolist()}
    if spec.known_labels is not None:
        labelled = graph.schema.type_number(spec.task["node_type"])
        before[labelled] = _read(run.predictions, "id")["id"].combine_chunks()
    known = sum(_compare(ids, graph, node_type) for node_type, ids in before.items())
    if before and not known and not any(graph.widths):
        raise GahneError(
            "No node of this graph was in training, and the model has no features to go by. "
            "Include the known neighbours of the new nodes, under the ids that they had."
        )


def match_rows(run: RunFolder, graph: PreparedGraph, owners: RowOwners) -> np.ndarray:
    """For each row of a table on a changed graph, the row that the run has for that id, or -1."""
    owners, rows = list(owners), [np.empty(0, int)]
    saved = _read(run.learned_ids) if owners else _OWNERS.empty_table()
    types = saved["type"].to_numpy()
    channels = (
        saved["channel"].to_numpy() if "channel" in saved.column_names else -np.ones_like(types)
    )
    for channel, node_type, nodes in owners:
        part = np.flatnonzero((channels == channel) & (types == node_type))
        ids = saved["id"].take(part).combine_chunks()
        # The structure is a table of its own, whose records follow the learned rows'.
        if channel == _STRUCTURE_CHANNEL:
            part -= np.count_nonzero(channels != _STRUCTURE_CHANNEL)
        rows.append(np.append(part, -1)[positions_among(graph.text_ids(node_type, nodes), ids)])
    return np.concatenate(rows)


def is_another_graph(
    spec: ModelSpec, graph: PreparedGraph, structure: Tensor, rows: np.ndarray
) -> bool:
    """Whether known ids now stand for other nodes, as when two graphs both count from 0.

    Linked nodes then no longer have similar structure inputs. Only a model with features can do
    anything for such a graph.
    """
    now, before = coherence(graph, structure, rows), spec.coherence or 0
    return any(graph.widths) and now is not None and before > 0.1 and now < before / 4


def _row_keys(rows: pa.Table) -> pa.Array:
    """One text for the id and the time of each dated row."""
    texts = (rows[key].combine_chunks().cast(pa.string()) for key in ("id", "time"))
    return pc.binary_join_element_wise(*texts, " ")


def _no_labels(target: Any, split: np.ndarray) -> Labels:
    name, none = target["node_type"], np.full(len(split), -1)
    if "classes" not in target:
        return Labels(name, [0], none, split, np.full(len(split), np.nan))
    several = np.zeros((len(split), len(target["classes"])), bool)
    return Labels(name, target["classes"], several if target["multi_label"] else none, split)


def with_trained_split(run: RunFolder, target: Any, graph: PreparedGraph) -> PreparedGraph:
    """The split says what the model saw, so it is that of training, and new nodes have none."""
    name, keys = target["node_type"], ["id", "time"] if graph.timeline else ["id"]
    saved = _read(run.predictions, *keys, "split")
    if graph.timeline and graph.labels:
        now = _row_keys(pa.table(graph.label_keys(np.arange(len(graph.labels.split)))))
        before = _row_keys(saved)
    else:
        now, before = graph.text_ids(graph.schema.type_number(name)), saved["id"].combine_chunks()
    names = saved["split"].take(pc.index_in(now, before))
    split = pc.index_in(names, pa.array(SPLITS)).fill_null(NO_SPLIT).to_numpy().astype(np.int8)
    labels = graph.labels
    if labels is None or labels.node_type != name or not labels.classes:
        nodes, times = (labels.nodes, labels.times) if labels else (None, None)
        labels = replace(_no_labels(target, split), nodes=nodes, times=times)
    return replace(graph, labels=replace(labels, split=split), trained_classes=len(labels.classes))
