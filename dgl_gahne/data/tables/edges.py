"""Edge tables to relations."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from dgl_gahne.config.tables import EdgeTable, FromColumn
from dgl_gahne.data.tables.column import Column, Items
from dgl_gahne.data.tables.ids import NodeIndex
from dgl_gahne.data.tables.patterns import matching
from dgl_gahne.data.tables.split import parts_in
from dgl_gahne.data.tables.table import Table, TableLoader
from dgl_gahne.data.tables.times import read_times
from dgl_gahne.graph.data import NO_SPLIT, SPLITS, TEST, TRAIN, VALID, HeldOutEdges, Relation
from dgl_gahne.graph.timeline import ALWAYS

Part = tuple[int, Relation]  # TRAIN, VALID or TEST, and some of a relation's edges there
_WHOLE_LINES = {"header": False, "separator": "\x1f", "quoting": False}  # no text has that one


def load_edges(config: EdgeTable, loader: TableLoader) -> Table:
    if not config.adjacency_list:
        return loader.load(config, config.columns)
    lines = loader.load(config.model_copy(update=_WHOLE_LINES), ["0"])["0"]
    words = pc.utf8_split_whitespace(lines.text)
    first, others = pc.list_element(words, 0), pc.list_slice(words, 1)
    return {"0": replace(lines, cells=first), "1": replace(lines, name="1", cells=others)}


@dataclass(frozen=True)
class EdgeList:
    """The edges of one config entry, before the nodes have numbers."""

    config: EdgeTable
    src: Items
    dst: Items
    row_count: int
    row_weights: np.ndarray | None  # [rows]
    names: list[str]
    # [rows]: 3 * the position in `names` + the split. One number if the config gives both.
    row_groups: np.ndarray
    row_times: np.ndarray | None  # [rows]

    @classmethod
    def of(cls, config: EdgeTable, table: Table, notes: list[str]) -> "EdgeList":
        with ThreadPoolExecutor() as pool:  # Arrow numbers the ids without the GIL
            ends = config.src, config.dst
            src, dst = pool.map(lambda end: table[end.column].items(end.list_separator), ends)
        row_count = len(table[config.src.column])
        has_src, has_dst = np.zeros((2, row_count), bool)
        has_src[src.rows] = has_dst[dst.rows] = True
        has_edge = has_src & has_dst
        if empty := np.count_nonzero(~has_edge):
            notes.append(
                f"{config.relation_title}: {empty:,} rows of {config.title} make no edge, as "
                f"{config.src.column} or {config.dst.column} is empty (the first is at "
                f"{Path(src.origin.of(int(has_edge.argmin()))).name})"
            )
        weights = None if config.weight is None else _weights(table[config.weight], has_edge)
        names, numbers = _names(config.name, table, has_edge)
        groups = np.asarray(len(SPLITS) * numbers + _parts(config.split, table, has_edge))
        times = read_times(config, table, notes, has_edge)
        return cls(config, src, dst, row_count, weights, names, groups, times)

    def numbered(self, indexes: dict[str, NodeIndex]) -> Iterator[Part]:
        config = self.config
        src = indexes[config.src.type].find(self.src, f"{config.title}, {config.src.column}")
        dst = indexes[config.dst.type].find(self.dst, f"{config.title}, {config.dst.column}")
        rows = self.src.rows
        if not (np.array_equal(rows, self.dst.rows) and np.diff(rows).all()):
            src_items, dst_items = self._pairs()
            src, dst, rows = src[src_items], dst[dst_items], rows[src_items]
        known = (src >= 0) & (dst >= 0)
        src, dst, rows = src[known], dst[known], rows[known]
        for group, chosen in self._groups(rows):
            name, part = self.names[group // len(SPLITS)], group % len(SPLITS)
            weight = None if self.row_weights is None else self.row_weights[rows[chosen]]
            time = None if self.row_times is None else self.row_times[rows[chosen]]
            ends = src[chosen], dst[chosen]
            yield part, Relation(config.src.type, name, config.dst.type, *ends, weight, time)

    def _groups(self, rows: np.ndarray) -> list[tuple[int, np.ndarray | slice]]:
        """Each of `row_groups`, with the positions of its edges among those of `rows`."""
        if not self.row_groups.ndim:
            return [(int(self.row_groups), slice(None))]
        order = np.argsort(self.row_groups[rows], kind="stable")
        groups, starts = np.unique(self.row_groups[rows[order]], return_index=True)
        return list(zip(groups.tolist(), np.split(order, starts)[1:], strict=True))

    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each source item with each destination item of its row."""
        dst_counts = np.bincount(self.dst.rows, minlength=self.row_count)
        partners = dst_counts[self.src.rows]  # [source items]
        first_partner = (dst_counts.cumsum() - dst_counts)[self.src.rows]
        first_pair = partners.cumsum() - partners
        src_items = np.repeat(np.arange(len(partners)), partners)
        return src_items, np.arange(len(src_items)) + (first_partner - first_pair)[src_items]


def _weights(column: Column, has_edge: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        weights = column.numbers().astype(np.float32)
    column.require(
        ~has_edge | (np.isfinite(weights) & (weights > 0)),
        "is no edge weight: a weight is a finite number above 0. Correct or delete the row, or "
        "take `weight` out of the config.",
    )
    return weights


def _names(
    given: str | FromColumn, table: Table, has_edge: np.ndarray
) -> tuple[list[str], np.ndarray | int]:
    """The relations, sorted so that the rows' order does not matter, and each row's."""
    if isinstance(given, str):
        return [given], 0
    column = table[given.column]
    column.require(~has_edge | ~matching(column.text, "^$"), "names no relation. Fill it in.")
    names = column.text.unique().sort()
    return names.to_pylist(), pc.index_in(column.text, names).to_numpy()


def _parts(given: str | FromColumn, table: Table, has_edge: np.ndarray) -> np.ndarray | int:
    if isinstance(given, str):
        return SPLITS.index(given)
    parts = parts_in(table[given.column])
    complaint = "is not a split. Write train, valid or test."
    table[given.column].require(~has_edge | (parts != NO_SPLIT), complaint)
    return parts


def _joined(key: tuple[str, str, str], parts: list[Relation]) -> Relation:
    src = np.concatenate([np.empty(0, np.int32), *(part.src for part in parts)])
    dst = np.concatenate([np.empty(0, np.int32), *(part.dst for part in parts)])
    weight = None
    if any(part.weight is not None for part in parts):
        weight = np.concatenate(
            [np.ones(len(p.src), np.float32) if p.weight is None else p.weight for p in parts]
        )
    time = None
    if any(part.time is not None for part in parts):
        time = np.concatenate(
            [np.full(len(p.src), ALWAYS) if p.time is None else p.time for p in parts]
        )
    return Relation(*key, src, dst, weight, time)


def merge(parts: list[Part]) -> tuple[list[Relation], dict[str, HeldOutEdges]]:
    """One relation for all entries that share a name and both types, and any given split."""
    groups: dict[tuple[str, str, str], list[list[Relation]]] = {}
    for part, edges in parts:
        key = edges.src_type, edges.name, edges.dst_type
        groups.setdefault(key, [[] for _ in SPLITS])[part].append(edges)
    held_out = {}
    for part in sorted({part for part, _ in parts} & {VALID, TEST}):
        joined = [_joined(key, own[part]) for key, own in groups.items()]
        held_out[SPLITS[part]] = HeldOutEdges.joined(joined)
    return [_joined(key, own[TRAIN]) for key, own in groups.items()], held_out
