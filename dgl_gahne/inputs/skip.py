"""Inputs that reach a labelled node's own embedding, and no neighbour's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from dgl_gahne.config.schema import Config
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.labels import KnownLabels, label_inputs
from dgl_gahne.ops.sparse import as_tensor, take_rows
from dgl_gahne.sampling.batch import SkipInputs
from dgl_gahne.sampling.first_hop import side_by_side


@dataclass
class SkipTables:
    """The inputs that reach one type's embeddings directly."""

    node_type: int
    tables: list[Tensor]  # each [the type's nodes, a width]
    labels: Tensor | None = None  # [the type's nodes, a width]
    known: KnownLabels | None = None  # what `labels` was computed from

    @property
    def width(self) -> int:
        return sum(table.shape[1] for table in self.tables)

    @property
    def label_width(self) -> int:
        return 0 if self.labels is None else self.labels.shape[1]

    def look_up(self, nodes: Sequence[np.ndarray]) -> SkipInputs:
        own = nodes[self.node_type]
        values = side_by_side([take_rows(table, own).float() for table in self.tables], len(own))
        labels = None if self.labels is None else take_rows(self.labels, own)
        return SkipInputs(sum(map(len, nodes[: self.node_type])), values, labels)


def skip_tables(
    graph: PreparedGraph,
    plan: InputPlan,
    config: Config,
    labelled: str | None,
    known: KnownLabels | None = None,
) -> SkipTables | None:
    """`known` holds a trained model's labels. Without it they are the graph's training labels."""
    if labelled is None:
        return None
    node_type = graph.schema.type_number(labelled)
    tables = []
    if config.model.own_features and plan.widths[node_type]:
        tables.append(as_tensor(graph.spaces[node_type].table[: graph.counts[node_type]]))
    if config.model.label_share not in (0, "auto"):
        known = known or KnownLabels.of(graph)
        return SkipTables(node_type, tables, label_inputs(graph, node_type, known), known)
    return SkipTables(node_type, tables) if tables else None
