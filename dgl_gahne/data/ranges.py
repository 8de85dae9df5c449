"""Labels that are numbers. Beside them they get classes, which are ranges of about equal size.

So label inputs, the search for leaks and the report's map serve numbers as they serve classes.
"""

from itertools import pairwise

import numpy as np

from dgl_gahne.graph.data import TRAIN, Labels

_RANGES = 10


def one_class(numbers: np.ndarray) -> np.ndarray:
    """As `Labels.values`, for drawing a split: 0 for a number, and -1 for NaN."""
    return np.where(np.isnan(numbers), -1, 0)


def numeric_labels(node_type: str, numbers: np.ndarray, split: np.ndarray) -> Labels:
    """Only the training labels decide the ranges, and each range has some of them."""
    training = numbers[split == TRAIN] if TRAIN in split else np.zeros(1)
    starts = np.unique(np.quantile(training, np.arange(_RANGES + 1) / _RANGES, method="lower"))
    if len(starts) > _RANGES:  # the largest value needs a range of its own only among many ties
        starts = starts[:-1]
    names = [f"{low:.6g} to below {high:.6g}" for low, high in pairwise(starts)]
    values = np.where(np.isnan(numbers), -1, starts[1:].searchsorted(numbers, "right"))
    return Labels(node_type, [*names, f"{starts[-1]:.6g} or more"], values, split, numbers)
