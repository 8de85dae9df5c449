"""Says whose each learned row is, so that a changed graph finds its rows by id."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from torch import Tensor

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.learned import LearnedColumns
from dgl_gahne.storage import files

_SCHEMA = pa.schema([("channel", pa.int32()), ("type", pa.int32()), ("id", pa.large_string())])


def write_learned_ids(path: Path, graph: PreparedGraph, columns: LearnedColumns) -> None:
    """One record for each row of the table, in its order."""
    with files.atomic(path) as partial, pq.ParquetWriter(partial, _SCHEMA) as writer:
        for channel, node_type, nodes in columns.owners():
            owner = [np.full(len(nodes), number, np.int32) for number in (channel, node_type)]
            ids = graph.ids(node_type, nodes).cast(pa.large_string())
            writer.write_table(pa.table([*owner, ids], schema=_SCHEMA))


def match_rows(path: Path, table: Tensor, graph: PreparedGraph, columns: LearnedColumns) -> Tensor:
    """The trained `table`, rearranged for `graph`.

    A new node's rows are zero, like those of any node that training never reached. Its embedding
    then comes from its known neighbours.
    """
    saved = pq.read_table(path)
    saved_channels, saved_types = saved["channel"].to_numpy(), saved["type"].to_numpy()
    matched = torch.zeros(columns.rows, table.shape[1])
    start = 0
    for channel, node_type, nodes in columns.owners():
        rows = np.flatnonzero((saved_channels == channel) & (saved_types == node_type))
        ids = graph.ids(node_type, nodes).cast(pa.large_string())
        found = pc.index_in(ids, saved["id"].take(rows).combine_chunks()).fill_null(-1).to_numpy()
        known = np.flatnonzero(found >= 0)
        matched[start + known] = table[rows[found[known]]]
        start += len(nodes)
    return matched
