"""The report's t-SNE plot, coloured by class or else by node type."""

from typing import Any

import numpy as np

from dgl_gahne.data.splits import strata_of
from dgl_gahne.evaluation.report.charts import COLOURS, Section, tsne
from dgl_gahne.evaluation.report.scores import MOST_LOGITS, first_split, sample, some_of
from dgl_gahne.graph.data import TEST, VALID, Labels
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.ops.indices import sample_rows

_MOST_PLOTTED, _MOST_PLOT_CANDIDATES = 1000, 20_000
_SIZE, _MARGIN = np.array([960, 560]), 14


def _plot(
    subject: str, vectors: np.ndarray, ids: list[Any], groups: np.ndarray, names: list[str]
) -> Section:
    places = tsne(vectors).astype(float)
    middle, span = (places.min(axis=0) + places.max(axis=0)) / 2, np.ptp(places, axis=0)
    pixels = _SIZE / 2 + (places - middle) / np.maximum(span, 1e-9) * (_SIZE - 2 * _MARGIN)
    explanation = (
        f"t-SNE of {subject}. Near dots have similar embeddings; the gaps between clusters mean "
        "little. Point at a dot for its id."
    )
    dots = list(zip(pixels.round(1).tolist(), groups.tolist(), ids, strict=True))
    return Section("Embeddings", explanation, names, dots=dots)


def _by_class(graph: PreparedGraph, vectors: NodeVectors, labels: Labels) -> Section | None:
    split, nodes = first_split(graph, TEST, VALID)
    nodes = nodes - graph.label_start
    candidates = sample(nodes, min(_MOST_PLOT_CANDIDATES, MOST_LOGITS // len(labels.classes)))
    values = labels.values[candidates]
    sizes = values.sum(axis=0) if labels.multi_label else np.bincount(values)
    shown = np.argsort(-sizes, kind="stable")[: min(len(COLOURS), np.count_nonzero(sizes))]
    belongs = values[:, shown] if labels.multi_label else values[:, None] == shown
    rows = sample(np.flatnonzero(belongs.any(axis=1)), _MOST_PLOTTED)
    if not len(rows):
        return None
    rarest_first = np.argsort(belongs.sum(axis=0), kind="stable")
    groups = rarest_first[strata_of(belongs)[rows]]
    names, plotted = [str(labels.classes[c]) for c in shown], candidates[rows]
    ids = graph.label_keys(plotted)["id"].to_pylist()
    subject = some_of(len(rows), len(nodes), split)
    if len(shown) < np.count_nonzero(sizes):
        subject += f", drawn from the {len(shown)} largest classes"
    whose = "their rarest" if labels.multi_label else "their"
    subject += f", coloured by {whose} true {'class' if labels.numbers is None else 'number'}"
    return _plot(subject, vectors[plotted + graph.label_start], ids, groups, names)


def _by_type(graph: PreparedGraph, embeddings: dict[str, np.ndarray]) -> Section | None:
    """Each type gets the same number of dots, or the largest would hide the others."""
    present = [name for name, vectors in embeddings.items() if len(vectors)]
    names = sorted(present, key=lambda name: -len(embeddings[name]))[: len(COLOURS)]
    if not names:
        return None
    most = _MOST_PLOTTED // len(names)
    rows = {name: sample_rows(len(embeddings[name]), most) for name in names}
    ids = [
        id_
        for name in names
        for id_ in graph.ids(graph.schema.type_number(name), rows[name]).to_pylist()
    ]
    subject = some_of(len(ids), sum(len(embeddings[name]) for name in present), "embedded")
    if len(names) < len(present):
        subject += f", drawn from the {len(names)} largest types"
    vectors = np.concatenate([embeddings[name][rows[name]] for name in names])
    groups = np.repeat(np.arange(len(names)), [len(rows[name]) for name in names])
    return _plot(f"{subject}, coloured by node type", vectors, ids, groups, names)


def embedding_map(vectors: NodeVectors) -> Section | None:
    graph, labels = vectors.graph, vectors.graph.labels
    by_class = _by_class(graph, vectors, labels) if labels else None
    return by_class or _by_type(graph, vectors.by_type)
