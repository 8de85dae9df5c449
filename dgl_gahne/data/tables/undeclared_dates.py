"""Finds date columns that the config should name as `time`: those that a given split follows, and
those of undated tables that reach past the training period.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from dgl_gahne.config.tables import EdgeTable, FromColumn, NodeTable, TableFile, TablesData
from dgl_gahne.data.tables.column import TEXT, Column, Origin
from dgl_gahne.data.tables.column_names import matches
from dgl_gahne.data.tables.ids import positions
from dgl_gahne.data.tables.sources import Sources
from dgl_gahne.data.tables.split import parts_in
from dgl_gahne.data.tables.table import Table, TableLoader
from dgl_gahne.data.tables.times import read_stamps
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import NO_SPLIT, SPLITS, TRAIN
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.timeline import DATES
from dgl_gahne.ops.indices import sample_rows

_MOST_ROWS, _FEWEST_ROWS = 20_000, 10  # fewer held-out rows may come last by chance
_STRAYS = 0.02
_DATES = np.datetime64("1800"), np.datetime64("2100")  # other numbers of four digits are no years
# Where a column fits two orders, either may be meant.
_FORMATS = None, "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y"
_Rows = tuple[Table, np.ndarray]  # some rows of a table, and the split of each


def _load(entry: TableFile, config: TablesData, frames: Mapping[str, Any]) -> Table:
    if entry.file not in frames:
        return TableLoader(Sources(config), []).load_all(entry)
    frame = frames[str(entry.file)]
    frame = frame.reset_index() if any(frame.index.names) else frame
    origin = Origin([entry.title], np.zeros(1, int), np.arange(len(frame)))
    texts = {str(name): cells.astype("string").fillna("") for name, cells in frame.items()}
    return {name: Column(name, pa.array(list(own), TEXT), origin) for name, own in texts.items()}


def _length(table: Table) -> int:
    return max(map(len, table.values()), default=0)


def _named(table: Table, name: str) -> Column:
    return list(table.values())[matches([name], list(table))[0][0]]


def _sampled(table: Table, split: np.ndarray) -> _Rows:
    rows = np.flatnonzero(split != NO_SPLIT)
    rows = rows[sample_rows(len(rows), _MOST_ROWS)]
    return {name: column.take(rows) for name, column in table.items()}, split[rows]


def _readings(parts: list[Table], name: str) -> Iterator[np.ndarray]:
    """The column of all `parts` as dates, in each way that fits nearly all of its cells."""
    for pattern in _FORMATS:
        with suppress(GahneError, KeyError):  # it holds no dates, or one part lacks it
            stamps = np.concatenate([read_stamps(each[name], pattern, False) for each in parts])
            if ((stamps > _DATES[0]) & (stamps < _DATES[1])).sum() > 0.9 * len(stamps):
                yield stamps


def _follows(stamps: np.ndarray, split: np.ndarray) -> bool:
    """Whether the training rows come first, and most of the others are strictly later."""
    dated = ~np.isnat(stamps)
    first, later = (stamps[dated & own].astype(np.int64) for own in (split == TRAIN, split > TRAIN))
    if min(len(first), len(later)) < _FEWEST_ROWS:
        return False
    end = np.quantile(first, 1 - _STRAYS, method="lower")
    return bool((later < end).mean() <= _STRAYS and (later > end).mean() > 0.5)


def _except(names: Iterable[str], ids: list[str | None]) -> list[str]:
    """Long ids can look like Unix time."""
    skipped = {name.casefold() for name in ids if name}
    return [name for name in names if name.casefold() not in skipped]


def _followed(parts: list[_Rows], ids: list[str | None]) -> Iterator[str]:
    """Of the columns that all `parts` have, except those of `ids`."""
    split = np.concatenate([own for _, own in parts])
    # Validation rows may have been drawn from the training period.
    splits = [split, np.where(split == SPLITS.index("test"), split, TRAIN)]
    for name in _except(parts[0][0], ids):
        readings = _readings([table for table, _ in parts], name)
        if any(_follows(stamps, each) for stamps in readings for each in splits):
            yield name


def _of_labels(
    config: TablesData, graph: PreparedGraph, frames: Mapping[str, Any]
) -> Iterator[str]:
    labels, given = config.labels, config.split.column or config.split.train_ids
    if not (labels and graph.labels and given) or config.has_dated_labels:
        return
    ids, split = graph.text_ids(graph.schema.type_number(labels.type)), graph.labels.split
    nodes = config.nodes.get(labels.type)
    entries = {labels.location: ("data.labels", labels.id, labels)} | (
        {nodes.location: (f"data.nodes.{labels.type}", nodes.id, nodes)}
        if nodes and nodes.title
        else {}
    )
    for key, id_column, entry in entries.values():
        table = _load(entry, config, frames)
        rows = np.arange(_length(table))
        rows = positions(_named(table, id_column).text, ids) if id_column else rows
        for name in _followed([_sampled(table, np.append(split, NO_SPLIT)[rows])], [id_column]):
            yield _warning(name, entry, f"{key}.time={name}, and date the edges too")


def _of_links(config: TablesData, graph: PreparedGraph, frames: Mapping[str, Any]) -> Iterator[str]:
    def rows(entry: EdgeTable) -> _Rows:
        table = _load(entry, config, frames)
        if isinstance(entry.split, FromColumn):
            return _sampled(table, parts_in(_named(table, entry.split.column)))
        return _sampled(table, np.full(_length(table), SPLITS.index(entry.split)))

    relations: dict[str, list[EdgeTable]] = {}
    for entry in config.edges:
        if not (entry.time or entry.adjacency_list):
            relations.setdefault(entry.relation_title, []).append(entry)
    for first, *others in relations.values():
        if any(entry.split != "train" for entry in (first, *others)):
            for name in _followed([*map(rows, (first, *others))], first.columns):
                yield _warning(name, first, f"`time: {name}` on its edges")


def _undated(config: TablesData) -> Iterator[tuple[str, TableFile, list[str | None]]]:
    """Each entry whose rows have no date, after its name and before its columns of ids."""

    def row_is_node(entry: EdgeTable, table: NodeTable | None, column: str) -> bool:
        if not (table and table.time and table.location == entry.location):
            return False
        return column.casefold() == str(table.id).casefold()

    for name, table in config.nodes.items():
        if table.title and not table.time:
            yield f"the node type '{name}'", table, [table.id]
    for entry in config.edges:
        ends = entry.src, entry.dst
        by_node = any(row_is_node(entry, config.nodes.get(e.type), e.column) for e in ends)
        if not (entry.time or by_node):
            yield f"the relation '{entry.relation_title}'", entry, [end.column for end in ends]


def _of_undated_tables(
    config: TablesData, graph: PreparedGraph, frames: Mapping[str, Any]
) -> Iterator[str]:
    if not (graph.timeline or graph.links_by_date):
        return
    end = np.datetime64(graph.encoders[DATES]["end"], "us")
    late: dict[object, list[str]] = {}  # by table, which several entries may read
    for title, entry, ids in _undated(config):
        if entry.location not in late:
            table = _load(entry, config, frames)
            table, _ = _sampled(table, np.full(_length(table), TRAIN))
            late[entry.location] = [
                name
                for name in table
                if any((stamps > end).mean() > _STRAYS for stamps in _readings([table], name))
            ]
        for name in _except(late[entry.location], ids):
            yield (
                f"The column '{name}' of {entry.title} has dates after the training period, and "
                f"{title} has no `time`, so its rows count as always known. If they came at "
                f"those dates, set `time: {name}`."
            )


def _warning(name: str, entry: TableFile, advice: str) -> str:
    return (
        f"The split follows the dates in the column '{name}' of {entry.title}, which the config "
        f"does not declare. Later rows can then shape earlier predictions. Set {advice}."
    )


def undeclared_dates(
    config: TablesData, graph: PreparedGraph, frames: Mapping[str, Any] | None
) -> list[str]:
    """Warnings. It reads whole tables, whose unused columns may be anything, so it never fails."""
    found: list[str] = []
    for search in (_of_labels, _of_links, _of_undated_tables):
        with suppress(GahneError, IndexError):
            found += search(config, graph, frames or {})
    return found
