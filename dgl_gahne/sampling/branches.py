"""What the baselines' samplers share, and the two that keep one of GAHNE's operators."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.learned import LearnedColumns
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.ops.sparse import Sparse, take_rows
from dgl_gahne.sampling.first_hop import ExactFirstHop, Features, side_by_side
from dgl_gahne.sampling.operators import Columns, TypeColumns
from dgl_gahne.sampling.sampler import Sampler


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


class BaselineSampler(Sampler):
    """One hop a layer, no inputs of a node's own, and only the learned rows that are read."""

    learns_channels: ClassVar[bool] = True
    learns_whole: ClassVar[bool] = True
    reads_cached_first_hop: ClassVar[bool] = False
    hidden_columns: ClassVar[type[TypeColumns]] = TypeColumns

    def __init__(
        self,
        graph: PreparedGraph,
        plan: InputPlan,
        fixed: Features | ExactFirstHop | None,
        config: ModelConfig,
        labelled: str,
    ) -> None:
        super().__init__(graph, plan, 1, fixed)
        self.learned = LearnedColumns(graph, plan, self.learns_channels, self.learns_whole)
        self._hidden = self.hidden_columns(graph.schema, self._hidden.starts)

    @classmethod
    def learned_rows(cls, graph: PreparedGraph, plan: InputPlan, config: ModelConfig) -> int:
        return LearnedColumns(graph, plan, cls.learns_channels, cls.learns_whole).rows

    def _space_rows(self, node_type: int) -> list[tuple[Tensor, int]]:
        """For each of a type's spaces, its table and the type's first row there."""
        assert isinstance(self.fixed, Features)
        return [
            (self.fixed.tables[space], self.graph.spaces[space].starts[node_type])
            for space in self.plan.spaces[node_type]
        ]

    def _features(self, node_type: int, nodes: np.ndarray) -> Tensor:
        """[nodes, the width of the type's spaces]: X itself, before any hop."""
        parts = [take_rows(table, nodes + start) for table, start in self._space_rows(node_type)]
        return side_by_side(parts, len(nodes))


class _WholeColumns(TypeColumns):
    def in_channel(self, etype: int, nodes: np.ndarray) -> np.ndarray | None:
        return None


class _ChannelColumns(TypeColumns):
    def in_channel(self, etype: int, nodes: np.ndarray) -> np.ndarray | None:
        return super().in_whole(self.schema.etypes[etype].dst, nodes)

    def in_whole(self, node_type: int, nodes: np.ndarray) -> np.ndarray | None:
        return None


class WholeGraphSampler(BaselineSampler):
    """P = D⁻¹ (Σ A_t + I) alone. The channels' operator has no entries."""

    learns_channels = False
    reads_cached_first_hop = True
    hidden_columns = _WholeColumns


class ChannelSampler(BaselineSampler):
    """Each P_t = D_t⁻¹ (A_t + I) alone. The whole graph's operator has no entries."""

    learns_whole = False
    reads_cached_first_hop = True
    hidden_columns = _ChannelColumns
