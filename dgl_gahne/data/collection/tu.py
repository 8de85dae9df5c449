"""The `tu` data source: text files with a line an edge, a node or a graph, numbered from 1."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dgl_gahne.config.sources import TuData
from dgl_gahne.config.tables import LabelTable, TableFile
from dgl_gahne.data.collection import GRAPH
from dgl_gahne.data.collection.assemble import assemble, read_kinds
from dgl_gahne.data.tables.column import TEXT, Column
from dgl_gahne.data.tables.ids import NodeIndex
from dgl_gahne.data.tables.patterns import matching
from dgl_gahne.data.tables.sources import Sources
from dgl_gahne.data.tables.table import TableLoader
from dgl_gahne.data.tables.target import Target
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import GraphData

_NEEDED, _OPTIONAL = ("A", "graph_indicator"), ("node_labels", "graph_labels")
_UNREAD = "edge_labels", "node_attributes", "edge_attributes"


def _names(config: TuData, sources: Sources, parts: tuple[str, ...]) -> dict[str, str]:
    """The files of those parts that are needed or present."""
    nested = f"{config.name}/{config.name}"  # as the published zip files unpack
    stem = nested if sources.has(f"{nested}_A.txt") else config.name
    names = {part: f"{stem}_{part}.txt" for part in parts}
    return {part: name for part, name in names.items() if part in _NEEDED or sources.has(name)}


def source_files(config: TuData, labels_optional: bool = False) -> list[Path]:
    sources = Sources(config)
    names = _names(config, sources, _NEEDED + _OPTIONAL)
    id_files = config.split.id_files if "graph_labels" in names else ()
    return sources.find_all(list(names.values()), id_files, labels_optional)


def _positions(column: Column, count: int, what: str) -> np.ndarray:
    """Numbers from 1 to `count`, as positions from 0."""
    complaint = f"is not the number of a {what}: expected a whole number from 1 to {count:,}."
    try:
        numbers = column.text.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        column.require(matching(column.text, r"^[0-9]{1,18}$"), complaint)
        raise
    column.require((numbers >= 1) & (numbers <= count), complaint)
    return numbers - 1


def _require_lines(column: Column, file: str, count: int, what: str) -> None:
    if len(column) != count:
        raise GahneError(
            f"{file} has {len(column):,} lines, and the graph indicator file has {count:,} "
            f"{what}s. It needs one line a {what}."
        )


def read(config: TuData, scratch: Path, encoders: dict[str, Any] | None = None) -> GraphData:
    loader = TableLoader(Sources(config), [])
    names = _names(config, loader.sources, _NEEDED + _OPTIONAL)
    for unread in _names(config, loader.sources, _UNREAD).values():
        loader.notes.append(f"{unread} is not read")

    def options(part: str) -> dict[str, Any]:
        # Not at commas: some data sets give a node several numbers, which together are its kind.
        return {"file": names[part], "header": False, "separator": "," if part == "A" else "|"}

    def load(part: str, *columns: str) -> list[Column]:
        return list(loader.load(TableFile(**options(part)), columns).values())

    (indicator,) = load("graph_indicator", "0")
    graph_of = _positions(indicator, len(indicator), "graph")
    ends = load("A", "0", "1")
    edges = np.stack([_positions(end, len(graph_of), "node") for end in ends])
    ends[1].require(
        graph_of[edges[0]] == graph_of[edges[1]],
        f"is a node of another graph than the edge's first, by {names['graph_indicator']}.",
    )
    kinds = None
    if "node_labels" in names:
        (column,) = load("node_labels", "0")
        _require_lines(column, names["node_labels"], len(graph_of), "node")
        kinds = read_kinds(column, loader.notes)
    ids = pa.array(np.arange(graph_of.max(initial=-1) + 1) + 1).cast(TEXT)
    data = assemble(ids, graph_of, edges, kinds, config.directed, loader.notes)
    if "graph_labels" in names:
        labels = LabelTable(**options("graph_labels"), type=GRAPH, column="0")
        if target := Target.load(labels, None, loader, optional=encoders is not None):
            _require_lines(target.cells.column, labels.title, len(ids), "graph")
            data.labels = target.labels(config.split, NodeIndex(GRAPH, ids, False, loader.notes))
    return data
