"""The label column: loaded before the nodes are known, as it may name some, and resolved after."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pyarrow as pa

from dgl_gahne.config.tables import LabelTable, NodeTable, Split
from dgl_gahne.data.ranges import numeric_labels, one_class
from dgl_gahne.data.tables.column import Column, Items
from dgl_gahne.data.tables.column_names import MissingColumnError
from dgl_gahne.data.tables.ids import NodeIndex, collect, positions
from dgl_gahne.data.tables.labels import read_labels, read_numbers
from dgl_gahne.data.tables.node_column import NodeColumn
from dgl_gahne.data.tables.sources import MissingFileError
from dgl_gahne.data.tables.spelling import doubts, examples
from dgl_gahne.data.tables.split import read_split
from dgl_gahne.data.tables.table import TableLoader
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import TRAIN, Labels


@dataclass(frozen=True)
class Target:
    """Reads the labels and the split."""

    config: LabelTable
    node_table: NodeTable | None  # of the labelled type
    loader: TableLoader
    optional: bool  # for a trained model, which drops the labels that no longer fit
    cells: NodeColumn

    @classmethod
    def load(
        cls,
        config: LabelTable | None,
        node_table: NodeTable | None,
        loader: TableLoader,
        optional: bool,
    ) -> "Target | None":
        if config is None:
            return None
        try:
            # Two reads of one file give its rows in one order, which a database does not promise.
            same = node_table and node_table.location == config.location
            if (
                config.id is None
                and node_table
                and (not same or loader.sources.is_database(config))
            ):
                loader.sources.require_order(config, f"the {config.type} nodes")
                if node_table.title:
                    loader.sources.require_order(node_table, config.title)
            cells = NodeColumn.load(config, config.column, loader)
        except (MissingFileError, MissingColumnError) as error:
            if not optional:
                raise
            loader.notes.append(f"labels: left out. {error}")
            return None
        return cls(config, node_table, loader, optional, cells)

    @property
    def mentions(self) -> list[Items]:
        return [self.cells.ids] if self.cells.ids else []

    @property
    def names_nodes(self) -> bool:
        """Whether an id that only a label has is a node. A dated row asks for its prediction."""
        return not self.optional or bool(self.config.time)

    def refuse_among(self, inputs: Iterable[Column], use: str) -> None:
        own = self.cells.column
        if any(column.slots & own.slots for column in inputs):
            raise GahneError(
                f"The column '{own.name}' of {self.config.title} is the label, and also {use}. "
                "The model would read the answer from it: take it out there."
            )

    def labels(self, split: Split, index: NodeIndex, numeric: bool = False) -> Labels | None:
        config, cells, notes = self.config, self.cells, self.loader.notes
        if self.optional:
            index = replace(index, drop_unknown=True)
            if cells.ids is None and len(cells.column) != len(index) - index.added:
                notes.append(f"labels: left out, as {config.title} no longer has one row a node")
                return None
        if numeric:
            numbers = read_numbers(config, cells.column, cells.nodes(index), index)
            values = one_class(numbers)
        else:
            classes, values = read_labels(config, cells.column, cells.nodes(index), index, notes)
        tables = config, self.node_table
        parts = read_split(split, tables, values, index, self.loader, self.optional)
        if not self.optional and TRAIN not in parts:
            raise GahneError(
                f"No {index.node_type} is both labelled and in the training split. Check the "
                f"column '{config.column}' of {config.title}, and `data.split`."
            )
        if numeric:
            return numeric_labels(index.node_type, numbers, parts)
        return Labels(index.node_type, classes, values, parts)


def mentioned_ids(
    node_type: str, ends: list[Items], target: Target | None, notes: list[str]
) -> pa.Array:
    """The nodes of a type without a table: all that an edge or a label names."""
    ids = collect([items.values for items in ends])
    # A label must not bring back a node that the changed edges no longer have.
    if target and target.cells.ids and target.names_nodes:
        labelled, file = target.cells.ids.values, target.config.title
        isolated = labelled.filter(positions(labelled, ids) < 0)
        if len(ids) and 0 < len(isolated) == len(labelled):
            raise GahneError(
                f"None of the {len(labelled):,} ids of {file} is in an edge: they look like "
                f"{examples(labelled)}, and the edges' like {examples(ids)}. Check "
                "`data.labels.id` and `data.labels.type`."
            )
        if len(isolated):
            notes.append(
                f"{file}: {len(isolated):,} ids are in no edge and become isolated "
                f"{node_type} nodes: {examples(isolated)}"
            )
            ids = collect([ids, isolated])
    notes += doubts(ids, f"{node_type} ids")
    return ids
