"""The first hop over features: computed from picked edges, or once for all nodes and cached."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.schema import Schema
from dgl_gahne.ops.sparse import as_tensor, in_float32, rows_at
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.transfer import gathered, to_device
from dgl_gahne.sampling.batch import FirstHop
from dgl_gahne.sampling.neighbours import InEdges, Members, NeighbourSampler
from dgl_gahne.sampling.operators import TypeColumns, build_shared_operators, channel_sizes
from dgl_gahne.storage import cache, files


def side_by_side(parts: list[Tensor], rows: int) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    return torch.cat(parts, dim=1) if parts else torch.zeros(rows, 0)


def join_spaces(
    schema: Schema,
    plan: InputPlan,
    nodes: Sequence[np.ndarray],
    members: Sequence[Members],
    propagated: dict[int, tuple[Tensor, Tensor]],
) -> FirstHop:
    """From each space's channel rows and whole-graph rows."""

    def join(branch: int, sizes: list[int], spaces: list[list[int]]) -> list[Tensor]:
        parts = {space: rows[branch].split(sizes) for space, rows in propagated.items()}
        return [
            side_by_side([parts[space][index] for space in own], sizes[index])
            for index, own in enumerate(spaces)
        ]

    return FirstHop(
        join(0, channel_sizes(schema, members), plan.channel_spaces(schema)),
        join(1, list(map(len, nodes)), plan.whole_spaces(schema)),
    )


@dataclass
class Features:
    """X itself. Each use aggregates it anew."""

    tables: dict[int, Tensor]  # for each space

    @classmethod
    def of(cls, graph: PreparedGraph) -> "Features":
        return cls({space: as_tensor(found.table) for space, found in graph.spaces.items()})

    def propagate(
        self,
        graph: PreparedGraph,
        plan: InputPlan,
        nodes: Sequence[np.ndarray],
        hops: Sequence[Sequence[InEdges]],
    ) -> FirstHop:
        schema, propagated = graph.schema, {}
        for space, table in self.tables.items():
            starts = {
                t: row for t, row in graph.spaces[space].starts.items() if space in plan.spaces[t]
            }
            block, merge = build_shared_operators(schema, nodes, hops, TypeColumns(schema, starts))
            table = in_float32(table, block.readers())
            block, merge = to_device((block, merge), table.device)
            first = block.channels.direct @ table
            whole = (merge @ first).add_(block.whole @ table)
            propagated[space] = block.channels.with_deeper(first, table), whole
        return join_spaces(schema, plan, nodes, hops[0], propagated)


@dataclass
class ExactFirstHop:
    """The first hop of every node, over all of its neighbours."""

    channels: list[Tensor]  # for each channel, [its members, a width]
    whole: list[Tensor]  # for each node type, [its nodes, a width]

    def look_up(
        self, graph: PreparedGraph, nodes: Sequence[np.ndarray], members: Sequence[Members]
    ) -> FirstHop:
        slots: list[list[np.ndarray]] = [[] for _ in graph.schema.channels]
        earlier = [0] * len(slots)  # members of the channel's other type
        for etype, adjacency, found in zip(
            graph.schema.etypes, graph.adjacency, members, strict=True
        ):
            slots[etype.channel].append(adjacency.slot.take(found.nodes) + earlier[etype.channel])
            earlier[etype.channel] += adjacency.members
        return FirstHop(
            [
                rows_at(table, np.concatenate(rows))
                for table, rows in zip(self.channels, slots, strict=True)
            ],
            [rows_at(table, own) for table, own in zip(self.whole, nodes, strict=True)],
        )


_VALUES_IN_CHUNK = 1 << 21


def _shapes(graph: PreparedGraph, plan: InputPlan) -> list[tuple[int, int]]:
    """Of each channel's table, then of each type's table in the whole-graph branch."""
    members = [0] * len(graph.schema.channels)
    for etype, adjacency in zip(graph.schema.etypes, graph.adjacency, strict=True):
        members[etype.channel] += adjacency.members
    spaces = plan.channel_spaces(graph.schema) + plan.whole_spaces(graph.schema)
    return list(zip([*members, *graph.counts], map(plan.width, spaces), strict=True))


def cache_bytes(graph: PreparedGraph, plan: InputPlan) -> int:
    return sum(rows * width for rows, width in _shapes(graph, plan)) * graph.feature_type.itemsize


def _write(graph: PreparedGraph, plan: InputPlan, order: int, folder: Path) -> None:
    folder.mkdir()
    features, neighbours = Features.of(graph), NeighbourSampler(graph)
    shapes = _shapes(graph, plan)
    most_nodes = max(1, _VALUES_IN_CHUNK // sum(plan.widths))
    with ExitStack() as stack:
        appenders = [
            stack.enter_context(
                files.append_array(folder / f"{index}.npy", shape, graph.feature_type)
            )
            for index, shape in enumerate(shapes)
        ]
        # Global order is also each table's order: by type, then by node.
        for chunk in graph.chunks(np.arange(graph.num_nodes, dtype=np.int32), most_nodes):
            typed = graph.by_type(chunk)
            hops = neighbours.incoming(typed, None, order)
            hop = features.propagate(graph, plan, typed, hops)
            for append, rows in zip(appenders, [*hop.channels, *hop.whole], strict=True):
                append(gathered(rows).numpy())
    files.release_mapped()


def exact_first_hop(graph: PreparedGraph, plan: InputPlan, order: int) -> ExactFirstHop:
    borrowed = plan != graph.plan_inputs(borrow=False)
    folder = graph.folder / f"first-hop-{order}-{'mean' if borrowed else 'own'}"
    with cache.locked(graph.folder / "first-hop.lock"):
        if not folder.exists():
            say("Computing the exact first hop (once for this graph)", every_rank=True)
            cache.require_space(
                graph.folder,
                cache_bytes(graph, plan),
                "the exact first hop (sampling.first_hop=sampled does without it)",
            )
            with files.atomic(folder) as partial:
                _write(graph, plan, order, partial)
    tables = [
        as_tensor(files.map_array(folder / f"{index}.npy"))
        for index in range(len(_shapes(graph, plan)))
    ]
    channels = len(graph.schema.channels)
    return ExactFirstHop(tables[:channels], tables[channels:])
