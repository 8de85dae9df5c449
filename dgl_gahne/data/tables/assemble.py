"""From the tables of a config to a graph."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dgl_gahne.config.tables import TablesData
from dgl_gahne.data.tables.column import Items
from dgl_gahne.data.tables.dating import Dating
from dgl_gahne.data.tables.edges import EdgeList, load_edges, merge
from dgl_gahne.data.tables.features import add_features
from dgl_gahne.data.tables.ids import NodeIndex, with_unknown
from dgl_gahne.data.tables.nodes import read_nodes
from dgl_gahne.data.tables.sources import Sources
from dgl_gahne.data.tables.suspect_ids import refuse_rounded, suspect_id_notes
from dgl_gahne.data.tables.table import TableLoader
from dgl_gahne.data.tables.target import Target, mentioned_ids
from dgl_gahne.graph.data import GraphData, NodeSet
from dgl_gahne.graph.timeline import ALWAYS, DATES


def assemble(
    config: TablesData, sources: Sources, scratch: Path, fitted: dict[str, Any] | None
) -> GraphData:
    notes: list[str] = []
    loader = TableLoader(sources, notes)
    labelled_table = config.nodes.get(config.labels.type) if config.labels else None
    target = Target.load(config.labels, labelled_table, loader, optional=fitted is not None)

    trained = None if fitted is None else fitted.get(DATES, {})
    dating = Dating(config, trained, notes) if config.is_dated or trained else None

    edge_lists = []
    for entry in config.edges:
        table = load_edges(entry, loader)
        if target:
            target.refuse_among(table.values(), f"in the relation '{entry.relation_title}'")
        edge_lists.append(EdgeList.of(entry, table, notes))
        del table  # its text is several times the size of the edge list

    nodes, indexes, encoders = {}, {}, {}
    for number, node_type in enumerate(config.node_types):
        ends = _edge_ends(node_type, edge_lists)
        labelled = target if target and target.config.type == node_type else None
        refuse_rounded([*ends, *labelled.mentions] if labelled else ends)
        if node_table := config.nodes.get(node_type):
            ids, table, times = read_nodes(node_table, loader)
            listed = len(ids)
            if config.unknown_ids == "add":
                # A label must not bring back a node that the changed tables no longer have.
                named = labelled.mentions if labelled and labelled.names_nodes else []
                ids = with_unknown(node_type, ids, [*ends, *named], notes)
            if target:
                target.refuse_among(table.values(), f"a feature of '{node_type}'")
        else:
            ids, table, times = mentioned_ids(node_type, ends, labelled, notes), {}, None
            listed = len(ids)
        drop = config.unknown_ids != "error"  # after `add`, only a split can name another id
        indexes[node_type] = NodeIndex(node_type, ids, drop, notes, len(ids) - listed)
        nodes[node_type] = NodeSet(len(ids), ids.cast(pa.string()))
        if times is not None:
            nodes[node_type].time = np.append(times, np.full(len(ids) - listed, ALWAYS))
        features = node_table.features if node_table else []
        earlier = None if fitted is None else fitted.get(node_type, [])
        spill = scratch / f"features-{number}.npy"
        encode = partial(
            add_features,
            nodes[node_type],
            node_type,
            features,
            table,
            earlier,
            loader,
            spill,
            config.sparse_features,
            listed,
        )
        if dating:
            dating.waiting[node_type] = encode
        elif records := encode():
            encoders[node_type] = records
    parts = [part for each in edge_lists for part in each.numbered(indexes)]
    relations, held_out = merge(parts)
    for node_type, index in indexes.items():
        notes += suspect_id_notes(node_type, index.ids, relations)
    if dating:
        return dating.finish(nodes, parts, target, indexes)
    del parts

    labels = None
    if target:
        labels = target.labels(config.split, indexes[target.config.type], config.numeric_labels)
    notes = list(dict.fromkeys(notes))
    return GraphData(nodes, relations, labels, encoders=encoders, notes=notes, held_out=held_out)


def _edge_ends(node_type: str, edge_lists: list[EdgeList]) -> list[Items]:
    return [
        items
        for each in edge_lists
        for end, items in ((each.config.src, each.src), (each.config.dst, each.dst))
        if end.type == node_type
    ]
