"""Work on listed pairs of rows of two tables. On a CPU no tensor holds a row for each pair."""

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.ops.jit import kernel, prefetch

_AHEAD = 4  # pairs; the rows of a large table come from memory


@kernel
def _fetch(table: np.ndarray, rows: np.ndarray, pair: int) -> None:
    start = rows[min(pair + _AHEAD, len(rows) - 1)] * table.shape[1]
    for column in range(0, table.shape[1], 16):
        prefetch(table, start + column)


@kernel
def _dots(
    a: np.ndarray, a_rows: np.ndarray, b: np.ndarray, b_rows: np.ndarray, out: np.ndarray
) -> None:
    for pair in range(len(out)):
        _fetch(b, b_rows, pair)
        first, second, total = a[a_rows[pair]], b[b_rows[pair]], np.float32(0)
        for column in range(len(first)):
            total += first[column] * second[column]
        out[pair] = total


@kernel
def _add(
    out: np.ndarray, out_rows: np.ndarray, table: np.ndarray, rows: np.ndarray, factors: np.ndarray
) -> None:
    for pair in range(len(factors)):
        _fetch(out, out_rows, pair)
        target, source, factor = out[out_rows[pair]], table[rows[pair]], factors[pair]
        for column in range(len(target)):
            target[column] += factor * source[column]


def row_dots(a: Tensor, a_rows: Tensor, b: Tensor, b_rows: Tensor) -> Tensor:
    """[pairs]: `a[a_rows] · b[b_rows]`"""
    if not a.is_cpu:
        return torch.linalg.vecdot(a.index_select(0, a_rows), b.index_select(0, b_rows))
    out = torch.empty(len(a_rows))
    _dots(*(each.contiguous().numpy() for each in (a, a_rows, b, b_rows, out)))
    return out


def add_rows_(
    out: Tensor,
    out_rows: Tensor,
    table: Tensor,
    rows: Tensor | None = None,
    factors: Tensor | None = None,
) -> None:
    """`out[out_rows] += factors * table[rows]`, where repeats add up. `out` is contiguous."""
    rows = torch.arange(len(table), device=out.device) if rows is None else rows
    factors = torch.ones(len(rows), device=out.device) if factors is None else factors
    if out.is_cpu:
        _add(out.numpy(), *(t.contiguous().numpy() for t in (out_rows, table, rows, factors)))
    else:
        out.index_add_(0, out_rows, table.index_select(0, rows) * factors[:, None])
