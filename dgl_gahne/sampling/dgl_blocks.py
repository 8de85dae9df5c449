"""Reads blocks from DGL's own samplers as the edges that `blocks.py` builds operators from.

A block knows only the edges that were sampled. So its graph is made here, with an edge type for
each edge type and with every node's true degrees as node data, which DGL copies into each block.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import Relation
from dgl_gahne.graph.schema import EdgeType, Schema
from dgl_gahne.runtime.dgl_import import dgl
from dgl_gahne.sampling.neighbours import InEdges

REVERSE = ":reverse"  # ends the name of an edge type that was added
# [nodes, edge types into the type, 3]: the neighbours, their summed weight, and membership.
DEGREES = "gahne_degrees"
WEIGHTS = "gahne_weight"
_PREPARE = "Sample from, or pass, the graph that dgl_gahne.prepare_graph returns."


def _edge_type(schema: Schema, etype: EdgeType) -> tuple[str, str, str]:
    channel, into = schema.channels[etype.channel], schema.node_types[etype.dst]
    backward = channel.direction == "backward" or into != channel.dst_type
    return schema.node_types[etype.src], channel.relation + REVERSE * backward, into


def schema_of(graph: Any) -> Schema:
    """Of a graph from `etype_graph`. It follows from the names, so it survives saving the graph."""
    edge_types = graph.canonical_etypes
    if not any(DEGREES in graph.nodes[node_type].data for node_type in graph.ntypes):
        raise GahneError(f"This graph has no degrees. {_PREPARE}")
    relations = [each for each in edge_types if not each[1].endswith(REVERSE)]
    directed = [
        name
        for src, name, dst in relations
        if src == dst and (src, name + REVERSE, dst) in edge_types
    ]
    return Schema.of(graph.ntypes, relations, directed)


def etype_graph(
    counts: Mapping[str, int], relations: Sequence[Relation], directed: Collection[str], idtype: Any
) -> Any:
    by_type = {(each.src_type, each.name, each.dst_type): each for each in relations}
    # Sorted as DGL sorts them, so that `schema_of` finds the edge types in this order.
    schema = Schema.of(sorted(counts), sorted(by_type), directed)
    edges, weights = {}, {}
    degrees: dict[str, list[np.ndarray]] = {}
    for etype in schema.etypes:
        channel, edge_type = schema.channels[etype.channel], _edge_type(schema, etype)
        relation = by_type[channel.src_type, channel.relation, channel.dst_type]
        src, dst, weight = relation.src, relation.dst, relation.weight
        if edge_type[1] != relation.name:
            src, dst = dst, src
        elif etype.src == etype.dst and channel.direction == "both":
            back = src != dst  # an edge from a node to itself is its own reverse
            src, dst = np.concatenate([src, dst[back]]), np.concatenate([dst, src[back]])
            weight = None if weight is None else np.concatenate([weight, weight[back]])
        edges[edge_type] = torch.from_numpy(src), torch.from_numpy(dst)
        if weight is not None:
            weights[edge_type] = torch.from_numpy(weight)
        nodes = counts[edge_type[2]]
        neighbours = np.bincount(dst, minlength=nodes)
        member = neighbours > 0
        if etype.src == etype.dst:
            member[src] = True  # in a directed channel, a node may have outgoing edges only
        columns = [neighbours, np.bincount(dst, weight, nodes), member]
        degrees.setdefault(edge_type[2], []).append(np.stack(columns, axis=1, dtype=np.float32))
    graph = dgl.heterograph(edges, dict(counts), idtype=idtype)
    for edge_type, values in weights.items():
        graph.edges[edge_type].data[WEIGHTS] = values
    for node_type, tables in degrees.items():
        graph.nodes[node_type].data[DEGREES] = torch.from_numpy(np.stack(tables, axis=1))
    return graph


def incoming(schema: Schema, block: Any) -> list[InEdges]:
    """For each edge type, the edges of a block or a whole graph. Nodes keep the block's numbers."""
    expected = [_edge_type(schema, etype) for etype in schema.etypes]
    if differing := set(expected) ^ set(block.canonical_etypes):
        raise GahneError(
            f"The model's graph and this one differ in the edge type {min(differing)}. {_PREPARE}"
        )
    degrees = {}
    for node_type in {into for _, _, into in expected}:
        data = block.dstnodes[node_type].data
        if DEGREES not in data:
            raise GahneError(f"The {node_type} nodes have lost their '{DEGREES}'. {_PREPARE}")
        degrees[node_type] = iter(data[DEGREES].cpu().numpy().transpose(1, 2, 0))

    hop = []
    for edge_type in expected:
        neighbours, degree, member = next(degrees[edge_type[2]])
        sources, owners = (ends.cpu().numpy() for ends in block.edges(etype=edge_type))
        sampled = np.bincount(owners, minlength=len(member))
        weights = (neighbours / np.maximum(sampled, 1)).astype(np.float32)[owners]
        if WEIGHTS in block.edges[edge_type].data:
            weights *= block.edges[edge_type].data[WEIGHTS].cpu().numpy()
        if not member[owners].all():
            raise GahneError("Edges were added after dgl_gahne.prepare_graph. Prepare it again.")
        members = np.flatnonzero(member).astype(np.int32)
        rows = (np.cumsum(member > 0, dtype=np.int32) - 1)[owners]
        hop.append(InEdges(members, members, degree[members], rows, sources, weights))
    return hop
