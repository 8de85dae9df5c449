"""`predictions.parquet`: the classifier's answer for every node of the labelled type."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from dgl_gahne.evaluation.scores import decide
from dgl_gahne.graph.data import SPLITS
from dgl_gahne.inference.formats import TypeEmbeddings, write_tables
from dgl_gahne.models.classifier import Classifier


def _lists(chosen: np.ndarray, items: pa.Array) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(chosen.sum(axis=1))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items)


def _names(classes: list[str] | list[int], values: np.ndarray) -> pa.Array:
    """Class names for positions [nodes], null at -1; lists of names for a mask [nodes, classes]."""
    if values.ndim == 2:
        return _lists(values, pa.array(classes).take(np.nonzero(values)[1]))
    return pa.array(classes).take(pa.array(values, mask=values < 0))


def _tables(source: TypeEmbeddings, classifier: Classifier) -> Iterator[pa.Table]:
    target, labels = classifier.target, source.graph.labels
    assert labels is not None
    for rows, ids in source.chunks(len(target.classes)):
        scores = classifier.scores(source.vectors[rows])
        chosen = decide(scores, target.multi_label).numpy()
        if target.multi_label:
            probability = _lists(chosen, pa.array(scores.sigmoid().numpy()[chosen]))
        else:
            probability = pa.array(scores.softmax(dim=1).amax(dim=1).numpy())
        yield pa.table(
            {
                "id": ids,
                "prediction": _names(target.classes, chosen),
                "probability": probability,
                "label": _names(labels.classes, labels.values[rows]),
                "split": _names(list(SPLITS), labels.split[rows]),
            }
        )


def write_predictions(source: TypeEmbeddings, classifier: Classifier, path: Path) -> None:
    write_tables(path, _tables(source, classifier))
