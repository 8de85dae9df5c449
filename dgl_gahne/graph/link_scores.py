"""A link's score, for NumPy and torch alike.

    s(u, r, v) = e_uᵀ M_r e_v,   M_r = diag(w_r) + J diag(c_r)

J reverses the order of the columns, so M_r is any 2 x 2 matrix on the columns i and -1 - i.
That covers DistMult (Yang et al. 2015), which has c = 0, and ComplEx (Trouillon et al. 2016).
A *matrix* here is [..., 2, width]: w above c.
"""

from typing import Any

import numpy as np


def mirrored(rows: Any) -> Any:
    return rows[..., ::-1] if isinstance(rows, np.ndarray) else rows.flip(-1)


def queries_of(vectors: Any, matrix: Any) -> Any:
    """e M: rows whose dot product with the other end's vector is the score."""
    return vectors * matrix[..., 0, :] + mirrored(vectors) * matrix[..., 1, :]


def transposed(matrix: Any) -> Any:
    """With which destinations ask for sources."""
    result = 1 * matrix
    result[..., 1, :] = mirrored(matrix[..., 1, :])
    return result


def widened(rows: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """With more columns in the middle, where they part no pair. `rows` has an even width."""
    half = rows.shape[-1] // 2
    return np.concatenate([rows[..., :half], middle, rows[..., half:]], axis=-1)
