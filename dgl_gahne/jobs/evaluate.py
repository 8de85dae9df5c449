"""`gahne evaluate`: the paper's scores of a run's embeddings, or of another tool's."""

from pathlib import Path
from typing import Any

import numpy as np

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.evaluation.held_out import HeldOut
from dgl_gahne.evaluation.protocol import REPEATS, Spread, score_embeddings
from dgl_gahne.inference.embeddings import Embeddings
from dgl_gahne.storage import files, ownership
from dgl_gahne.storage.export_folder import MANIFEST
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.storage.vector_files import read_vectors
from dgl_gahne.tasks.score_names import TITLES

EVALUATION_FORMAT = 1

Evaluation = dict[str, Any]  # as in evaluation.json


def _held_out(run: RunFolder, split: str) -> HeldOut:
    if not run.metrics.exists():
        raise GahneError(f"{run.path} has not finished. Train to the end first.")
    return HeldOut.from_predictions(run.predictions, split)


def _labelled_type(run: RunFolder, export: Embeddings) -> str:
    labelled = str(files.read_json(run.embeddings / MANIFEST)["labelled_type"])
    if labelled not in export.counts:
        raise GahneError(
            f"Cannot find the labelled node type in {run.embeddings}. Export it with `gahne embed` "
            "if `export.types` left it out, and name its file with --embeddings."
        )
    return labelled


def held_out_vectors(run: RunFolder, split: str) -> tuple[HeldOut, np.ndarray]:
    nodes, export = _held_out(run, split), Embeddings(run.embeddings)
    return nodes, export.array(_labelled_type(run, export), nodes.ids.to_pylist())


def _evaluate(nodes: HeldOut, vectors: np.ndarray, generated: bool) -> Evaluation:
    scores = score_embeddings(vectors, nodes.targets)
    return {
        "format_version": EVALUATION_FORMAT,
        "split": nodes.split,
        "nodes": len(nodes.ids),
        "nodes_in_split": nodes.nodes_in_split,
        "classes": len(nodes.classes),
        "multi_label": nodes.targets.ndim == 2,
        "width": vectors.shape[1],
        "generated": generated,
        "repeats": REPEATS,
        "scores": {name: scores[name]._asdict() for name in TITLES if name in scores},
    }


def _is_generated(run: RunFolder) -> bool:
    return bool(files.read_json(run.metrics)["generated"])


def evaluate_run(run: RunFolder, split: str = "test") -> Evaluation:
    """Score the run's own embeddings, and save the result in its folder."""
    evaluation = _evaluate(*held_out_vectors(run, split), _is_generated(run))
    ownership.write_text(run.evaluation(split), files.as_json(evaluation))
    return evaluation


def evaluate_file(path: Path, labels_from: RunFolder | Config, split: str = "test") -> Evaluation:
    """Score any embedding file on the labels and the split of a run or a config."""
    if isinstance(labels_from, RunFolder):
        nodes, generated = _held_out(labels_from, split), _is_generated(labels_from)
    else:
        from dgl_gahne.data.prepare import prepare  # slow to import, and a run does not need it

        graph = prepare(labels_from.data)
        nodes, generated = HeldOut.from_graph(graph, split), graph.generated
    return _evaluate(nodes, read_vectors(path, nodes.ids), generated)


def read_scores(run: RunFolder, split: str) -> dict[str, float]:
    """The means that `evaluate_run` saved."""
    path = run.evaluation(split)
    evaluation = files.read_json(path)
    files.check_format(evaluation.get("format_version"), EVALUATION_FORMAT, path)
    return {name: spread["mean"] for name, spread in evaluation["scores"].items()}


def describe(evaluation: Evaluation) -> str:
    nodes, whole = evaluation["nodes"], evaluation["nodes_in_split"]
    counted = f"{nodes:,}" if nodes == whole else f"A sample of {nodes:,} of the {whole:,}"
    lines = [
        f"{counted} {evaluation['split']} nodes{' (generated data)' * evaluation['generated']}, "
        f"{evaluation['classes']:,} classes, width {evaluation['width']}. "
        f"In percent, mean ± standard deviation of {evaluation['repeats']} repeats:"
    ]
    for name, spread in evaluation["scores"].items():
        lines.append(f"  {TITLES[name]:<18}{Spread(**spread)!s:>14}")
    if evaluation["multi_label"]:
        lines.append("No K-means scores: they need one class a node, and these nodes have several.")
    return "\n".join(lines)
