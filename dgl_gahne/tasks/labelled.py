"""What the tasks on one node type's labels share: their examples, and the rows of predictions."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import SPLITS, TRAIN, VALID, Labels
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.storage.export_folder import PREDICTIONS
from dgl_gahne.storage.vector_files import write_tables
from dgl_gahne.tasks.base import Scores, Targets, Task, Writers


def training_labels(graph: PreparedGraph, task: str) -> Labels:
    if graph.labels is None:
        raise GahneError(f"{task} needs labels. Add `data.labels` to the config.")
    if not (graph.labels.split == TRAIN).any():
        raise GahneError("No labelled node is in the training split. Check `data.split`.")
    return graph.labels


def names_at(names: list[Any], positions: np.ndarray) -> pa.Array:
    """Null at -1."""
    return pa.array(names).take(pa.array(positions, mask=positions < 0))


class LabelTask(Task):
    """An example is a training node, or with dated labels a training row."""

    same_targets = True
    # The score by which the report measures a channel: its name, title and format.
    main_score: ClassVar[tuple[str, str, str]]

    @cached_property
    def labels(self) -> Labels:
        return self.graph.labels or training_labels(self.graph, type(self).__name__)

    @cached_property
    def target(self) -> dict[str, Any]:
        """What the head's outputs mean. It is stored with the model."""
        return self.saved or {"node_type": self.labels.node_type} | self._new_target()

    @abstractmethod
    def _new_target(self) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def subject(self) -> str:
        """What is predicted, for the report's title."""

    @abstractmethod
    def truth(self, nodes: np.ndarray) -> np.ndarray:
        """What the loss compares the head's outputs with."""

    @abstractmethod
    def score_nodes(self, vectors: NodeVectors, nodes: np.ndarray) -> Scores: ...

    @abstractmethod
    def _predictions(self, vectors: NodeVectors) -> Iterator[pa.Table]: ...

    @property
    def labelled_type(self) -> int:
        return self.graph.schema.type_number(self.target["node_type"])

    @property
    def node_types(self) -> list[int]:
        return [self.labelled_type]

    @cached_property
    def _training_nodes(self) -> np.ndarray:
        return self.graph.nodes_in(TRAIN)

    @property
    def examples(self) -> int:
        return len(self._training_nodes)

    def training_nodes(self) -> np.ndarray:
        return self._training_nodes

    def validation_nodes(self) -> np.ndarray:
        return self.graph.nodes_in(VALID)

    def describe(self) -> Any:
        return self.target

    def targets(self, mine: np.ndarray, everyones: np.ndarray, seed: int) -> Targets:
        nodes = self._training_nodes[mine]
        return Targets(nodes, torch.from_numpy(self.truth(nodes)), len(everyones))

    def _table(self, nodes: np.ndarray, columns: dict[str, Any]) -> pa.Table:
        """`columns`, between what names each node and its split."""
        rows = nodes - self.graph.label_start
        split = names_at(list(SPLITS), self.labels.split[rows])
        return pa.table(self.graph.label_keys(rows) | columns | {"split": split})

    def outputs(self, vectors: NodeVectors) -> Writers:
        return {PREDICTIONS: lambda path: write_tables(path, self._predictions(vectors))}
