"""The classification loss, and scores over all ranks."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dgl_gahne.models.classifier import Classifier
from dgl_gahne.runtime.ranks import World

_SCORES_IN_CHUNK = 1 << 22


def summed_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy summed over nodes; for targets [nodes, classes], a sigmoid for each class.

    A class that training never saw has no score, and adds no loss.
    """
    scores, classes = scores.float(), scores.shape[1]
    if targets.dim() == 2:
        targets = targets[:, :classes].float()
        return functional.binary_cross_entropy_with_logits(scores, targets, reduction="sum")
    targets = targets.long().clamp(max=classes)
    return functional.cross_entropy(scores, targets, reduction="sum", ignore_index=classes)


def decide(scores: Tensor, multi_label: bool) -> Tensor:
    """The best class [nodes], or all classes that are more likely than not [nodes, classes]."""
    return scores > 0 if multi_label else scores.argmax(dim=1)


def score(
    classifier: Classifier, embeddings: np.ndarray, targets: np.ndarray, classes: int, world: World
) -> dict[str, float]:
    """Scores for nodes that every rank holds. Each rank counts its share, and each node once."""
    if len(targets) == 0:
        return {}
    from dgl_gahne.evaluation.class_counts import ClassCounts  # torchmetrics takes a second

    multi_label = targets.ndim == 2
    counts, loss = ClassCounts(classes, multi_label, world), torch.zeros((), dtype=torch.float64)
    mine = np.array_split(np.arange(len(targets)), world.size)[world.rank]
    for rows in np.array_split(mine, len(mine) * classes // _SCORES_IN_CHUNK + 1):
        scores, truth = classifier.scores(embeddings[rows]), torch.from_numpy(targets[rows])
        loss += summed_loss(scores, truth)
        counts.update(decide(scores, multi_label), truth)
    results = {name: float(value) for name, value in counts.compute().items()}
    return results | {"loss": float(world.sum_(loss)) / len(targets)}
