"""The `collection` data source: an edge table with a graph column, and perhaps a node table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dgl_gahne.config.sources import CollectionData, GraphEdges, GraphNodes
from dgl_gahne.data.collection import GRAPH
from dgl_gahne.data.collection.assemble import assemble, read_kinds
from dgl_gahne.data.tables.column import Column, Items
from dgl_gahne.data.tables.ids import NodeIndex, collect, positions
from dgl_gahne.data.tables.sources import Sources
from dgl_gahne.data.tables.suspect_ids import refuse_rounded
from dgl_gahne.data.tables.table import TableLoader
from dgl_gahne.data.tables.target import Target, mentioned_ids
from dgl_gahne.graph.data import GraphData
from dgl_gahne.ops.indices import distinct, positions_in

_NO_NODE = -1


def source_files(config: CollectionData, labels_optional: bool = False) -> list[Path]:
    sources = Sources(config)
    target = [config.labels, *config.split.id_files] if config.labels else []
    return sources.find_all(list(map(sources.address, config.entries)), target, labels_optional)


def _single_values(column: Column, needed: str = "") -> Items:
    """`needed` names what every row must have."""
    items = column.items()
    counts = np.bincount(items.rows, minlength=len(column))
    column.require(counts <= 1, "is a list. Give each of its items a row.")
    column.require((counts > 0) | (not needed), f"is no {needed}. Fill it in, or delete the row.")
    return items


@dataclass(frozen=True)
class _Mentions:
    """A column of nodes, beside the column of their graphs."""

    column: Column
    nodes: Items
    graphs: Items

    def keys(self, graph_ids: pa.Array, node_ids: pa.Array) -> np.ndarray:
        """[rows]: one integer for a graph and a node id, since ids repeat from graph to graph."""
        graphs = positions(self.graphs.values, graph_ids)[self.graphs.codes].astype(np.int64)
        nodes, rows = positions(self.nodes.values, node_ids)[self.nodes.codes], self.nodes.rows
        keys = np.full(len(graphs), _NO_NODE)
        keys[rows] = graphs[rows] << 32 | nodes
        return keys


def _load_ends(config: GraphEdges, loader: TableLoader) -> list[_Mentions]:
    table = loader.load(config, [config.graph, config.src, config.dst])
    graphs = _single_values(table[config.graph], "graph id")
    return [_Mentions(table[e], _single_values(table[e]), graphs) for e in (config.src, config.dst)]


def _load_nodes(config: GraphNodes, loader: TableLoader) -> tuple[_Mentions, Column]:
    table = loader.load(config, [config.graph, config.id, config.kind])
    ids, graphs = table[config.id], _single_values(table[config.graph], "graph id")
    return _Mentions(ids, _single_values(ids, "node id"), graphs), table[config.kind]


def _kinds_by_node(
    column: Column, nodes: np.ndarray, notes: list[str]
) -> tuple[pa.Array, np.ndarray]:
    """`nodes` has the node of each row, and every node has a row."""
    names, by_row = read_kinds(column, notes)
    kinds = by_row[np.unique(nodes, return_index=True)[1]]
    column.require(
        kinds[nodes] == by_row, "is not the kind that an earlier row gives this node. Delete one."
    )
    return names, kinds


def read(
    config: CollectionData, scratch: Path, encoders: dict[str, Any] | None = None
) -> GraphData:
    loader = TableLoader(Sources(config), [])
    notes, target = loader.notes, Target.load(config.labels, None, loader, encoders is not None)
    mentions, kind_column = _load_ends(config.edges, loader), None
    if config.nodes:
        listed, kind_column = _load_nodes(config.nodes, loader)
        mentions.append(listed)
        if target:
            target.refuse_among([kind_column], "the kind of the nodes")
    graph_columns = [each.graphs for each in mentions[1:]]  # the two ends share theirs
    refuse_rounded([*graph_columns, *(target.mentions if target else ())])
    refuse_rounded([each.nodes for each in mentions])
    graph_ids = mentioned_ids(GRAPH, graph_columns, target, notes)
    node_ids = collect([each.nodes.values for each in mentions])

    keys = [each.keys(graph_ids, node_ids) for each in mentions]
    nodes = distinct(keys[2] if config.nodes else np.concatenate(keys))
    nodes = nodes[nodes != _NO_NODE]
    numbers = [positions_in(own, nodes) for own in keys]
    kinds = None
    if config.nodes and kind_column is not None:
        for end, own, found in zip(mentions[:2], keys, numbers, strict=False):
            end.column.require(
                (found >= 0) | (own == _NO_NODE),
                f"is not among the nodes that {config.nodes.title} lists for this row's graph. "
                "Correct it, or add it there.",
            )
        kinds = _kinds_by_node(kind_column, numbers[2], notes)
    edges = np.stack(numbers[:2])
    whole = (edges >= 0).all(axis=0)
    if lacking := np.count_nonzero(~whole):
        notes.append(f"{lacking:,} rows of {config.edges.title} make no edge, as an end is empty")
    data = assemble(graph_ids, nodes >> 32, edges[:, whole], kinds, config.directed, notes)
    if target:
        data.labels = target.labels(config.split, NodeIndex(GRAPH, graph_ids, False, notes))
    data.notes = list(dict.fromkeys(notes))  # a file may be read for its edges and its labels
    return data
