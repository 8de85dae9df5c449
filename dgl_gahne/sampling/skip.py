"""Inputs that skip the layers: they reach a node's own embedding, and no neighbour's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.labels import id_hashes
from dgl_gahne.ops.sparse import as_tensor, rows_at
from dgl_gahne.runtime.transfer import Rows
from dgl_gahne.sampling.batch import SkipInputs

_JUDGE_EVERY = 8


@dataclass
class SkipTables:
    """The skip inputs of all nodes."""

    features: list[list[Tensor]]  # for each node type, tables [its nodes, a width]
    labelled: int = 0  # the type that has label inputs, if any has
    labels: Tensor | None = None  # [its nodes, blocks, columns]
    judges: Tensor | None = None  # [its nodes, 1]

    @classmethod
    def of(cls, graph: PreparedGraph, spaces: Sequence[Sequence[int]]) -> "SkipTables":
        """Each type's rows in some spaces."""

        def rows(space: int, node_type: int) -> Tensor:
            found = graph.spaces[space]
            return as_tensor(found.table[found.starts[node_type] :][: graph.counts[node_type]])

        return cls([[rows(space, t) for space in own] for t, own in enumerate(spaces)])

    def add_labels(self, graph: PreparedGraph, labelled: int, labels: np.ndarray) -> None:
        hashes = id_hashes(graph, labelled) >> np.uint64(32)  # other bits than those of the folds
        self.judges = torch.from_numpy(hashes % np.uint64(_JUDGE_EVERY) == 0)[:, None]
        self.labelled, self.labels = labelled, as_tensor(labels)

    def look_up(self, nodes: Sequence[np.ndarray]) -> SkipInputs:
        """`nodes` are given for each type."""
        features: list[list[Tensor | Rows]] = [
            [rows_at(table, found) for table in tables] or [torch.zeros(len(found), 0)]
            for tables, found in zip(self.features, nodes, strict=True)
        ]
        if self.labels is None or self.judges is None:
            return SkipInputs(features)
        labels, judges = (rows_at(t, nodes[self.labelled]) for t in (self.labels, self.judges))
        return SkipInputs(features, labels, judges, sum(map(len, nodes[: self.labelled])))
