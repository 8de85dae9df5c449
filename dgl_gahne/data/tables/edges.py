"""Edge tables to relations."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dgl_gahne.config.tables import EdgeTable
from dgl_gahne.data.tables.column import Column, Items
from dgl_gahne.data.tables.ids import NodeIndex
from dgl_gahne.data.tables.table import Table
from dgl_gahne.graph.data import Relation


@dataclass(frozen=True)
class EdgeList:
    """The edges of one config entry, before the nodes have numbers."""

    config: EdgeTable
    src: Items
    dst: Items
    row_count: int
    row_weights: np.ndarray | None  # [rows]

    @classmethod
    def of(cls, config: EdgeTable, table: Table, notes: list[str]) -> "EdgeList":
        src, dst = (table[end.column].items(end.list_separator) for end in (config.src, config.dst))
        row_count = len(table[config.src.column])
        has_src, has_dst = np.zeros((2, row_count), bool)
        has_src[src.rows] = has_dst[dst.rows] = True
        has_edge = has_src & has_dst
        if empty := np.count_nonzero(~has_edge):
            notes.append(
                f"{config.name}: {empty:,} rows of {config.title} make no edge, as "
                f"{config.src.column} or {config.dst.column} is empty (the first is at "
                f"{Path(src.origin.of(int(has_edge.argmin()))).name})"
            )
        weights = None if config.weight is None else _weights(table[config.weight], has_edge)
        return cls(config, src, dst, row_count, weights)

    def numbered(self, indexes: dict[str, NodeIndex]) -> Relation:
        config = self.config
        src = indexes[config.src.type].find(self.src, f"{config.title}, {config.src.column}")
        dst = indexes[config.dst.type].find(self.dst, f"{config.title}, {config.dst.column}")
        rows = self.src.rows
        if not (np.array_equal(rows, self.dst.rows) and np.diff(rows).all()):
            src_items, dst_items = self._pairs()
            src, dst, rows = src[src_items], dst[dst_items], rows[src_items]
        known = (src >= 0) & (dst >= 0)
        weight = None if self.row_weights is None else self.row_weights[rows[known]]
        return Relation(
            config.src.type, config.name, config.dst.type, src[known], dst[known], weight
        )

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


def merge(relations: list[Relation]) -> list[Relation]:
    """One relation for all entries that share a name and both types."""
    groups: dict[tuple[str, str, str], list[Relation]] = {}
    for relation in relations:
        groups.setdefault((relation.src_type, relation.name, relation.dst_type), []).append(
            relation
        )
    merged = []
    for key, parts in groups.items():
        src = np.concatenate([part.src for part in parts])
        dst = np.concatenate([part.dst for part in parts])
        weight = None
        if any(part.weight is not None for part in parts):
            weight = np.concatenate(
                [np.ones(len(p.src), np.float32) if p.weight is None else p.weight for p in parts]
            )
        merged.append(Relation(*key, src, dst, weight))
    return merged
