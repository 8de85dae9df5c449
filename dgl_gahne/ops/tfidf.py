"""TF-IDF weights for a SciPy CSR matrix."""

from typing import Any

import numpy as np


def inverse_frequencies(matrix: Any, rows: int | None = None) -> np.ndarray:
    """[columns], smoothed as in scikit-learn. `rows` stands in for the matrix's own number."""
    rows_with = np.bincount(matrix.indices, minlength=matrix.shape[1])
    ratio = (1 + (matrix.shape[0] if rows is None else rows)) / (1 + rows_with)
    return (1 + np.log(ratio.clip(1))).astype(np.float32)


def unit_rows(matrix: Any, column_weights: np.ndarray) -> Any:
    """A float32 copy with weighted columns, and then rows of length 1 or 0."""
    values, sizes = matrix.data * column_weights[matrix.indices], np.diff(matrix.indptr)
    starts = matrix.indptr[:-1][sizes > 0]
    lengths = np.sqrt(np.add.reduceat(np.square(values, dtype=float), starts))
    values = values / np.repeat(np.maximum(lengths, 1e-30), sizes[sizes > 0])
    return type(matrix)((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
