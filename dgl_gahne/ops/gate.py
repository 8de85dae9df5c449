"""A sum of gated rows.

On a CPU the rows of a step are too many for the cache, and a pass over them costs more than its
arithmetic. So the gradient's kernel finishes one tile of rows before it reads the next.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from dgl_gahne.ops.jit import in_parallel, kernel, share_of
from dgl_gahne.ops.linear import padded, project_groups, refuse_second_order
from dgl_gahne.ops.sparse import Sparse
from dgl_gahne.ops.tiles import TILE, add_tile_product


@kernel
def _sum_gated(
    parts: int,
    indptr: np.ndarray,
    own: np.ndarray,
    rows: np.ndarray,
    gates: np.ndarray,
    out: np.ndarray,
) -> None:
    for part in prange(parts):
        for node in share_of(len(out), np.intp(part), parts):
            for k in range(out.shape[1]):
                out[node, k] = 0
            for row in own[indptr[node] : indptr[node + 1]]:
                for k in range(out.shape[1]):
                    out[node, k] += gates[row, k] * rows[row, k]


@kernel
def _gradients_of_tiles(
    tiles: range,
    owners: np.ndarray,
    gradient: np.ndarray,
    rows: np.ndarray,
    gates: np.ndarray,
    transposed: np.ndarray,
    of_rows: np.ndarray,
    of_weight: np.ndarray,
) -> None:
    """`transposed` is Wᵀ. It, `of_rows` and `of_weight` have padded columns."""
    width, wide = transposed.shape
    of_logits, numbers = np.zeros((TILE, wide), np.float32), np.arange(max(TILE, width))
    columns, in_rows, in_tile, none = numbers[:width], numbers * width, numbers * wide, numbers[:0]
    for tile in tiles:
        first = tile * TILE
        count = min(TILE, len(rows) - first)
        own, of_own, own_gates = rows[first:], of_rows[first:], gates[first:]
        for i in range(count):
            owner = np.uintp(owners[first + i])
            for k in range(width):
                of_own[i, k] = gradient[owner, k] * own_gates[i, k]
            for k in range(width):
                of_logits[i, k] = of_own[i, k] * own[i, k] * (np.float32(1) - own_gates[i, k])
        add_tile_product(
            of_weight, columns, own, columns, in_rows[:count], of_logits, numbers, none
        )
        add_tile_product(
            of_own, numbers, of_logits, in_tile[:count], columns, transposed, columns, none
        )


@kernel
def _gradients(
    parts: int,
    owners: np.ndarray,
    gradient: np.ndarray,
    rows: np.ndarray,
    gates: np.ndarray,
    transposed: np.ndarray,
    of_rows: np.ndarray,
    of_weight: np.ndarray,
) -> None:
    for part in prange(parts):
        tiles = share_of(-(-len(rows) // TILE), np.intp(part), parts)
        _gradients_of_tiles(
            tiles, owners, gradient, rows, gates, transposed, of_rows, of_weight[part]
        )


class _GatedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weights: Tensor, sizes: list[int], total: Sparse) -> Tensor:
        gates = project_groups(rows.split(sizes), weights.unbind()).float().sigmoid_()
        ctx.save_for_backward(rows, weights, gates)
        ctx.sizes, ctx.total = sizes, total
        result = rows.new_empty(total.num_rows, rows.shape[1])
        in_parallel(_sum_gated, total.indptr, total.columns, rows, gates, result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        refuse_second_order()
        (rows, weights, gates), owners = ctx.saved_tensors, ctx.total.transposed.columns
        transposed, width, gradient = padded(weights.mT), rows.shape[1], gradient.contiguous()
        of_rows = rows.new_empty(len(rows), transposed.shape[2])
        of_rows[:, width:] = 0
        of_weights = rows.new_zeros(len(weights), torch.get_num_threads(), *transposed.shape[1:])
        groups = (tensor.split(ctx.sizes) for tensor in (owners, rows, gates, of_rows))
        for group, (own, h, own_gates, of_h) in enumerate(zip(*groups, strict=True)):
            if len(own):
                arrays = h, own_gates, transposed[group], of_h, of_weights[group]
                in_parallel(_gradients, own, gradient, *arrays)
        return of_rows[:, :width], of_weights[..., :width].sum(dim=1), None, None


def gated_sum(rows: Tensor, weights: Tensor, sizes: list[int], total: Sparse) -> Tensor:
    """`total @ (sigmoid(h W) ⊙ h)`, where each column of `total` holds a single 1.

    The rows h come in groups of `sizes`, each with its own W.
    """
    if rows.is_cpu:
        return _GatedSum.apply(rows.float().contiguous(), weights, sizes, total)
    return total @ (project_groups(rows.split(sizes), weights.unbind()).sigmoid() * rows)
