"""Columns that give a value for each node, as labels and splits do."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dgl_gahne.config.tables import LabelTable, NodeTable
from dgl_gahne.data.tables.column import Column, Items
from dgl_gahne.data.tables.ids import NodeIndex
from dgl_gahne.data.tables.patterns import matching
from dgl_gahne.data.tables.table import Table, TableLoader
from dgl_gahne.errors import GahneError


@dataclass(frozen=True)
class NodeColumn:
    """A column that says something about nodes, and the ids that tell which."""

    column: Column
    ids: Items | None  # None: a row a node
    file: str | None

    @classmethod
    def load(cls, config: LabelTable | NodeTable, name: str, loader: TableLoader) -> "NodeColumn":
        return cls.of(config, name, loader.load(config, [config.id, name]))

    @classmethod
    def of(cls, config: LabelTable | NodeTable, name: str, table: Table) -> "NodeColumn":
        column = table[name]
        if config.id is None:
            return cls(column, None, config.title)
        ids = table[config.id]
        has_id = ~matching(ids.text, "^$")
        if not has_id.all():
            has_id[np.setdiff1d(np.arange(len(ids)), column.items().rows)] = True
            ids.require(has_id, f"is no id for the row's {name}. Give it an id, or delete it.")
        return cls(column, ids.items(), config.title)

    def nodes(self, index: NodeIndex) -> np.ndarray:
        """[rows] the node that each row is about, or -1."""
        if self.ids is None:
            if len(self.column) != (listed := len(index) - index.added):
                raise GahneError(
                    f"{self.file} has {len(self.column):,} rows for {listed:,} "
                    f"{index.node_type} nodes. Give it one row a node, or set `id` to its column "
                    "of ids."
                )
            return np.arange(listed)
        nodes = np.full(len(self.column), -1)
        nodes[self.ids.rows] = index.find(self.ids, str(self.file))
        return nodes


def one_each(
    nodes: np.ndarray, choices: np.ndarray, index: NodeIndex, complaint: Callable[[int, int], str]
) -> np.ndarray:
    """[nodes of the type] each one's choice, or -1. Two entries that disagree are an error."""
    chosen = np.full(len(index), -1)
    chosen[nodes] = choices
    if len(disputed := nodes[chosen[nodes] != choices]):
        entries = np.flatnonzero(nodes == disputed[0])
        other = entries[choices[entries] != choices[entries[0]]][0]
        raise GahneError(
            f"The {index.node_type} {index.ids[disputed[0]].as_py()!r} "
            + complaint(int(entries[0]), int(other))
        )
    return chosen
