"""Node tables to ids."""

import numpy as np
import pyarrow as pa

from dgl_gahne.config.tables import NodeTable
from dgl_gahne.data.tables.arrays import load_matrix
from dgl_gahne.data.tables.column import TEXT, Items
from dgl_gahne.data.tables.ids import distinct, positions
from dgl_gahne.data.tables.patterns import matching
from dgl_gahne.data.tables.suspect_ids import refuse_rounded
from dgl_gahne.data.tables.table import Table, TableLoader
from dgl_gahne.data.tables.times import read_times


def read_nodes(config: NodeTable, loader: TableLoader) -> tuple[pa.Array, Table, np.ndarray | None]:
    """The ids in the order of the rows, the columns that become features, and any times."""
    if config.id is None:
        count = load_matrix(loader.sources.find_one(config.features[0].name)).shape[0]
        return pa.array(np.arange(count)).cast(TEXT), {}, None
    features = [feature.column for feature in config.features if feature.column]
    if config.title and (arrays := [feature.file for feature in config.features if feature.file]):
        loader.sources.require_order(config, arrays[0])
    table = loader.load(config, [config.id, *features, config.time])
    column = table[config.id]
    column.require(~matching(column.text, "^$"), "is no id. Give the row an id, or delete it.")
    items = Items.of(column.text, np.arange(len(column)), column.origin)
    refuse_rounded([items])
    ids = distinct(items.values)
    if len(ids) < len(column):
        if config.features or config.time:
            column.require(
                positions(column.text, column.text) == np.arange(len(column)),
                "is also the id of an earlier row. Delete one, or set "
                f"`unique_by: {config.id}` to read only the first.",
            )
        loader.notes.append(f"{config.title}: {len(column) - len(ids):,} rows repeat an id")
    times = read_times(config, table, loader.notes)
    return ids, {name: table[name] for name in features}, times
