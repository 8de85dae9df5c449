"""Offsets to a classifier's logits, fitted on the validation nodes. They change no weight."""

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.tasks.class_scores import ClassCounts, mean_f1

_POWERS = np.linspace(0, 1, 11).tolist()
_LEAST_GAIN = 0.02  # in F1. Among many classes, accuracy is not given up for less
_SHIFT_PENALTY, _SHIFT_STEPS, _SHIFT_DEVIATIONS = 10, 10, 5


def decide(logits: Tensor, multi_label: bool) -> np.ndarray:
    """The best class [nodes], or all classes with a positive logit [nodes, classes]."""
    return (logits > 0 if multi_label else logits.argmax(dim=1)).numpy()


def _for_shifted_shares(logits: Tensor, truth: np.ndarray) -> Tensor:
    """Where the classes' shares have moved since training, as under a split by date, the biases
    that make up for it (Alexandari et al. 2020). Zero if chance explains the difference.
    """
    classes, shift = logits.shape[1], torch.zeros(logits.shape[1])
    counts = torch.from_numpy(np.bincount(truth, minlength=classes)[:classes]).float()
    for step in range(_SHIFT_STEPS):  # damped Newton steps
        chances = (logits + shift).softmax(dim=1)
        excess = counts - chances.sum(dim=0) - _SHIFT_PENALTY * shift
        variance = (chances * (1 - chances)).sum(dim=0) + _SHIFT_PENALTY
        chi_square = float((excess.square() / variance).sum())
        if step == 0 and chi_square < classes + _SHIFT_DEVIATIONS * (2 * classes) ** 0.5:
            break
        shift += (0.7 * excess / variance).clamp(-1, 1)
    # Logits that are too flat look like a shift too, and then the biases do harm.
    before, after = ((decide(each, False) == truth).sum() for each in (logits, logits + shift))
    return shift * bool(after > before)


def tuned_offsets(logits: Tensor, truth: np.ndarray, prior: Tensor, classes: int) -> Tensor:
    """[logits' classes]. `prior` holds the logits of their shares, and `classes` counts all.

    Rare classes are favoured by dividing each probability by a power of its class's share (Menon
    et al. 2021). That is one number, so few nodes suffice. It must gain more than chance would.
    """
    multi_label, binary = truth.ndim == 2, len(prior) == 2
    many = not (multi_label or binary)
    shift, gains = _for_shifted_shares(logits, truth) if many else torch.zeros(len(prior)), []
    for power in _POWERS:
        chosen = decide(logits + (shift - power * prior), multi_label)
        scores = ClassCounts.of(chosen, truth, classes).scores()
        gains.append(scores["macro_f1"] if binary else mean_f1(scores))
    is_clear = max(gains) - gains[0] > max(_LEAST_GAIN * many, 0.5 / len(truth) ** 0.5)
    return shift - is_clear * _POWERS[np.argmax(gains)] * prior
