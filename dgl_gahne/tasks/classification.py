"""Classification of one node type, with one class a node or several."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from dgl_gahne.config.schema import Config
from dgl_gahne.data.splits import has_label
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import SPLITS, Labels
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.inputs.labels import class_codes
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.ops.linear import glorot, project
from dgl_gahne.tasks.base import Scores
from dgl_gahne.tasks.class_scores import ClassCounts, mean_f1, ranking_scores, summed_loss
from dgl_gahne.tasks.decisions import decide, tuned_offsets
from dgl_gahne.tasks.labelled import LabelTask, names_at, training_labels
from dgl_gahne.tasks.score_names import CLASSIFIER_SCORES, RANKING_SCORES

_LOGITS_AT_ONCE, _CODE_WIDTH = 1 << 22, 32
MOST_RANKED = 1 << 25  # logits; past them, a sample of the nodes is ranked


def require_labels(graph: PreparedGraph) -> Labels:
    labels = training_labels(graph, "Classification")
    if labels.numbers is not None:
        raise GahneError(
            "The labels are read as numbers (data.numeric_labels), so they have no classes to "
            "train on or to score."
        )
    if len(labels.classes) < 2:
        raise GahneError(f"The labels hold only the class '{labels.classes[0]}'.")
    return labels


class Classifier(nn.Module):
    """logits = E Θ' (Eq. 15, before the softmax), for `weight` [width, classes]."""

    def __init__(self, weight: Tensor, bias: Tensor | float = 0.0) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight), bias

    def forward(self, embeddings: Tensor) -> Tensor:
        logits = (
            project(embeddings, self.weight) if embeddings.dim() == 2 else embeddings @ self.weight
        )
        return logits + self.bias if isinstance(self.bias, Tensor) else logits


def _names(classes: list[Any], values: np.ndarray) -> pa.Array:
    """Class names for positions [nodes], null at -1; lists of names for a mask [nodes, classes]."""
    if values.ndim == 2:
        return _lists(values, pa.array(classes).take(np.nonzero(values)[1]))
    return names_at(classes, values)


def _lists(chosen: np.ndarray, items: pa.Array) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(chosen.sum(axis=1))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items)


