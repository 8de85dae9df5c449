"""The report's scores: the headline, the learning curves and the table of classes."""

from typing import Any

import numpy as np
import scipy.sparse

from dgl_gahne.evaluation import regression_baselines
from dgl_gahne.evaluation.report.charts import Cell, Section, line_chart
from dgl_gahne.evaluation.simple_baselines import BASELINES
from dgl_gahne.graph.data import SPLITS, TEST, TRAIN, VALID, Labels
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.tasks.class_scores import ClassCounts
from dgl_gahne.tasks.classification import Classification
from dgl_gahne.tasks.score_names import CLASSIFIER_SCORES, REGRESSION_SCORES, TITLES

MOST_LOGITS = 30_000_000
_MOST_SCORED_NODES, _MOST_LISTED_CLASSES = 200_000, 1000
_SPLIT_NAMES = {TRAIN: "training", VALID: "validation", TEST: "test"}
_TITLES = TITLES | REGRESSION_SCORES
_CURVES = {
    "Validation scores": ["micro_f1", "macro_f1", "average_precision"],
    "Validation links": ["mrr", "hits@10", "auc"],
}


def first_split(graph: PreparedGraph, *codes: int) -> tuple[str, np.ndarray]:
    """The name and the nodes of the first of these splits that has any, else of training."""
    code = next((code for code in codes if len(graph.nodes_in(code))), TRAIN)
    return _SPLIT_NAMES[code], graph.nodes_in(code)


def sample(nodes: np.ndarray, most: int) -> np.ndarray:
    return nodes[sample_rows(len(nodes), most)]


def some_of(count: int, total: int, split: str) -> str:
    return f"{'the' if count == total else f'{count:,} of the'} {total:,} {split} nodes"


def headline(metrics: dict[str, Any], labels: Labels | None) -> list[tuple[str, str, str]]:
    """Cards of a title, a figure and a detail."""
    test, valid, cards = metrics["test"], metrics["valid"], []
    names = _TITLES | {"accuracy": "exact match" if labels and labels.multi_label else "accuracy"}
    names["average_precision"] = "average precision"
    majority = metrics.get("baselines", {}).get("majority", {}).get("test", {})
    for key in (key for key in valid | test if key != "loss"):
        name, form = names.get(key, key), ".1%" if key in CLASSIFIER_SCORES else ".3f"
        form = _form(key) if key in REGRESSION_SCORES else form
        if key in test:
            detail = f"validation {valid[key]:{form}}" if key in valid else ""
            if key in majority:
                detail += f"{' · ' * bool(detail)}majority class {majority[key]:{form}}"
            cards.append((f"Test {name}", format(test[key], form), detail))
        else:
            cards.append((f"Validation {name}", format(valid[key], form), ""))
    if not cards:
        reason = "validation or test nodes" if labels else "labels or held-out links to score"
        cards.append(("Scores", "none", f"There are no {reason}."))
    seconds, kept = metrics["epoch_seconds"], metrics["best_epoch"]
    return [
        *cards,
        ("Epoch kept", f"{kept:,} of {len(seconds):,}", f"{sum(seconds):,.1f} s of steps"),
    ]


def _form(key: str) -> str:
    return ".4g" if key in REGRESSION_SCORES else ".1%"


def baseline_table(metrics: dict[str, Any], labels: Labels | None) -> Section | None:
    if labels is None or "linear" not in (baselines := metrics.get("baselines", {})):
        return None
    split = "test" if baselines["linear"]["test"] else "valid"
    keys, names = list(baselines["linear"][split]), BASELINES | regression_baselines.BASELINES
    models = {"This run": metrics} | {
        names[name].capitalize(): scores for name, scores in baselines.items() if name in names
    }
    method = "classifier" if labels.numbers is None else "regression"
    inputs = "its neighbours' ids" if labels.times is None else "its history up to the label's time"
    rows = [
        [Cell(name), *(Cell.number(scores[split][key], _form(key)) for key in keys)]
        for name, scores in models.items()
    ]
    explanation = (
        f"On the {_SPLIT_NAMES[SPLITS.index(split)]} nodes. The linear model is a ridge {method} "
        f"on a node's features and {inputs}, fitted on "
        f"{baselines['linear']['training_nodes']:,} training nodes."
    )
    return Section("Baselines", explanation, ["Model", *(_TITLES[key] for key in keys)], rows)


