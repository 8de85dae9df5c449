"""The labelled nodes of one split, read from a run's predictions or from a graph."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import SPLITS
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.ops.indices import sample_rows

_MOST_NODES = 50_000  # the neighbour search is quadratic


def _require_plain_classes(numeric: bool, dated: bool) -> None:
    if numeric or dated:
        reason = "are numbers" if numeric else "are dated, so that later events would show"
        raise GahneError(
            f"KNN and K-means score one vector and one class a node, and these labels {reason}. "
            "A run's own scores are in its metrics.json."
        )


@dataclass(frozen=True)
class HeldOut:
    """The ids and classes of one split, to score embeddings by."""

    split: str
    nodes_in_split: int  # more than there are ids, if these are a sample
    ids: pa.Array
    classes: list[Any]  # those that occur, sorted: a run and its config then break ties alike
    targets: np.ndarray  # [nodes] positions in `classes`, or [nodes, classes] of bool

    @classmethod
    def _of(cls, split: str, ids: pa.Array, labels: list[Any]) -> "HeldOut":
        """`labels` holds a class, or a list of classes, for each id."""
        from dgl_gahne.evaluation.protocol import FEWEST_NODES  # training needs no scikit-learn

        if len(ids) < FEWEST_NODES:
            raise GahneError(
                f"The {split} split has {len(ids)} labelled node(s), and the KNN scores need at "
                f"least {FEWEST_NODES}. Check `data.split`."
            )
        rows = sample_rows(len(ids), _MOST_NODES)
        multi_label = isinstance(labels[0], list)
        lists = [labels[row] if multi_label else [labels[row]] for row in rows]
        classes, targets = np.unique([name for own in lists for name in own], return_inverse=True)
        if len(classes) < 2:
            raise GahneError(f"All nodes of the {split} split have the class '{classes[0]}'.")
        if multi_label:
            mask = np.zeros((len(rows), len(classes)), bool)
            mask[np.repeat(np.arange(len(rows)), list(map(len, lists))), targets] = True
            targets = mask
        return cls(split, len(ids), ids.take(rows), classes.tolist(), targets)

    @classmethod
    def from_predictions(cls, path: Path, split: str) -> "HeldOut":
        if not path.exists():
            raise GahneError(
                f"{path} is missing. A run has it only if its data has labels: add `data.labels` "
                "and train again, or give that config here, with --embeddings FILE."
            )
        try:
            columns = pq.read_schema(path).names
            _require_plain_classes("probability" not in columns, "time" in columns)
            table = pq.read_table(path, columns=["id", "label"], filters=[("split", "=", split)])
        except (pa.ArrowException, OSError) as error:
            raise GahneError(f"{path} is damaged. Delete it, and train again.") from error
        return cls._of(split, table["id"].combine_chunks(), table["label"].to_pylist())

    @classmethod
    def from_graph(cls, graph: PreparedGraph, split: str) -> "HeldOut":
        labels = graph.labels
        if labels is None:
            raise GahneError("Scoring embeddings needs labels. Add `data.labels` to the config.")
        _require_plain_classes(labels.numbers is not None, labels.times is not None)
        nodes = np.flatnonzero(labels.split == SPLITS.index(split))
        classes = np.array(labels.classes, object)
        names = [classes[value] for value in labels.values[nodes]]
        ids = graph.ids(graph.schema.type_number(labels.node_type), nodes)
        return cls._of(split, ids, list(map(list, names)) if labels.multi_label else names)
