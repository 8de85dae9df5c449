"""Classification of one node type, with one class a node or several."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import SPLITS, TRAIN, VALID, Labels
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.ops.linear import glorot, project
from dgl_gahne.storage.export_folder import PREDICTIONS
from dgl_gahne.storage.vector_files import write_tables
from dgl_gahne.tasks.base import Scores, Targets, Task, Writers
from dgl_gahne.tasks.class_scores import ClassCounts, mean_f1, ranking_scores, summed_loss
from dgl_gahne.tasks.decisions import decide, tuned_offsets
from dgl_gahne.tasks.score_names import CLASSIFIER_SCORES, RANKING_SCORES

_LOGITS_AT_ONCE = 1 << 22
MOST_RANKED = 1 << 25  # logits; past them, a sample of the nodes is ranked


def require_labels(graph: PreparedGraph) -> Labels:
    if graph.labels is None:
        raise GahneError("Classification needs labels. Add `data.labels` to the config.")
    if not (graph.labels.split == TRAIN).any():
        raise GahneError("No labelled node is in the training split. Check `data.split`.")
    if len(graph.labels.classes) < 2:
        raise GahneError(f"The labels hold only the class '{graph.labels.classes[0]}'.")
    return graph.labels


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
    return pa.array(classes).take(pa.array(values, mask=values < 0))


def _lists(chosen: np.ndarray, items: pa.Array) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(chosen.sum(axis=1))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items)


class Classification(Task):
    """A linear classifier on the embeddings. An example is a training node."""

    title, same_targets = "labels", True
    head: Classifier

    @cached_property
    def labels(self) -> Labels:
        return self.graph.labels or require_labels(self.graph)

    @cached_property
    def target(self) -> dict[str, Any]:
        """The labelled type, the class of each logit, and whether a node may have several."""
        return self.saved or {
            "node_type": self.labels.node_type,
            "classes": self.labels.classes[: self.graph.trained_classes],
            "multi_label": self.labels.multi_label,
        }

    @property
    def labelled_type(self) -> int:
        return self.graph.schema.type_number(self.target["node_type"])

    @property
    def node_types(self) -> list[int]:
        return [self.labelled_type]

    @cached_property
    def _training_nodes(self) -> np.ndarray:
        return self.graph.nodes_in(TRAIN)

    @property
    def examples(self) -> int:
        return len(self._training_nodes)

    def training_nodes(self) -> np.ndarray:
        return self._training_nodes

    def validation_nodes(self) -> np.ndarray:
        return self.graph.nodes_in(VALID)

    def resolve(self) -> Config:
        require_labels(self.graph)
        return self.config

    def describe(self) -> Any:
        return self.target

    def build_head(self, width: int) -> nn.Module:
        return Classifier(glorot(width, len(self.target["classes"])))

    @torch.no_grad()
    def read_codes(self, codes: Tensor) -> None:
        self.head.weight[: codes.shape[1]] = codes.T

    def truth(self, nodes: np.ndarray) -> np.ndarray:
        return self.labels.values[nodes - self.graph.offsets[self.labelled_type]]

    def targets(self, mine: np.ndarray, everyones: np.ndarray, seed: int) -> Targets:
        nodes = self._training_nodes[mine]
        return Targets(nodes, torch.from_numpy(self.truth(nodes)), len(everyones))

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
        graph, labels, node_type = self.graph, self.labels, self.labelled_type
        for chunk, logits in self.logits(vectors, graph.of_type(node_type)):
            rows, chosen = chunk - graph.offsets[node_type], self.decide(logits)
            if self.target["multi_label"]:
                chances = logits.sigmoid().numpy()
                probability = _lists(chosen, pa.array(chances[chosen]))
            else:
                chances = logits.softmax(dim=1).numpy()
                probability = pa.array(chances[np.arange(len(chosen)), chosen])
            listed = self.target["classes"] if self.config.export.probabilities else []
            yield pa.table(
                {
                    "id": graph.exported_ids(node_type, rows),
                    "prediction": _names(self.target["classes"], chosen),
                    "probability": probability,
                    "label": _names(labels.classes, labels.values[rows]),
                    "split": _names(list(SPLITS), labels.split[rows]),
                }
                | {f"probability_{name}": chances[:, c] for c, name in enumerate(listed)}
            )

    def outputs(self, vectors: NodeVectors) -> Writers:
        return {PREDICTIONS: lambda path: write_tables(path, self._predictions(vectors))}
