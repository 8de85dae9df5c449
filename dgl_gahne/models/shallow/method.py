"""What a method without a network implements."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType

import numpy as np
import torch

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.inputs.merged import fill_unknown
from dgl_gahne.models.base import TABLE, Method, Model, ModelSpec, RowOwners, Tensors

# (epoch, step) -> the step's mean loss, or None from a method that has none to tell.
Step = Callable[[int, int], float | None]
# Takes all tensors that steps change, the steps of an epoch and the step, and runs `train.epochs`
# epochs. The tensors are saved, and restored in place. A step draws only from `derived_seed`.
RunSteps = Callable[[Tensors, int, Step], object]


class ShallowMethod(Method, Model):
    """Learns a table with a vector for each node, under an objective of its own, in one process.

    `train.epochs` is no part of a run's identity. So a method whose learning rate falls with time
    sets it from other settings, in `resolve`.
    """

    def __init__(self, config: Config, graph: PreparedGraph, spec: ModelSpec | None = None) -> None:
        self.config, self.graph, self.task = config, graph, None
        self.spec = spec or ModelSpec.of(config, graph, graph.plan_inputs(borrow=False))
        self.learned: Tensors = {}

    @property
    def node_types(self) -> list[int]:
        """Those that get vectors."""
        return list(range(len(self.graph.counts)))

    @abstractmethod
    def fit(self, run: RunSteps) -> Tensors:
        """Train by one call of `run`. The result has TABLE: [the nodes of `node_types`, hidden].

        It may have "visited", [nodes] of bool. The other nodes count as new on a changed graph.
        """

    def update(self, tensors: Tensors, rows: np.ndarray) -> np.ndarray:
        """The table for a changed graph, in which new nodes take the mean of their neighbours."""
        known = rows >= 0
        if "visited" in tensors:
            known &= tensors["visited"].numpy()[rows]
        if not known.any():
            raise GahneError(
                "No node of this graph was in training. Include the known neighbours of the new "
                "nodes, under the ids that they had."
            )
        table = tensors[TABLE].numpy()[rows]
        fill_unknown(self.graph, table, known)
        return table

    def tensors(self) -> Tensors:
        return self.learned

    def row_owners(self) -> RowOwners:
        return [
            (-1, t, np.arange(self.graph.counts[t])) for t in self.node_types if self.matches_ids
        ]

    def load(self, tensors: Tensors, rows: np.ndarray | None) -> None:
        self.learned = dict(tensors)
        if rows is not None:
            self.learned[TABLE] = torch.from_numpy(self.update(tensors, rows))

    def embed(self, types: Sequence[int], batch_size: int) -> NodeVectors:
        names = [self.graph.schema.node_types[t] for t in self.node_types]
        for name in sorted(set(self.config.export.types or ()) - set(names)):
            raise GahneError(f"export.types: '{name}' has no vectors. {suggest(name, names)}")
        nodes = self.graph.of_type(*self.node_types)
        return NodeVectors(self.graph, nodes, self.learned[TABLE].numpy())


def import_gensim() -> ModuleType:
    """`gensim.models`. Call it in `resolve` too, so that a job fails before it takes a folder."""
    try:
        return import_module("gensim.models")
    except ImportError as error:
        raise GahneError(
            f"This method needs gensim, which cannot be imported ({error}). In the project's "
            "folder, run: python launch/install_libraries.py gensim"
        ) from error
