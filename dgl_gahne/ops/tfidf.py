"""TF-IDF weights for a SciPy CSR matrix."""

from typing import Any

import numpy as np


def inverse_frequencies(matrix: Any) -> np.ndarray:
    """[columns], smoothed as in scikit-learn."""
    rows_with = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return (1 + np.log((1 + matrix.shape[0]) / (1 + rows_with))).astype(np.float32)


def unit_rows(matrix: Any, column_weights: np.ndarray | None = None) -> Any:
    """A float32 copy with weighted columns, by default by IDF, and then rows of length 1 or 0."""
    weights = inverse_frequencies(matrix) if column_weights is None else column_weights
    values, sizes = matrix.data * weights[matrix.indices], np.diff(matrix.indptr)
    starts = matrix.indptr[:-1][sizes > 0]
    lengths = np.sqrt(np.add.reduceat(np.square(values, dtype=float), starts))
    values = values / np.repeat(np.maximum(lengths, 1e-30), sizes[sizes > 0])
    return type(matrix)((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