class Classification(LabelTask):
    """A linear classifier on the embeddings."""

    title, main_score = "labels", ("micro_f1", "Micro-F1", ".1%")
    head: Classifier

    def _new_target(self) -> dict[str, Any]:
        """The class of each logit, and whether a node may have several."""
        return {
            "classes": self.labels.classes[: self.graph.trained_classes],
            "multi_label": self.labels.multi_label,
        }

    @property
    def subject(self) -> str:
        return f"{len(self.labels.classes):,} classes of {self.labels.node_type}"

    def resolve(self) -> Config:
        require_labels(self.graph)
        return self.config

    def build_head(self, width: int) -> nn.Module:
        return Classifier(glorot(width, len(self.target["classes"])))

    @torch.no_grad()
    def read_codes(self, codes: Tensor) -> None:
        self.head.weight[: codes.shape[1]] = codes.T

    def truth(self, nodes: np.ndarray) -> np.ndarray:
        return self.labels.values[nodes - self.graph.label_start]

    def label_codes(self) -> np.ndarray:
        """Changed data may order its classes otherwise, so they are matched by name."""
        places = {str(name): place for place, name in enumerate(self.target["classes"])}
        codes = class_codes(len(places), min(len(places), _CODE_WIDTH)).numpy()
        rows = [places.get(str(name), -1) for name in self.labels.classes]
        codes, values = np.pad(codes, ((0, 1), (0, 0)))[[*rows, -1]], self.labels.values
        found = values @ codes[:-1] if values.ndim == 2 else codes[values]
        return np.where(has_label(values)[:, None], found, np.nan)

    def loss(self, embeddings: Tensor, values: Tensor) -> Tensor:
        return summed_loss(self.head(embeddings), values)

    @torch.no_grad()
    def logits(
        self, vectors: NodeVectors, nodes: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Chunks of `nodes`, at least one, each with its logits on the host."""
        device, width = next(self.head.parameters()).device, vectors.array.shape[1]
        chunks = len(nodes) * max(len(self.labels.classes), width) // _LOGITS_AT_ONCE + 1
        for chunk in np.array_split(nodes, chunks):
            yield chunk, self.head(torch.from_numpy(vectors[chunk]).to(device)).cpu()

    def decide(self, logits: Tensor) -> np.ndarray:
        """The best class [nodes], or all classes above their threshold [nodes, classes]."""
        offsets = torch.tensor(self.target.get("offsets", 0.0))
        return decide(logits + offsets, self.target["multi_label"])

    @cached_property
    def prior_logits(self) -> Tensor:
        """[classes]: the best logits for a node of which nothing is known."""
        truth, classes = self.truth(self._training_nodes), len(self.target["classes"])
        counts = truth[:, :classes].sum(axis=0) if truth.ndim == 2 else np.bincount(truth)
        shares = torch.from_numpy((counts + 0.5) / (len(truth) + 1)).float()
        return shares.logit() if truth.ndim == 2 else shares.log()

    @property
    def is_yes_or_no(self) -> bool:
        return self.target["multi_label"] or len(self.target["classes"]) == 2

    def _held_logits(self, vectors: NodeVectors, nodes: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """For as many of `nodes` as fit, their logits and labels."""
        nodes = nodes[sample_rows(len(nodes), MOST_RANKED // len(self.labels.classes))]
        return torch.cat([part for _, part in self.logits(vectors, nodes)]), self.truth(nodes)

    def tune(self, vectors: NodeVectors) -> None:
        if self.config.train.tune_decisions and len(nodes := self.validation_nodes()):
            logits, truth = self._held_logits(vectors, nodes)
            offsets = tuned_offsets(logits, truth, self.prior_logits, len(self.labels.classes))
            if offsets.any():
                self.target["offsets"] = offsets.tolist()

    def _ranking(self, vectors: NodeVectors, nodes: np.ndarray) -> Scores:
        """Of two classes, the one that is rarer in training is the positive one."""
        logits, truth = self._held_logits(vectors, nodes)
        classes = logits.shape[1]
        if truth.ndim == 2:
            return ranking_scores(logits.numpy().T, truth.T[:classes])
        if classes == 2:
            rare = int(self.prior_logits[1] <= self.prior_logits[0])
            odds = logits[:, rare] - logits[:, 1 - rare]
            return ranking_scores(odds.numpy()[None], truth[None] == rare)
        evidence = logits.log_softmax(dim=1).T.contiguous().numpy()
        return ranking_scores(evidence, truth == np.arange(classes)[:, None])

    def predict(self, vectors: NodeVectors, nodes: np.ndarray) -> tuple[np.ndarray, float]:
        """What `decide` gives for labelled nodes, and their mean loss."""
        chosen, loss = [], 0.0
        for chunk, logits in self.logits(vectors, nodes):
            chosen.append(self.decide(logits))
            loss += float(summed_loss(logits, torch.from_numpy(self.truth(chunk))))
        return np.concatenate(chosen), loss / len(nodes)

    def scores(self, vectors: NodeVectors, split: str, final: bool) -> Scores:
        nodes, data = self.graph.nodes_in(SPLITS.index(split)), self.config.data
        scores = self.score_nodes(
            vectors, nodes, data.name if final and data.source == "ogb" else ""
        )
        if scores and (final or self.is_yes_or_no or self.config.train.keep_by in RANKING_SCORES):
            scores |= self._ranking(vectors, nodes)
        return scores

    def score_nodes(self, vectors: NodeVectors, nodes: np.ndarray, ogb_name: str = "") -> Scores:
        if not len(nodes):
            return {}
        (chosen, loss), truth = self.predict(vectors, nodes), self.truth(nodes)
        scores = ClassCounts.of(chosen, truth, len(self.labels.classes)).scores()
        if ogb_name:
            from dgl_gahne.data.ogb.evaluator import official_accuracy

            names = np.array(self.labels.classes)
            scores["accuracy"] = official_accuracy(ogb_name, names[truth], names[chosen])
        return scores | {"loss": loss}

    def merit(self, scores: Scores) -> float:
        if "micro_f1" not in scores or self.config.train.keep_by is None:
            return scores.get("micro_f1", 0)
        ranks = self.is_yes_or_no and "average_precision" in scores
        return scores["average_precision"] if ranks else mean_f1(scores)

    @property
    def score_names(self) -> list[str]:
        return [*CLASSIFIER_SCORES, *RANKING_SCORES, "loss"]

    def summarise(self, scores: Scores) -> str:
        line = f"valid loss {scores['loss']:.4f}  micro-F1 {scores['micro_f1']:.4f}"
        if "average_precision" in scores:
            return f"{line}  average precision {scores['average_precision']:.4f}"
        return f"{line}  macro-F1 {scores['macro_f1']:.4f}"

    def _predictions(self, vectors: NodeVectors) -> Iterator[pa.Table]:
        graph, labels = self.graph, self.labels
        for chunk, logits in self.logits(vectors, graph.predicted_nodes()):
            chosen = self.decide(logits)
            if self.target["multi_label"]:
                chances = logits.sigmoid().numpy()
                probability = _lists(chosen, pa.array(chances[chosen]))
            else:
                chances = logits.softmax(dim=1).numpy()
                probability = pa.array(chances[np.arange(len(chosen)), chosen])
            listed = self.target["classes"] if self.config.export.probabilities else []
            columns = {
                "prediction": _names(self.target["classes"], chosen),
                "probability": probability,
                "label": _names(labels.classes, self.truth(chunk)),
            }
            table = self._table(chunk, columns)
            each = {f"probability_{name}": chances[:, c] for c, name in enumerate(listed)}
            yield pa.table(dict(zip(table.column_names, table.columns, strict=True)) | each)
