"""`report.html`: one self-contained page about a finished run.

Every part works on a bounded sample, since the page is written at the end of every run.
"""

from pathlib import Path
from typing import Any

import numpy as np

from dgl_gahne.config.loading import dump_config
from dgl_gahne.config.schema import Config
from dgl_gahne.evaluation.markup import page, tag
from dgl_gahne.evaluation.report.channels import metapath_table, relation_table
from dgl_gahne.evaluation.report.map import embedding_map
from dgl_gahne.evaluation.report.scores import class_table, curves, headline
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.models.classifier import Classifier
from dgl_gahne.models.gahne import GahneNetwork
from dgl_gahne.models.trained import Model
from dgl_gahne.sampling.sampler import Sampler
from dgl_gahne.storage import files

_GENERATED = (
    "This run used generated data. Its scores and plots say nothing about any real data set."
)
_PROBED = (
    "The model never saw the labels. The class scores are those of a logistic regression, fitted "
    "afterwards on the embeddings of the training nodes."
)


def _title(graph: PreparedGraph, config: Config, trained_on_labels: bool) -> str:
    subjects = []
    if graph.labels and trained_on_labels:
        subjects.append(f"{len(graph.labels.classes):,} classes of {graph.labels.node_type}")
    if graph.links:
        subjects.append(f"links of {len(graph.links.relations):,} relation(s)")
    return f"{config.model.name.upper()}: {' and '.join(subjects) or 'embeddings'}"


def _summary(graph: PreparedGraph, config: Config, model: Model | None) -> str:
    shape = f"width {config.model.hidden}"
    if model:
        shape = f"{config.model.layers} layer(s), {shape}"
        if isinstance(model.network, GahneNetwork):
            shape = f"{config.model.aggregator} aggregator, {shape}"
    return (
        f"{graph.num_nodes:,} nodes of {len(graph.counts):,} type(s), "
        f"{len(graph.schema.channels):,} channel(s) · {shape}"
    )


def write_report(
    path: Path,
    graph: PreparedGraph,
    embeddings: dict[str, np.ndarray],
    metrics: dict[str, Any],
    config: Config,
    classifier: Classifier | None,
    trained: tuple[Model, Sampler] | None,
) -> None:
    """One rank calls this, without the others."""
    labels, model = graph.labels, trained[0] if trained else None
    trained_on_labels = model is not None and model.classifier is not None
    title = _title(graph, config, trained_on_labels)
    content = [
        tag("h1", title),
        tag("p", _summary(graph, config, model), class_="muted"),
        *[tag("p", _GENERATED, class_="notice")] * graph.generated,
        *[tag("p", _PROBED)] * (classifier is not None and not trained_on_labels),
        headline(metrics, labels),
        curves(metrics, dropout=model is not None and config.model.dropout > 0),
    ]
    if classifier and labels:
        content.append(class_table(classifier, embeddings[labels.node_type], labels))
    if trained:
        content += [relation_table(*trained), metapath_table(trained[0])]
    settings = tag("details", tag("summary", "Settings"), tag("pre", dump_config(config)))
    content += [embedding_map(graph, embeddings), tag("section", settings)]
    files.write_text(path, page(title, *content))
