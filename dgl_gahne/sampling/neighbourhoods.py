"""The edges that GAT and HAN attend over.

Attention needs each neighbour's X Θ before it can weigh it. So these models have one step more
than layers: the first projects each node's own input, and reads no edge.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from torch.nn import functional

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.schema import EdgeType
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.ops.sparse import Entries, Sparse
from dgl_gahne.sampling.batch import Batch, Filter, FirstHop, Inputs, Layout, Operators
from dgl_gahne.sampling.metapaths import metapath_graph
from dgl_gahne.sampling.neighbours import InEdges
from dgl_gahne.sampling.operators import select, select_nodes
from dgl_gahne.sampling.sampler import Sampler

_Edges = list[tuple[EdgeType, InEdges]]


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


class MergedGraphSampler(Sampler):
    """One graph, of all relations."""

    channels = caches_first_hop = False

    def _with_self_loops(
        self, nodes: np.ndarray, etypes: Iterable[tuple[EdgeType, InEdges]], starts: Sequence[int]
    ) -> Sparse:
        entries: list[Entries] = [(np.arange(len(nodes)), nodes, np.ones(len(nodes)))]
        for etype, edges in etypes:
            rows = starts[etype.dst] + edges.positions.take(edges.rows)
            entries.append((rows, edges.sources + self.graph.offsets[etype.src], edges.weights))
        return Sparse.from_entries(entries, len(nodes))

    def _into_graphs(self, edges: _Edges) -> list[_Edges]:
        return [edges]

    def layer(self, nodes: np.ndarray, fanout: int | None) -> tuple[Layout, Operators]:
        typed = self.graph.by_type(nodes)
        (hop,) = self.neighbours.incoming(typed, fanout, 1)
        etypes = list(zip(self.neighbours.graph.schema.etypes, hop, strict=True))
        starts = starts_of(list(map(len, typed)))
        graphs = [self._with_self_loops(nodes, own, starts) for own in self._into_graphs(etypes)]
        block = Neighbourhoods(Filter(_nothing()), select([nodes], [len(nodes)]), graphs=graphs)
        return _row_in_each(len(graphs), len(nodes)), block

    def inputs(self, nodes: np.ndarray, fanout: int | None) -> Inputs:
        typed, inputs = self.graph.by_type(nodes), Inputs(_row_in_each(0, len(nodes)))
        if self.plan.has_fixed:
            inputs.fixed = FirstHop([], [self._features(*own) for own in enumerate(typed)])
        if self.plan.has_learned:
            inputs.learned = Operators(Filter(_nothing()), select_nodes(typed, self.learned))
        return inputs

    def batch(
        self, nodes: np.ndarray, fanouts: Sequence[int | None], mass: np.ndarray | None = None
    ) -> Batch:
        # `whole` keeps the mass on the seeds, so a mean by mass is the mean over the seeds.
        return super().batch(nodes, [None, *fanouts], np.ones(len(nodes), np.float32))


class MetapathSampler(MergedGraphSampler):
    """A graph for each meta-path, and for each a table of learned rows for the type at its ends."""

    channels, whole = True, False

    @classmethod
    def sampled_graph(cls, graph: PreparedGraph, config: ModelConfig) -> PreparedGraph:
        return metapath_graph(graph, config.metapaths)

    @classmethod
    def learned_rows(cls, graph: PreparedGraph, plan: InputPlan, config: ModelConfig) -> int:
        ends = [graph.schema.type_number(path[0]) for path in config.metapaths]
        return sum(graph.counts[end] for end in ends if plan.is_learned(end))

    def _into_graphs(self, edges: _Edges) -> list[_Edges]:
        return [[of_path] for of_path in edges]

    def inputs(self, nodes: np.ndarray, fanout: int | None) -> Inputs:
        """In a meta-path's rows, the nodes of other types than its ends' are zero."""
        typed, paths = self.graph.by_type(nodes), self.neighbours.graph.schema.etypes
        inputs, starts = Inputs(_row_in_each(len(paths), len(nodes))), starts_of([*map(len, typed)])
        ends = [path.dst for path in paths]
        if self.learned.rows:
            columns = [
                self.learned.in_channel(path, found) if node_type == end else None
                for path, end in enumerate(ends)
                for node_type, found in enumerate(typed)
            ]
            rows = select(columns, [*map(len, typed)] * len(paths))
            inputs.learned = Operators(Filter(rows), _nothing())
        if self.plan.has_fixed:
            margins = {end: (0, 0, starts[end], len(nodes) - starts[end + 1]) for end in ends}
            padded = {t: functional.pad(self._features(t, typed[t]), m) for t, m in margins.items()}
            inputs.fixed = FirstHop([padded[end] for end in ends], [])
        return inputs
