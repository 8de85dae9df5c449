"""What the rest of the package needs to know about a baseline."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.network import Network, State
from dgl_gahne.ops.dropout import dropout
from dgl_gahne.ops.linear import glorot, relu
from dgl_gahne.sampling.batch import SkipInputs
from dgl_gahne.sampling.branches import BaselineSampler
from dgl_gahne.sampling.sampler import Sampler


class Baseline(Network):
    """Layers that end in an embedding of width `hidden`, then GAHNE's linear classifier."""

    title: ClassVar[str]
    sampler: ClassVar[type[BaselineSampler]]
    # False if the last layer has weights that only the labelled type's embeddings can train.
    embeds_all_types: ClassVar[bool]

    def __init__(self, schema: Schema, plan: InputPlan, classes: int, config: ModelConfig) -> None:
        super().__init__()
        self.layers, self.dropout = config.layers, config.dropout
        self.classifier = glorot(config.hidden, classes)

    @classmethod
    def describe(cls, config: ModelConfig) -> str:
        return cls.title

    @classmethod
    def state_tables(cls, schema: Schema, config: ModelConfig) -> int:
        """How many [nodes, hidden] a layer hands to the next."""
        return 1

    @property
    def depth(self) -> int:
        return self.layers

    @property
    def device(self) -> torch.device:
        return self.classifier.device

    def drop(self, rows: Tensor) -> Tensor:
        return dropout(rows, self.dropout, self.training)

    def activate(self, layer: int, rows: Tensor) -> Tensor:
        """ReLU, except after the last layer, which is linear as GAHNE's is."""
        return relu(rows) if layer < self.depth - 1 else rows

    def fuse(self, state: State, own: SkipInputs | None = None) -> Tensor:
        return state[0]

    def zero_unreached(self, sampler: Sampler, seeds: np.ndarray) -> None:
        """Zero the random weights that no loss on `seeds` reaches. They then stay zero."""
