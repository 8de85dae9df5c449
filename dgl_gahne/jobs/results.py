"""What every finished run leaves: embeddings, predictions, the report and the metrics."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dgl_gahne.evaluation.probe import can_probe, fit_probe
from dgl_gahne.evaluation.report.page import write_report
from dgl_gahne.evaluation.scores import decide, score
from dgl_gahne.graph.data import SPLITS, TEST, VALID
from dgl_gahne.inference.export import Export, write_folder
from dgl_gahne.inference.predictions import write_predictions
from dgl_gahne.jobs.claim import Job
from dgl_gahne.models.classifier import Classifier
from dgl_gahne.models.trained import Model
from dgl_gahne.runtime.console import say
from dgl_gahne.sampling.sampler import Sampler
from dgl_gahne.storage import files
from dgl_gahne.training.position import TrainingState

Scores = dict[str, float]


def withdraw_results(job: Job, position: TrainingState) -> None:
    """Mark the run as unfinished. Call it before the model's file is replaced."""
    run = job.run
    if job.writes:
        if not run.metrics.exists() or files.read_json(run.metrics)["history"] != position.history:
            for outdated in run.path.glob("evaluation*.json"):
                outdated.unlink()
        run.metrics.unlink(missing_ok=True)


def _class_scores(job: Job, export: Export, classifier: Classifier, split: int) -> Scores:
    labels, data = export.graph.labels, job.config.data
    assert labels is not None
    nodes = np.flatnonzero(labels.split == split)
    embeddings, truth = export.vectors[labels.node_type][nodes], labels.values[nodes]
    scores = score(classifier, embeddings, truth, len(labels.classes), job.world)
    if data.source == "ogb" and scores:
        from dgl_gahne.data.ogb import official_accuracy

        names, predicted = np.array(labels.classes), decide(classifier.scores(embeddings), False)
        scores["accuracy"] = official_accuracy(data.name, names[truth], names[predicted.numpy()])
    return scores


def write_results(
    job: Job,
    export: Export,
    position: TrainingState,
    network: tuple[Model, Sampler] | None = None,
    link_scores: Mapping[str, Scores] | None = None,
) -> None:
    """Labels that the model did not train on are scored by a probe of its embeddings."""
    run, config, graph = job.run, job.config, export.graph
    write_folder(run.embeddings, export, config.export, job.world, job.host_writes)
    classifier = network[0].classifier if network else None
    if classifier is None and graph.labels is not None and can_probe(graph):
        say("The labels were not trained on. A logistic regression on the embeddings scores them.")
        classifier = fit_probe(graph, export.vectors[graph.labels.node_type])
    metrics: dict[str, Any] = {}
    for code in (VALID, TEST):
        split = SPLITS[code]
        scores = _class_scores(job, export, classifier, code) if classifier else {}
        metrics[split] = scores = scores | (link_scores[split] if link_scores else {})
        if classifier or link_scores:
            shown = "  ".join(f"{name} {value:.4f}" for name, value in scores.items())
            say(f"{split}: {shown or 'nothing to score'}{' (generated data)' * graph.generated}")
    metrics |= {
        "generated": graph.generated,
        "best_epoch": position.best_epoch,
        "epoch_seconds": [record["seconds"] for record in position.history],
        "history": position.history,
    }
    if job.writes:
        if classifier:
            with files.atomic(run.predictions) as partial:
                write_predictions(export.of_type(classifier.target.node_type), classifier, partial)
        if config.export.report:
            write_report(run.report, graph, export.vectors, metrics, config, classifier, network)
        else:
            run.report.unlink(missing_ok=True)  # it would describe an earlier model
        files.write_json(run.metrics, metrics)
    say(f"Results are in {run.path}")
