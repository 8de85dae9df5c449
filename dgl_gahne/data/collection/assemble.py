"""From numbered nodes and edges to the one graph that holds a collection."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from dgl_gahne.data.collection import EDGE, GRAPH, KIND, KIND_OF, MEMBERSHIP, NODE
from dgl_gahne.data.tables.column import Column
from dgl_gahne.data.tables.ids import collect, positions
from dgl_gahne.data.tables.spelling import doubts
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import GraphData, NodeSet, Relation
from dgl_gahne.graph.schema import is_directed
from dgl_gahne.ops.indices import distinct


def read_kinds(column: Column, notes: list[str]) -> tuple[pa.Array, np.ndarray]:
    """The kinds' names, and each row's position among them."""
    items = column.items()
    has_one = np.bincount(items.rows, minlength=len(column)) == 1
    column.require(has_one, "is no kind of node. Give each node one value.")
    names = collect([items.values])
    notes += doubts(names, "kinds of node")
    return names, positions(items.values, names)[items.codes]


def assemble(
    graph_ids: pa.Array,
    graph_of: np.ndarray,
    edges: np.ndarray,
    kinds: tuple[pa.Array, np.ndarray] | None,
    directed: Collection[str],
    notes: list[str],
) -> GraphData:
    """`graph_of` and the kinds' positions are [nodes], and `edges` are [2, edges]."""
    if not len(graph_of):
        raise GahneError("The collection has no nodes. Check that its files have rows.")
    # Many files list an edge both ways and many do not, and the two must give the same graph.
    src, dst = edges if is_directed(EDGE[1], directed) else (edges.min(axis=0), edges.max(axis=0))
    once = distinct(src.astype(np.int64) << 32 | dst)
    if repeats := len(src) - len(once):
        notes.append(f"{repeats:,} edges repeat or reverse another one, and count once")
    members = np.arange(len(graph_of))
    nodes = {
        GRAPH: NodeSet(len(graph_ids), graph_ids.cast(pa.string())),
        NODE: NodeSet(len(members)),
    }
    relations = [
        Relation(*EDGE, once >> 32, once & 0xFFFFFFFF),
        Relation(*MEMBERSHIP, members, graph_of),
    ]
    if kinds is not None:
        nodes[KIND] = NodeSet(len(kinds[0]), kinds[0].cast(pa.string()))
        relations.append(Relation(*KIND_OF, members, kinds[1]))
    return GraphData(nodes, relations, None, notes=notes)
