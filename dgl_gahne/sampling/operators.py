"""Turns picked edges into the operators P_t = D_t⁻¹ (A_t + I) and P = D⁻¹ (Σ A_t + I)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dgl_gahne.graph.schema import Schema
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.ops.sparse import Entries, Sparse
from dgl_gahne.sampling.batch import Filter, Layout, Operators
from dgl_gahne.sampling.neighbours import InEdges, Members

_NONE = np.empty(0, np.int32)


class Columns(Protocol):
    """Where nodes stand in the table that an operator reads. None means that they are zero."""

    def in_channel(self, etype: int, nodes: np.ndarray) -> np.ndarray | None: ...

    def in_whole(self, node_type: int, nodes: np.ndarray) -> np.ndarray | None: ...


@dataclass
class TypeColumns:
    """A table with one row a node, shared by all channels."""

    schema: Schema
    starts: Mapping[int, int]  # each type's first row
    channels: bool = True  # whether each branch reads it at all
    whole: bool = True

    def _rows(self, node_type: int, nodes: np.ndarray) -> np.ndarray | None:
        return nodes + int(self.starts[node_type]) if node_type in self.starts else None

    def in_channel(self, etype: int, nodes: np.ndarray) -> np.ndarray | None:
        return self._rows(self.schema.etypes[etype].dst, nodes) if self.channels else None

    def in_whole(self, node_type: int, nodes: np.ndarray) -> np.ndarray | None:
        return self._rows(node_type, nodes) if self.whole else None


@dataclass
class _ChannelColumns:
    """The channel rows of a deeper hop."""

    hop: Sequence[InEdges]

    def in_channel(self, etype: int, nodes: np.ndarray) -> np.ndarray | None:
        start = sum(len(earlier.nodes) for earlier in self.hop[:etype])
        return start + np.searchsorted(self.hop[etype].nodes, nodes)

    def in_whole(self, node_type: int, nodes: np.ndarray) -> np.ndarray | None:
        return None


def _channel_operator(schema: Schema, hop: Sequence[InEdges], columns: Columns) -> Sparse:
    entries: list[Entries] = []
    starts = starts_of([len(edges.nodes) for edges in hop])
    for index, (etype, edges) in enumerate(zip(schema.etypes, hop, strict=True)):
        if not len(edges.nodes):
            continue
        scale = 1 / (edges.degree + 1)
        if (own := columns.in_channel(index, edges.nodes)) is not None:
            rows = np.arange(starts[index], starts[index + 1], dtype=np.int32)
            entries.append((rows, own, scale))
        if (sources := columns.in_channel(etype.reverse, edges.sources)) is not None:
            values = edges.weights * scale.take(edges.rows)
            entries.append((edges.rows + starts[index], sources, values))
    return Sparse.from_entries(entries, starts[-1])


def _owners(
    schema: Schema, nodes: Sequence[np.ndarray], members: Sequence[Members]
) -> list[np.ndarray]:
    """For each edge type, its members' positions among all of a layer's nodes."""
    starts = starts_of([len(own) for own in nodes])
    etypes = zip(schema.etypes, members, strict=True)
    return [starts[etype.dst] + found.positions for etype, found in etypes]


def _whole_scale(nodes: int, owners: list[np.ndarray], hop: Sequence[InEdges]) -> np.ndarray:
    """[nodes]: the diagonal of D⁻¹."""
    degree = np.ones(nodes, np.float32)
    for owner, edges in zip(owners, hop, strict=True):
        degree[owner] += edges.degree
    return 1 / degree


def _self_loops(nodes: Sequence[np.ndarray], columns: Columns, values: np.ndarray) -> list[Entries]:
    starts, entries = starts_of([len(own) for own in nodes]), []
    for node_type, own in enumerate(nodes):
        if (found := columns.in_whole(node_type, own)) is not None:
            start, stop = starts[node_type : node_type + 2]
            entries.append((np.arange(start, stop, dtype=np.int32), found, values[start:stop]))
    return entries


def _whole_operator(
    schema: Schema, nodes: Sequence[np.ndarray], hop: Sequence[InEdges], columns: Columns
) -> Sparse:
    owners = _owners(schema, nodes, hop)
    scale = _whole_scale(sum(map(len, nodes)), owners, hop)
    entries = _self_loops(nodes, columns, scale)
    for etype, owner, edges in zip(schema.etypes, owners, hop, strict=True):
        if len(owner) and (sources := columns.in_whole(etype.src, edges.sources)) is not None:
            rows = owner.take(edges.rows)
            entries.append((rows, sources, edges.weights * scale.take(rows)))
    return Sparse.from_entries(entries, len(scale))


def _filter(schema: Schema, hops: Sequence[Sequence[InEdges]], columns: Columns) -> Filter:
    direct = _channel_operator(schema, hops[0], columns)
    if len(hops) == 1:
        return Filter(direct)
    carry = _channel_operator(schema, hops[0], _ChannelColumns(hops[1]))
    return Filter(direct, carry, _filter(schema, hops[1:], columns))


def build_operators(
    schema: Schema,
    nodes: Sequence[np.ndarray],
    hops: Sequence[Sequence[InEdges]],
    columns: Columns,
) -> Operators:
    return Operators(
        _filter(schema, hops, columns), _whole_operator(schema, nodes, hops[0], columns)
    )


def build_shared_operators(
    schema: Schema,
    nodes: Sequence[np.ndarray],
    hops: Sequence[Sequence[InEdges]],
    columns: TypeColumns,
) -> tuple[Operators, Sparse]:
    """For branches that read the same table X, so that each edge is multiplied only once.

    P X = D⁻¹ (Σ_t D_t P_t X + (1 - the node's channels) X). The block's `whole` is the second term,
    and the matrix [nodes, channel rows] gives the first from the channels' first power.
    """
    owners, count = _owners(schema, nodes, hops[0]), sum(map(len, nodes))
    scale, owner = _whole_scale(count, owners, hops[0]), np.concatenate([_NONE, *owners])
    degrees = np.concatenate([_NONE, *(edges.degree for edges in hops[0])], dtype=np.float32)
    entries = owner, np.arange(len(owner), dtype=np.int32), (degrees + 1) * scale.take(owner)
    loops = _self_loops(nodes, columns, scale * (1 - np.bincount(owner, minlength=count)))
    block = Operators(_filter(schema, hops, columns), Sparse.from_entries(loops, count))
    return block, Sparse.from_entries([entries], count)


def channel_sizes(schema: Schema, members: Sequence[Members]) -> list[int]:
    sizes = [0] * len(schema.channels)
    for etype, found in zip(schema.etypes, members, strict=True):
        sizes[etype.channel] += len(found.nodes)
    return sizes


def build_layout(schema: Schema, nodes: Sequence[np.ndarray], members: Sequence[Members]) -> Layout:
    owner = np.concatenate([_NONE, *_owners(schema, nodes, members)])
    entries = (owner, np.arange(len(owner), dtype=np.int32), np.ones(len(owner), np.float32))
    collect = Sparse.from_entries([entries], sum(map(len, nodes)))
    return Layout(channel_sizes(schema, members), collect)


def prepare_gradients(block: Operators, inputs: int) -> None:
    """Build the transposes that the backward pass multiplies by."""
    for matrix in block.readers():
        matrix.build_transpose(inputs)
    level = block.channels
    while level.carry is not None and level.deeper is not None:
        level.carry.build_transpose(level.deeper.direct.num_rows)
        level = level.deeper


def select(columns: Sequence[np.ndarray | None], sizes: Sequence[int]) -> Sparse:
    """A matrix that copies inputs, in groups of rows of these sizes. None leaves a group zero."""
    starts = starts_of(sizes)
    entries = [
        (np.arange(start, start + len(found)), found, np.ones(len(found)))
        for start, found in zip(starts, columns, strict=False)
        if found is not None
    ]
    return Sparse.from_entries(entries, starts[-1])


def select_nodes(nodes: Sequence[np.ndarray], columns: Columns) -> Sparse:
    """[nodes, inputs]: each node's own input. `nodes` are given for each type."""
    own = [columns.in_whole(node_type, found) for node_type, found in enumerate(nodes)]
    return select(own, list(map(len, nodes)))
