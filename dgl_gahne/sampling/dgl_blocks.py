"""Reads blocks from DGL's own samplers as the edges that `operators.py` builds operators from.

A block knows only the edges that were sampled. So its graph is made here, with an edge type for
each edge type and with every node's true degrees as node data, which DGL copies into each block.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.data.objects.source import require_graph
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import Relation
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import EdgeType, Schema
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.runtime.dgl_import import dgl
from dgl_gahne.runtime.transfer import to_device
from dgl_gahne.sampling.batch import FirstHop, Layout, Operators
from dgl_gahne.sampling.first_hop import join_spaces
from dgl_gahne.sampling.neighbours import InEdges
from dgl_gahne.sampling.operators import (
    TypeColumns,
    build_layout,
    build_operators,
    prepare_gradients,
)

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
    require_graph(graph)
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


def _in_edges(schema: Schema, block: Any) -> list[InEdges]:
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


@dataclass
class LayerBlocks:
    """The blocks that one layer reads. Nodes are sorted by type, and keep the blocks' order."""

    schema: Schema
    hops: list[list[InEdges]]  # the last block's edges first
    nodes: list[np.ndarray]  # for each type, the destination nodes
    sources: list[int]  # for each type, the number of source nodes
    device: torch.device

    @classmethod
    def read(
        cls, schema: Schema, blocks: Any, layers: int, order: int, device: torch.device
    ) -> list["LayerBlocks"]:
        """From `layers * order` blocks, input side first, or from a graph for all of them."""
        names, needed = schema.node_types, layers * order
        if not isinstance(blocks, Sequence):
            blocks = [blocks] * (1 if getattr(blocks, "is_block", False) else needed)
        if len(blocks) != needed:
            raise GahneError(
                f"The model needs {needed} blocks (layers times order), and got {len(blocks)}. "
                "Give the sampler that many fan-outs."
            )
        for block, after in pairwise(blocks):
            if any(block.num_dst_nodes(name) != after.num_src_nodes(name) for name in names):
                raise GahneError("Each block must lead to the next. Give them input side first.")
        distinct = {id(block): block for block in blocks}  # a whole graph is read only once
        edges = {key: _in_edges(schema, block) for key, block in distinct.items()}
        # A block's destinations are its first sources, so all hops number nodes alike.
        return [
            cls(
                schema,
                [edges[id(block)] for block in reversed(part)],
                [np.arange(part[-1].num_dst_nodes(name), dtype=np.int32) for name in names],
                [part[0].num_src_nodes(name) for name in names],
                device,
            )
            for part in (blocks[start : start + order] for start in range(0, needed, order))
        ]

    def layout(self) -> Layout:
        layout = build_layout(self.schema, self.nodes, self.hops[0])
        layout.collect.build_transpose(sum(layout.channel_sizes))
        return to_device(layout, self.device)

    def operators(self, types: Sequence[int]) -> Operators:
        """Their columns are the source nodes of these types, laid end to end."""
        *starts, rows = starts_of([self.sources[t] for t in types])
        columns = TypeColumns(self.schema, dict(zip(types, starts, strict=True)))
        operators = build_operators(self.schema, self.nodes, self.hops, columns)
        if torch.is_grad_enabled():
            prepare_gradients(operators, rows)
        return to_device(operators, self.device)

    def tables(self, plan: InputPlan, features: Any) -> dict[int, Tensor]:
        """The user's features, checked and by type number. A type that is left out has none."""
        names = self.schema.node_types
        if isinstance(features, Tensor) and len(names) == 1:  # as DGL gives those of a single type
            features = {names[0]: features}
        if not isinstance(features, Mapping) or not features:
            raise GahneError("features: expected a dict from node types to tensors.")
        for name in features:
            if not plan.spaces[self.schema.type_number(name)]:
                raise GahneError(f"features: the model has no width for '{name}'.")
        tables = {}
        for number, name in enumerate(names):
            shape = self.sources[number], plan.width(plan.spaces[number])
            # A type needs features only if it has a width of its own.
            shares = plan.spaces.count(plan.spaces[number]) > 1
            table = features.get(name, torch.zeros(shape[0] * shares, shape[1]))
            if shape[1] and table.shape != shape:
                found = list(table.shape) if name in features else "none"
                raise GahneError(
                    f"features: expected {list(shape)} for '{name}', a row for each source node of "
                    f"the first block, and found {found}."
                )
            if shape[1]:
                tables[number] = table.to(self.device, torch.float32)
        return tables

    def first_hop(self, plan: InputPlan, tables: Mapping[int, Tensor]) -> FirstHop:
        """P X for both branches, a space at a time, in a way that gradients can pass."""
        propagated = {}
        for space in np.flatnonzero(plan.widths).tolist():
            types = [t for t in tables if space in plan.spaces[t]]
            table, operators = torch.cat([tables[t] for t in types]), self.operators(types)
            propagated[space] = operators.channels @ table, operators.whole @ table
        return join_spaces(self.schema, plan, self.nodes, self.hops[0], propagated)

    def by_name(self, rows: Tensor) -> dict[str, Tensor]:
        parts = rows.split(list(map(len, self.nodes)))
        return dict(zip(self.schema.node_types, parts, strict=True))
