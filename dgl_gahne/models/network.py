"""What training and layer-wise inference need from any network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.base import Method, ModelSpec
from dgl_gahne.ops.dropout import dropout
from dgl_gahne.ops.linear import relu
from dgl_gahne.sampling.batch import Batch, Inputs, Layout, Operators, SkipInputs
from dgl_gahne.sampling.sampler import Sampler

State = Sequence[Tensor]  # what a layer hands to the next, each [nodes, its `width`]


class Network(nn.Module, Method, ABC):
    """Layers that end in an embedding of width `model.hidden`. The head is the task's.

    Training runs all layers on a batch. Layer-wise inference calls them one by one, on chunks of
    nodes. Its state may then be too large for the device, and is multiplied on the host.
    """

    has_task, fit_by = True, "batches"
    sampler: ClassVar[type[Sampler]] = Sampler
    # False if the last layer has weights for each node type, so that the loss trains only some.
    embeds_all_types: ClassVar[bool] = True
    # Whether it takes `model.order`, skip inputs and a weight average, as GAHNE does.
    extended: ClassVar[bool] = False
    averages_nodes = False  # whether a layer takes a mean over the nodes of a batch

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config, self.width = spec.config, self.state_width(spec.config)
        self.depth = spec.config.layers  # calls of `first_layer` and `later_layer` together

    @classmethod
    def build(cls, spec: ModelSpec) -> "Network":
        return cls(spec)

    @classmethod
    def state_tables(cls, schema: Schema, config: ModelConfig) -> int:
        """How many tensors a `State` has."""
        return 1

    @classmethod
    def state_width(cls, config: ModelConfig) -> int:
        return config.width if cls.extended else config.hidden

    @classmethod
    def learned_width(cls, config: ModelConfig) -> int:
        return config.hidden

    @classmethod
    def check_types(cls, schema: Schema, config: ModelConfig, trained: Sequence[int]) -> None:
        """Refuse settings under which it cannot embed the node types that a loss reads."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def attends_to(self) -> tuple[str, list[str]] | None:
        """For the report: a heading, and the names of what its `Attention` layers weigh."""
        return None

    def drop(self, rows: Tensor) -> Tensor:
        return dropout(rows, self.config.dropout, self.training)

    def activate(self, layer: int, rows: Tensor) -> Tensor:
        """ReLU, except after the last layer."""
        return relu(rows) if layer < self.depth - 1 else rows

    @abstractmethod
    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        """`learned` holds the rows that the columns of `inputs.learned` stand for."""

    @abstractmethod
    def later_layer(self, layer: int, layout: Layout, operators: Operators, state: State) -> State:
        """`layer` counts from 1. The operators' columns are the rows of `state`."""

    def fuse(self, state: State, skip: SkipInputs | None) -> Tensor:
        """The embeddings [nodes, hidden], from the last layer's state."""
        return state[0]

    def parts(self, state: State, skip: SkipInputs | None) -> list[Tensor]:
        """What `fuse` mixes, each [nodes, hidden]. Training gives each a loss of its own."""
        return [self.fuse(state, skip)]

    def zero_unreached(self, sampler: Sampler, seeds: np.ndarray) -> None:
        """Zero the random weights that no loss on `seeds` reaches, so that they add no noise."""

    def last_state(self, batch: Batch, learned: Tensor | None) -> State:
        state = self.first_layer(batch.inputs, learned)
        for layer, (layout, operators) in enumerate(batch.layers, start=1):
            state = self.later_layer(layer, layout, operators, state)
        return state

    def forward(self, batch: Batch, learned: Tensor | None = None) -> Tensor:
        """[the batch's nodes, hidden]. `learned` holds the rows `batch.inputs.learned_rows`."""
        return self.fuse(self.last_state(batch, learned), batch.skip)
