"""The classification loss, and its scores as scikit-learn defines them."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from dgl_gahne.tasks.score_names import RANKING_SCORES


def summed_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy (Eq. 16) summed over nodes; for truth [nodes, classes], a sigmoid a class.

    A class that training never saw has no logit, and adds no loss.
    """
    logits, classes = logits.float(), logits.shape[1]
    if truth.dim() == 2:
        truth = truth[:, :classes].float()
        return functional.binary_cross_entropy_with_logits(logits, truth, reduction="sum")
    truth = truth.long().clamp(max=classes)
    return functional.cross_entropy(logits, truth, reduction="sum", ignore_index=classes)


@dataclass(frozen=True)
class ClassCounts:
    """Counts for each class. A confusion matrix would be gigabytes at 20,000 classes."""

    support: np.ndarray  # [classes]
    predicted: np.ndarray
    correct: np.ndarray
    accuracy: float  # the share of nodes that are wholly right
    multi_label: bool

    @classmethod
    def of(cls, chosen: np.ndarray, truth: np.ndarray, classes: int) -> "ClassCounts":
        """Both are as `Labels.values`. `classes` counts those absent from training too."""
        if truth.ndim == 2:
            chosen = np.pad(chosen, ((0, 0), (0, classes - chosen.shape[1])))
            counts = [part.sum(axis=0) for part in (truth, chosen, chosen & truth)]
        else:
            counts = [
                np.bincount(v, None, classes) for v in (truth, chosen, truth[chosen == truth])
            ]
        right = (chosen == truth).reshape(len(truth), -1).all(axis=1)
        return cls(counts[0], counts[1], counts[2], float(right.mean()), truth.ndim == 2)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.correct / np.maximum(self.support + self.predicted, 1)

    def scores(self) -> dict[str, float]:
        both = self.support + self.predicted
        return {
            "accuracy": self.accuracy,
            "macro_f1": float((self.f1 if self.multi_label else self.f1[both > 0]).mean()),
            "micro_f1": float(2 * self.correct.sum() / max(both.sum(), 1)),
        }


def mean_f1(scores: dict[str, float]) -> float:
    """Micro-F1 alone does not see a rare class, and Macro-F1 alone is noisy."""
    return (scores["micro_f1"] + scores["macro_f1"]) / 2


def ranking_scores(evidence: np.ndarray, members: np.ndarray) -> dict[str, float]:
    """ROC AUC and average precision, as means over the classes that have members and others.

    Both are [classes, nodes]. scikit-learn takes ten times as long, and this runs in every epoch.
    """
    found = []
    for values, is_member in zip(evidence, members, strict=True):
        inside, outside = np.sort(values[is_member]), np.sort(values[~is_member])
        if len(inside) and len(outside):
            below, up_to = outside.searchsorted(inside), outside.searchsorted(inside, "right")
            right, wrong = len(inside) - inside.searchsorted(inside), len(outside) - below
            found.append(
                [(below + up_to).mean() / 2 / len(outside), (right / (right + wrong)).mean()]
            )
    return dict(zip(RANKING_SCORES, np.mean(found, axis=0).tolist(), strict=True)) if found else {}
