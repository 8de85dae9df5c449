"""What all models share: their record in the registry, and `model.safetensors`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import TypeAdapter
from torch import Tensor

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.config.schema import Config
from dgl_gahne.config.upgrades import flatten, nest, upgraded
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.graph.schema import Schema
from dgl_gahne.graph.timeline import HistorySpec
from dgl_gahne.inputs.labels import KnownLabels
from dgl_gahne.storage import migrations, tensor_file

MODEL_FORMAT = 2
TABLE, STRUCTURE = "learned_table", "structure"
Tensors = dict[str, Tensor]
# A part of a table of rows: its channel (-1 for none, -2 for the structure), its node type and that
# type's nodes.
RowOwners = Iterable[tuple[int, int, np.ndarray]]


class Method:
    """A record of the registry: all that a job knows about a model before there is one."""

    title: ClassVar[str] = ""
    has_task: ClassVar[bool] = False  # or it has an objective of its own, and runs in one process
    reads_time: ClassVar[bool] = False  # whether it can predict dated labels from their past alone
    matches_ids: ClassVar[bool] = True  # whether an id means the same node in a changed graph
    only_task: ClassVar[str | None] = None  # of a model that cannot train for every task
    fit_by: ClassVar[str] = "itself"  # a key of `training.fits.FITS`
    added_merits: ClassVar[tuple[str, ...]] = ()  # link scores that also decide the kept epoch

    @classmethod
    def defaults(cls, config: Config, graph: PreparedGraph) -> dict[str, Any]:
        """Of a model with a task and no network: values for the settings left to `auto`."""
        return {}

    @classmethod
    def resolve(cls, config: Config, graph: PreparedGraph) -> Config:
        """Check the model's settings against the graph, and settle each of its own `auto`."""
        return config

    @classmethod
    def describe(cls, config: Config) -> str:
        """A line of the start-up summary, for a resolved config."""
        return cls.title or cls.__name__


@dataclass(frozen=True)
class ModelSpec:
    """All that a model assumes about a graph. With its tensors, it is the model's file."""

    config: ModelConfig
    schema: Schema
    fingerprint: str  # of the data that it was trained on
    generated: bool
    encoders: dict[str, Any]
    plan: InputPlan
    skip_spaces: tuple[tuple[int, ...], ...] = ()  # for each type, those that skip the layers
    carried: tuple[int, ...] = ()  # the types for which no loss trains that way
    label_shape: tuple[int, int] = (0, 0)  # the blocks of the label inputs, and their columns
    coded_classes: bool = False  # whether those columns are fewer than the classes
    known_labels: KnownLabels | None = None  # what the label inputs are computed from
    coherence: float | None = None  # how alike the structure inputs of linked nodes are
    task: Any = None  # the task's own description
    history: HistorySpec | None = None  # with dated labels

    @classmethod
    def of(cls, config: Config, graph: PreparedGraph, plan: InputPlan) -> "ModelSpec":
        trained_on = graph.schema, graph.fingerprint, graph.generated, graph.encoders
        return cls(config.model, *trained_on, plan)


class Model(ABC):
    """A model on one graph, with or without a network."""

    spec: ModelSpec
    graph: PreparedGraph
    task: Any  # a network's `Task`, or None for a method with an objective of its own
    trained_rows: ClassVar[str] = TABLE  # which of the `weights` has the rows of single nodes

    @abstractmethod
    def tensors(self) -> Tensors:
        """All that was learned. Under TABLE are the rows that belong to single nodes."""

    def weights(self) -> Tensors:
        """The live tensors that training changes."""
        return self.tensors()

    def loosen(self) -> None:  # noqa: B027
        """Called once a warm start has given it an earlier run's weights."""

    @abstractmethod
    def row_owners(self) -> RowOwners:
        """The parts of that table, in order."""

    @abstractmethod
    def load(self, tensors: Tensors, rows: np.ndarray | None) -> None:
        """Take trained tensors. On a changed graph, `rows` has each row's place in them, or -1."""

    @abstractmethod
    def embed(self, types: Sequence[int], batch_size: int) -> NodeVectors:
        """Every node of these types."""

    def save(self, path: Path) -> None:
        known = self.spec.known_labels  # `asdict` would copy each of its ids and labels
        description = asdict(replace(self.spec, known_labels=None)) | {
            "config": self.spec.config.model_dump(),
            "known_labels": known and vars(known) | {"scales": known.scales and vars(known.scales)},
        }
        tensor_file.write(path, MODEL_FORMAT, self.tensors(), description)


def read_model(path: Path, config: ModelConfig) -> tuple[ModelSpec, Tensors]:
    """`config` is the run's, for a file of version 1 that has none of its own."""
    if not path.exists():
        raise GahneError(f"{path} does not exist. Train to the end first.")
    tensors, saved, version = tensor_file.read(path, MODEL_FORMAT)
    if version == 1:
        tensors, saved = migrations.model_v1(tensors, saved)
    settings = upgraded(flatten({"model": saved.get("config") or config.model_dump()}))
    spec = TypeAdapter(ModelSpec).validate_python(saved | {"config": nest(settings)["model"]})
    return spec, tensors
