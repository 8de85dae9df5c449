"""Gathers the report's sections. Each works on a bounded sample, since every run ends with one."""

from collections.abc import Sized
from pathlib import Path
from typing import Any

import jinja2

from dgl_gahne.config.loading import dump_config
from dgl_gahne.config.registry import MODELS
from dgl_gahne.config.schema import Config
from dgl_gahne.evaluation.report.channels import channel_table
from dgl_gahne.evaluation.report.charts import COLOURS
from dgl_gahne.evaluation.report.fit import fit_table
from dgl_gahne.evaluation.report.map import embedding_map
from dgl_gahne.evaluation.report.scores import (
    baseline_table,
    class_table,
    curves,
    headline,
    link_table,
)
from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.models.base import Model
from dgl_gahne.tasks.base import Task
from dgl_gahne.tasks.classification import Classification
from dgl_gahne.tasks.labelled import LabelTask
from dgl_gahne.tasks.regression import Regression


def _counted(things: Sized, noun: str) -> str:
    return f"{len(things):,} {noun}{'s' * (len(things) != 1)}"


def render(
    model: Model, tasks: list[Task], vectors: NodeVectors, metrics: dict[str, Any], config: Config
) -> str:
    """The page's HTML, on one rank. `tasks` are the model's own, and any probe."""
    graph, trained = model.graph, model.task.parts if model.task else []
    classifier = next((task for task in tasks if isinstance(task, Classification)), None)
    probed = classifier is not None and classifier not in trained
    subjects = [f"links of {_counted(graph.links.relations, 'relation')}"] if graph.links else []
    on_labels = next((task for task in trained if isinstance(task, LabelTask)), None)
    if on_labels:
        subjects.insert(0, on_labels.subject)
    sections = [
        baseline_table(metrics, graph.labels),
        link_table(metrics),
        curves(metrics, dropout=isinstance(model, NetworkModel) and config.model.dropout > 0),
        classifier and class_table(classifier, vectors),
        isinstance(on_labels, Regression) and fit_table(on_labels, vectors),
        isinstance(model, NetworkModel) and channel_table(model, on_labels),
        embedding_map(vectors),
    ]
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return templates.get_template("page.html.jinja").render(
        title=f"{config.model.name.upper()}: {' and '.join(subjects) or 'embeddings'}",
        summary=f"{graph.num_nodes:,} nodes of {_counted(graph.counts, 'type')}, "
        f"{_counted(graph.schema.channels, 'channel')} · "
        f"{MODELS[config.model.name].describe(config)}, width {config.model.hidden}",
        generated=graph.generated,
        probed=probed,
        warning=metrics.get("warning"),
        cards=headline(metrics, graph.labels),
        sections=sections,
        settings=dump_config(config),
        colours=COLOURS,
    )
