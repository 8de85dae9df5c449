"""Batches for dated labels. A layer computes *moments*: nodes at the time of the prediction that
they serve. Everything that a moment reads is dated up to that time, so nothing is cached.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.runtime.transfer import gathered
from dgl_gahne.sampling.batch import Batch, FirstHop, Inputs, Layout, Operators, SkipInputs
from dgl_gahne.sampling.first_hop import Features
from dgl_gahne.sampling.history import EXACT_EDGES, History
from dgl_gahne.sampling.operators import build_layout, build_operators, prepare_gradients
from dgl_gahne.sampling.past import Moments, PastEdges, PastSampler
from dgl_gahne.sampling.sampler import Sampler

_NONE = Moments(np.empty(0, np.int32), np.empty(0, np.int64))


def label_moments(graph: PreparedGraph, numbers: np.ndarray) -> Moments:
    """Of some label rows, given by their global numbers."""
    labels, rows = graph.labels, numbers - graph.label_start
    assert labels is not None and labels.nodes is not None and labels.times is not None
    return Moments(labels.nodes[rows], labels.times[rows])


class DatedSampler(Sampler):
    """Takes either label rows, each at its time, or nodes, at the end of the timeline.

    A fan-out of None reads a fixed choice of edges, so an embedding never depends on its batch.

    Args:
        fanouts: Those of training. Inference reads at least as many edges.
    """

    caches_first_hop = False
    neighbours: PastSampler
    fixed: Features

    def __init__(
        self,
        graph: PreparedGraph,
        plan: InputPlan,
        config: ModelConfig,
        features: Features,
        history: History,
        fanouts: Sequence[int | None],
    ) -> None:
        super().__init__(graph, plan, config, features)
        self.neighbours, self.history = PastSampler(graph, history.unit), history
        self._feature_plan, self._skips = graph.plan_inputs(borrow=False), config.own_features
        # Each layer multiplies the edges that a row reads, so a deep model gets no more.
        least = EXACT_EDGES if len(fanouts) <= 2 else 1
        self._most = None if None in fanouts else max(least, *filter(None, fanouts))

    def _are_rows(self, numbers: np.ndarray) -> bool:
        return bool(len(numbers) and numbers[0] >= self.graph.num_nodes)

    def _moments(self, numbers: np.ndarray) -> list[Moments]:
        """For each type."""
        graph, labelled = self.graph, self.history.node_type
        if self._are_rows(numbers):
            rows = label_moments(graph, numbers)
            return [rows if t == labelled else _NONE for t in range(len(graph.counts))]
        assert graph.timeline is not None
        now = graph.timeline.period.now
        return [Moments(own, np.full(len(own), now)) for own in graph.by_type(numbers)]

    def _past(self, moments: list[Moments], fanout: int | None) -> list[PastEdges]:
        return self.neighbours.past(moments, fanout or self._most, draws=fanout is not None)

    def _first_hop(self, moments: list[Moments], hop: list[PastEdges]) -> FirstHop:
        """The propagated features, and after them the columns that time adds."""
        schema, history, nodes = self.graph.schema, self.history, [m.nodes for m in moments]
        features = self.fixed.propagate(self.graph, self._feature_plan, nodes, [hop])
        by_channel: list[list[np.ndarray]] = [[] for _ in schema.channels]
        for etype, past in zip(schema.etypes, hop, strict=True):
            by_channel[etype.channel].append(history.of_edges(etype.src, past))

        def joined(left: Tensor, right: np.ndarray) -> Tensor:
            return torch.cat([left, torch.from_numpy(right).to(left.device)], dim=1)

        whole = []
        for node_type, (rows, own) in enumerate(zip(features.whole, moments, strict=True)):
            whole.append(joined(gathered(rows), history.of_nodes(node_type, own)))
            if not (exists := history.exists(node_type, own)).all():
                whole[-1][torch.from_numpy(~exists), : gathered(rows).shape[1]] = 0
        pairs = zip(features.channels, by_channel, strict=True)
        return FirstHop([joined(gathered(x), np.concatenate(own)) for x, own in pairs], whole)

    def _inputs(self, moments: list[Moments], fanout: int | None) -> Inputs:
        schema, nodes = self.graph.schema, [own.nodes for own in moments]
        hop = self._past(moments, fanout)
        inputs = Inputs(build_layout(schema, nodes, hop), self._first_hop(moments, hop))
        if self.plan.has_learned:
            inputs.learned = build_operators(schema, nodes, [hop], self.learned)
        return inputs

    def _layer(
        self, moments: list[Moments], fanout: int | None
    ) -> tuple[Layout, Operators, np.ndarray]:
        """Also the time of each channel row."""
        schema, nodes = self.graph.schema, [own.nodes for own in moments]
        hop = self._past(moments, fanout)
        block = build_operators(schema, nodes, [hop], self._hidden)
        return build_layout(schema, nodes, hop), block, np.concatenate([e.times for e in hop])

    def _skip(self, moments: list[Moments]) -> SkipInputs | None:
        if not self._skips:
            return None
        labelled = self.history.node_type
        rows = self.history.rows(moments[labelled], self._most and max(self._most, EXACT_EDGES))
        start = sum(len(own.nodes) for own in moments[:labelled])
        return SkipInputs([], labels_start=start, history=torch.from_numpy(rows))

    def _read_by(self, block: Operators, *row_times: np.ndarray) -> list[Moments]:
        """Number the moments that the block's matrices read, in place, and return them."""
        dates, matrices = np.unique(row_times[0]), block.readers()
        keys = [
            matrix.columns.numpy().astype(np.int64) * len(dates)
            + np.repeat(dates.searchsorted(times), np.diff(matrix.indptr.numpy()))
            for matrix, times in zip(matrices, row_times, strict=True)
        ]
        used, numbers = np.unique(np.concatenate(keys), return_inverse=True)
        for matrix, own in zip(matrices, np.split(numbers, [len(keys[0])]), strict=True):
            matrix.columns = torch.from_numpy(own.astype(np.int32))
        prepare_gradients(block, len(used))
        nodes, when = np.divmod(used, max(len(dates), 1))
        typed = self.graph.by_type(nodes.astype(np.int32))
        times = np.split(dates[when], np.cumsum([len(own) for own in typed[:-1]], dtype=int))
        return list(map(Moments, typed, times))

    def inputs(self, nodes: np.ndarray, fanout: int | None) -> Inputs:
        return self._inputs(self._moments(nodes), fanout)

    def layer(self, nodes: np.ndarray, fanout: int | None) -> tuple[Layout, Operators]:
        return self._layer(self._moments(nodes), fanout)[:2]

    def skip_inputs(self, nodes: np.ndarray) -> SkipInputs | None:
        return self._skip(self._moments(nodes))

    def batch(
        self, nodes: np.ndarray, fanouts: Sequence[int | None], mass: np.ndarray | None = None
    ) -> Batch:
        moments = self._moments(nodes)
        layers, skip = [], self._skip(moments)
        for fanout in reversed(fanouts[1:]):
            layout, block, row_times = self._layer(moments, fanout)
            moments = self._read_by(block, np.concatenate([m.times for m in moments]), row_times)
            layers.append((self._finish(layout, mass), block))
            if mass is not None:
                mass = block.whole.to_scipy(sum(len(own.nodes) for own in moments)).T @ mass
        inputs = self._inputs(moments, fanouts[0])
        self._finish(inputs.layout, mass)
        if inputs.learned is not None:
            inputs.learned_rows = self._compact(inputs.learned)
        return Batch(inputs, layers[::-1], skip)

    def receptive_field(self, nodes: np.ndarray, layers: int) -> list[np.ndarray]:
        """For label rows it holds whole types, which no later edge can change."""
        if not self._are_rows(nodes):
            return super().receptive_field(nodes, layers)
        types, fields = {self.history.node_type}, list[np.ndarray]()
        for _ in range(layers):
            fields.insert(0, self.graph.of_type(*sorted(types)))
            types |= {etype.src for etype in self.graph.schema.etypes if etype.dst in types}
        return fields
