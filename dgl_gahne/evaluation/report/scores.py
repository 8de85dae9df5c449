"""The report's scores: the headline, the learning curves and the table of classes."""

from typing import Any

import numpy as np

from dgl_gahne.evaluation.markup import Html, join, name_cell, number_cell, section, table, tag
from dgl_gahne.evaluation.per_class import score_classes
from dgl_gahne.evaluation.report.charts import line_chart
from dgl_gahne.evaluation.score_names import LINK_SCORES
from dgl_gahne.graph.data import TEST, TRAIN, VALID, Labels
from dgl_gahne.models.classifier import Classifier
from dgl_gahne.ops.indices import sample_rows

_CLASS_SCORES = {"accuracy": "accuracy", "macro_f1": "Macro-F1", "micro_f1": "Micro-F1"}
_CURVES = {
    "Validation scores": ("micro_f1", "macro_f1"),
    "Validation links": ("mrr", "hits@10", "auc"),
}
_MOST_SCORED_NODES, _MOST_LISTED_CLASSES = 200_000, 1000


def _card(title: str, value: str, detail: str) -> Html:
    lines = tag("div", title, class_="muted"), tag("b", value), tag("div", detail, class_="muted")
    return tag("div", *lines, class_="card")


def _score_cards(metrics: dict[str, Any], names: dict[str, str], form: str) -> list[Html]:
    test, valid = metrics["test"], metrics["valid"]
    cards = []
    for key, name in names.items():
        if key in test:
            detail = f"validation {valid[key]:{form}}" if key in valid else ""
            cards.append(_card(f"Test {name}", format(test[key], form), detail))
        elif key in valid:
            cards.append(_card(f"Validation {name}", format(valid[key], form), ""))
    return cards


def headline(metrics: dict[str, Any], labels: Labels | None) -> Html:
    names = _CLASS_SCORES | ({"accuracy": "exact match"} if labels and labels.multi_label else {})
    classes = _score_cards(metrics, names, ".1%")
    links = _score_cards(metrics, LINK_SCORES, ".3f")
    if not classes and not links:
        reason = "validation or test nodes" if labels else "labels or held-out links to score"
        classes.append(_card("Scores", "none", f"There are no {reason}."))
    history, kept = metrics["history"], metrics["best_epoch"]
    seconds = f"{sum(record['seconds'] for record in history):,.1f} s of steps"
    if kept:
        classes.append(_card("Epoch kept", f"{kept:,} of {len(history):,}", seconds))
    else:
        classes.append(_card("Epochs", f"{len(history):,}", seconds))
    return join(tag("div", *cards, class_="row") for cards in (links, classes) if cards)


def curves(metrics: dict[str, Any], dropout: bool) -> Html:
    history = metrics["history"]
    kept, titles = metrics["best_epoch"] or len(history), _CLASS_SCORES | LINK_SCORES

    def valid(key: str) -> list[Any]:
        return [record["valid"].get(key) for record in history]

    losses = {"training": [record["train_loss"] for record in history], "validation": valid("loss")}
    wanted = {"Loss": losses} | {
        title: {titles[key]: valid(key) for key in keys} for title, keys in _CURVES.items()
    }
    charts = []
    for title, series in wanted.items():
        if whole := {name: line for name, line in series.items() if line and None not in line}:
            charts.append(line_chart(title, whole, kept))
    if not charts:
        return Html()
    explanation = "The dashed line marks the epoch whose model was kept."
    explanation += " The training loss includes dropout." * dropout
    if any("mrr" in record["valid"] and "loss" in record["valid"] for record in history):
        explanation += " The validation loss counts the labels alone, the training loss links too."
    return section("Learning curves", explanation, tag("div", *charts, class_="row"))


def class_table(classifier: Classifier, vectors: np.ndarray, labels: Labels) -> Html:
    split, nodes = first_split(labels, TEST, VALID)
    names = labels.classes
    used = sample(nodes, min(_MOST_SCORED_NODES, MOST_CLASS_SCORES // len(names)))
    scores = score_classes(classifier, vectors[used], labels.values[used], len(names))
    precision, recall, f1 = scores.precision, scores.recall, scores.f1
    present = np.flatnonzero(scores.support + scores.predicted)
    listed = present[np.argsort(-scores.support[present], kind="stable")][:_MOST_LISTED_CLASSES]

    def row(c: int) -> list[Html]:
        untrained = c >= len(classifier.target.classes)
        remark = [tag("span", "  not in training", class_="muted")] * untrained
        cells = [
            name_cell(tag("bdi", names[c]), *remark),
            number_cell(scores.support[c], ","),
            number_cell(precision[c], ".1%"),
            number_cell(recall[c], ".1%"),
            number_cell(f1[c], ".1%", share=float(f1[c])),
        ]
        if scores.mistaken_for is not None:
            other = scores.mistaken_for[c]
            cells.append(name_cell(names[other] if other >= 0 else ""))
        return cells

    header = ["Class", "Nodes", "Precision", "Recall", "F1"]
    header += [] if labels.multi_label else ["Most often taken for"]
    explanation = f"On {some_of(len(used), len(nodes), split)}. Click a heading to sort."
    if len(listed) < len(names):
        explanation += f" Listed: the {len(listed):,} of {len(names):,} classes most common there."
    return section("Classes", explanation, table(header, map(row, listed.tolist())))


_SPLIT_NAMES = {TRAIN: "training", VALID: "validation", TEST: "test"}
MOST_CLASS_SCORES = 30_000_000


def first_split(labels: Labels, *codes: int) -> tuple[str, np.ndarray]:
    """The name and the nodes of the first of these splits that has any, else of training."""
    code = next((code for code in codes if (labels.split == code).any()), TRAIN)
    return _SPLIT_NAMES[code], np.flatnonzero(labels.split == code)


def sample(nodes: np.ndarray, most: int) -> np.ndarray:
    return nodes[sample_rows(len(nodes), most)]


def some_of(count: int, total: int, split: str) -> str:
    return f"{'the' if count == total else f'{count:,} of the'} {total:,} {split} nodes"
