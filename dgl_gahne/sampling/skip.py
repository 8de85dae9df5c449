"""Inputs that skip the layers: they reach a node's own embedding, and no neighbour's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.labels import KnownLabels, label_inputs
from dgl_gahne.ops.sparse import as_tensor, take_rows
from dgl_gahne.sampling.batch import SkipInputs


@dataclass
class SkipTables:
    """The skip inputs of all nodes."""

    features: dict[int, Tensor]  # by node type, [its nodes, a width]
    labelled: int = 0  # the type that has label inputs, if any has
    labels: Tensor | None = None  # [its nodes, a width]

    @classmethod
    def of(
        cls, graph: PreparedGraph, widths: Sequence[int], labelled: int, known: KnownLabels | None
    ) -> "SkipTables":
        """Features for the types whose entry of `widths` is above 0, and inputs from `known`."""
        types = np.flatnonzero(widths).tolist()
        features = {t: as_tensor(graph.spaces[t].table[: graph.counts[t]]) for t in types}
        return cls(features, labelled, label_inputs(graph, labelled, known) if known else None)

    def look_up(self, nodes: Sequence[np.ndarray]) -> SkipInputs:
        """`nodes` are given for each type."""
        features = [torch.zeros(len(found), 0) for found in nodes]
        for node_type, table in self.features.items():
            features[node_type] = take_rows(table, nodes[node_type]).float()
        labels = None if self.labels is None else take_rows(self.labels, nodes[self.labelled])
        return SkipInputs(features, labels, sum(map(len, nodes[: self.labelled])))
