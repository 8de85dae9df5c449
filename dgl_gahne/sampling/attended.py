"""The edges that GAT and HAN attend over.

Attention needs each neighbour's X Θ before it can weigh it. So these models have one step more
than layers: the first projects each node's own input, and reads no edge.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.schema import EdgeType
from dgl_gahne.inputs.learned import LearnedColumns
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.ops.sparse import Entries, Renumbering, Sparse
from dgl_gahne.sampling.batch import Batch, Filter, FirstHop, Inputs, Layout, Operators
from dgl_gahne.sampling.branches import BaselineSampler, select, select_nodes
from dgl_gahne.sampling.first_hop import ExactFirstHop, Features
from dgl_gahne.sampling.metapaths import check_metapaths, metapath_graph
from dgl_gahne.sampling.neighbours import InEdges, NeighbourSampler


@dataclass(kw_only=True)
class Neighbourhoods(Operators):
    """`whole` copies each node's own input, and `channels` is empty."""

    graphs: list[Sparse]  # each [nodes, inputs]: A + I, where a sampled edge stands for n/s edges

    def readers(self) -> list[Sparse]:
        return [self.whole, *self.graphs]


def _nothing() -> Sparse:
    return Sparse.from_entries([], 0)


def _row_in_each(graphs: int, nodes: int) -> Layout:
    rows = np.arange(graphs * nodes)
    entries = (np.tile(np.arange(nodes), graphs), rows, np.ones(len(rows)))
    return Layout([nodes] * graphs, Sparse.from_entries([entries], nodes))


class MergedGraphSampler(BaselineSampler):
    """One graph, of all relations."""

    learns_channels = False

    def _with_self_loops(
        self, nodes: np.ndarray, etypes: Iterable[tuple[EdgeType, InEdges]], starts: Sequence[int]
    ) -> Sparse:
        entries: list[Entries] = [(np.arange(len(nodes)), nodes, np.ones(len(nodes)))]
        for etype, edges in etypes:
            rows = starts[etype.dst] + edges.positions.take(edges.rows)
            entries.append((rows, edges.sources + self.graph.offsets[etype.src], edges.weights))
        return Sparse.from_entries(entries, len(nodes))

    def _into_graphs(
        self, etypes: list[tuple[EdgeType, InEdges]]
    ) -> list[list[tuple[EdgeType, InEdges]]]:
        return [etypes]

    def layer(self, nodes: np.ndarray, fanout: int | None) -> tuple[Layout, Operators]:
        typed = self.graph.by_type(nodes)
        (hop,) = self.neighbours.incoming(typed, fanout, 1)
        etypes = list(zip(self.neighbours.graph.schema.etypes, hop, strict=True))
        starts = starts_of(list(map(len, typed)))
        graphs = [self._with_self_loops(nodes, own, starts) for own in self._into_graphs(etypes)]
        block = Neighbourhoods(Filter(_nothing()), select([nodes], [len(nodes)]), graphs=graphs)
        return _row_in_each(len(graphs), len(nodes)), block

    def inputs(
        self, nodes: np.ndarray, fanout: int | None, dtype: torch.dtype = torch.float32
    ) -> Inputs:
        typed, inputs = self.graph.by_type(nodes), Inputs(_row_in_each(0, len(nodes)))
        if self.plan.has_fixed:
            inputs.fixed = FirstHop([], [self._features(*own) for own in enumerate(typed)])
        if self.plan.has_learned:
            inputs.learned = Operators(Filter(_nothing()), select_nodes(typed, self.learned))
        return inputs

    def batch(
        self,
        nodes: np.ndarray,
        fanouts: Sequence[int | None],
        mass: np.ndarray | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> Batch:
        # `whole` keeps the mass on the seeds, so a mean by mass is the mean over the seeds.
        return super().batch(nodes, [None, *fanouts], np.ones(len(nodes), np.float32), dtype)


class MetapathSampler(MergedGraphSampler):
    """A graph for each meta-path, and for each a table of the labelled type's learned rows."""

    def __init__(
        self,
        graph: PreparedGraph,
        plan: InputPlan,
        fixed: Features | ExactFirstHop | None,
        config: ModelConfig,
        labelled: str,
    ) -> None:
        super().__init__(graph, plan, fixed, config, labelled)
        paths = metapath_graph(graph, config.metapaths, labelled)
        self.neighbours = NeighbourSampler(paths)
        self.learned = LearnedColumns(paths, plan, whole=False)
        self._renumber = Renumbering(max(graph.num_nodes, self.learned.rows))
        self._labelled, self._paths = graph.schema.type_number(labelled), len(config.metapaths)

    @classmethod
    def learned_rows(cls, graph: PreparedGraph, plan: InputPlan, config: ModelConfig) -> int:
        if graph.labels is None:
            return 0
        check_metapaths(graph.schema, config.metapaths, graph.labels.node_type)
        labelled = graph.schema.type_number(graph.labels.node_type)
        return len(config.metapaths) * graph.counts[labelled] * plan.is_learned(labelled)

    def _into_graphs(
        self, etypes: list[tuple[EdgeType, InEdges]]
    ) -> list[list[tuple[EdgeType, InEdges]]]:
        return [[etype] for etype in etypes]

    def inputs(
        self, nodes: np.ndarray, fanout: int | None, dtype: torch.dtype = torch.float32
    ) -> Inputs:
        """Nodes of other types lie on no meta-path's end, and have zero rows."""
        typed, inputs = self.graph.by_type(nodes), Inputs(_row_in_each(self._paths, len(nodes)))
        own, before = typed[self._labelled], sum(map(len, typed[: self._labelled]))
        after = len(nodes) - before - len(own)
        if self.plan.is_learned(self._labelled):
            columns = [self.learned.in_channel(path, own) for path in range(self._paths)]
            groups = [group for found in columns for group in (None, found, None)]
            rows = select(groups, [before, len(own), after] * self._paths)
            inputs.learned = Operators(Filter(rows), _nothing())
        else:
            features = functional.pad(self._features(self._labelled, own), (0, 0, before, after))
            inputs.fixed = FirstHop([features] * self._paths, [])
        return inputs