def link_table(metrics: dict[str, Any]) -> Section | None:
    popularity = metrics.get("baselines", {}).get("popularity", {})
    split = "test" if popularity.get("test") else "valid"
    if not popularity.get(split):
        return None
    listed = [("This run", metrics), ("Popularity", popularity)]
    if len(metrics["relations"]) > 1:
        listed += metrics["relations"].items()
    keys = list(popularity[split])
    rows = [
        [Cell(name), *(Cell.number(scores[split][key], ".3f") for key in keys)]
        for name, scores in listed
        if scores[split]
    ]
    explanation = (
        f"On the {_SPLIT_NAMES[SPLITS.index(split)]} links. Popularity ranks nodes by their edges "
        "in the relation. Any rows below it are this run's relations."
    )
    return Section("Links", explanation, ["", *(TITLES[key] for key in keys)], rows)


def curves(metrics: dict[str, Any], dropout: bool) -> Section | None:
    history = metrics["history"]
    valid = {key: [record["valid"].get(key) for record in history] for key in history[-1]["valid"]}
    training = [record["train_loss"] for record in history]
    wanted = {"Loss": {"training": training, "validation": valid.pop("loss", [None])}}
    for title, keys in (
        _CURVES | {f"Validation {_TITLES.get(k, k)}": [k] for k in valid if k not in TITLES}
    ).items():
        wanted[title] = {_TITLES.get(key, key): valid[key] for key in keys if key in valid}
    charts = [
        line_chart(title, whole, metrics["best_epoch"])
        for title, series in wanted.items()
        if (whole := {name: line for name, line in series.items() if None not in line})
    ]
    explanation = "The dashed line marks the epoch whose model was kept."
    explanation += " The training loss includes dropout." * dropout
    if {"mrr", "loss"} <= set(history[-1]["valid"]):
        explanation += " The validation loss counts the labels alone, the training loss links too."
    return Section("Learning curves", explanation, charts=charts) if charts else None


def commonest_mistakes(chosen: np.ndarray, truth: np.ndarray, classes: int) -> np.ndarray:
    """[classes]: what each is most often taken for, or -1."""
    wrong = chosen != truth
    entries = np.ones(wrong.sum()), (truth[wrong], chosen[wrong])
    mistakes = scipy.sparse.csr_array(entries, (classes, classes))
    return np.where(mistakes.sum(axis=1) > 0, np.ravel(mistakes.argmax(axis=1)), -1)


def class_table(task: Classification, vectors: NodeVectors) -> Section:
    (split, nodes), names = first_split(task.graph, TEST, VALID), task.labels.classes
    used = sample(nodes, min(_MOST_SCORED_NODES, MOST_LOGITS // len(names)))
    chosen, truth = task.predict(vectors, used)[0], task.truth(used)
    counts = ClassCounts.of(chosen, truth, len(names))
    shares = counts.correct / np.maximum([counts.predicted, counts.support], 1)
    present, f1 = np.flatnonzero(counts.support + counts.predicted), counts.f1
    listed = present[np.argsort(-counts.support[present], kind="stable")][:_MOST_LISTED_CLASSES]
    header = ["Class", "Nodes", "Precision", "Recall", "F1"]
    rows = [
        [
            Cell(names[c], remark="  not in training" * (c >= len(task.target["classes"]))),
            Cell.number(counts.support[c], ","),
            *(Cell.number(share, ".1%") for share in shares[:, c]),
            Cell.number(f1[c], ".1%", f1[c]),
        ]
        for c in listed.tolist()
    ]
    if not counts.multi_label:
        header.append("Most often taken for")
        for row, other in zip(
            rows, commonest_mistakes(chosen, truth, len(names))[listed], strict=True
        ):
            row.append(Cell(names[other] if other >= 0 else ""))
    explanation = f"On {some_of(len(used), len(nodes), split)}. Click a heading to sort."
    if len(listed) < len(names):
        explanation += f" Listed: the {len(listed):,} of {len(names):,} classes most common there."
    return Section("Classes", explanation, header, rows)
