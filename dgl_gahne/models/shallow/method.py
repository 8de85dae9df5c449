"""What a method without a network implements. `jobs/shallow.py` does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.models.shallow.loop import Loop

_METHODS = {
    "deepwalk": "skip_gram.DeepWalk",
    "node2vec": "skip_gram.Node2Vec",
    "metapath2vec": "skip_gram.Metapath2Vec",
    "hin2vec": "hin2vec.Hin2Vec",
    "graph2vec": "graph2vec.Graph2Vec",
}
Vectors = dict[str, np.ndarray]  # [nodes, width] float32, by node type
# For a node type: each node's row in the trained vectors, found by id, or -1 for a new node.
Match = Callable[[str], np.ndarray]


@dataclass
class Learned:
    """The content of `model.safetensors`."""

    vectors: Vectors  # of the training graph; only these types are exported
    tensors: dict[str, Tensor] = field(default_factory=dict)  # what else `embed` needs
    description: Any = None  # the same, as JSON


class Method(ABC):
    def __init__(self, config: Config) -> None:
        self.config = config  # resolved, except in `resolve`

    @abstractmethod
    def resolve(self, graph: PreparedGraph) -> Config:
        """Check the settings against the graph, and settle each `auto`.

        `train.epochs` is then the number of epochs that the loop runs. It is no part of a run's
        identity, so a method whose learning rate falls with time sets it from other settings.
        """

    @abstractmethod
    def describe(self) -> str:
        """One line: the method and its settings."""

    @abstractmethod
    def fit(self, graph: PreparedGraph, loop: Loop) -> Learned:
        """Set up the state, and call `loop.run` once."""

    @abstractmethod
    def embed(self, learned: Learned, graph: PreparedGraph, match: Match) -> Vectors:
        """Vectors for a graph with the same schema and other content."""


def method_of(config: Config) -> Method:
    module, name = _METHODS[config.model.name].split(".")
    method: Method = getattr(import_module(f"dgl_gahne.models.shallow.{module}"), name)(config)
    return method


def import_gensim() -> ModuleType:
    """`gensim.models`. Call it in `resolve` too, so that a job fails before it claims a folder."""
    try:
        return import_module("gensim.models")
    except ImportError as error:
        raise GahneError(
            f"This method needs gensim, which cannot be imported ({error}). In the project's "
            "folder, run: pip install '.[walks]'"
        ) from error
