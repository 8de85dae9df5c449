"""A sum of gated rows. On a CPU, kernels fuse the elementwise work of the sum and its gradient."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from dgl_gahne.ops.jit import in_parallel, kernel, share_of
from dgl_gahne.ops.linear import Factor, project_groups, refuse_second_order
from dgl_gahne.ops.sparse import Sparse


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
def _gradients(
    parts: int,
    owners: np.ndarray,
    gradient: np.ndarray,
    rows: np.ndarray,
    gates: np.ndarray,
    of_rows: np.ndarray,
    of_logits: np.ndarray,
) -> None:
    for part in prange(parts):
        for row in share_of(len(rows), np.intp(part), parts):
            owner = owners[row]
            for k in range(rows.shape[1]):
                gated = gradient[owner, k] * gates[row, k]
                of_rows[row, k] = gated
                of_logits[row, k] = gated * rows[row, k] * (np.float32(1) - gates[row, k])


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
        of_rows, of_logits, of_weights = torch.empty_like(rows), torch.empty_like(rows), []
        in_parallel(_gradients, owners, gradient.contiguous(), rows, gates, of_rows, of_logits)
        groups = (tensor.split(ctx.sizes) for tensor in (rows, of_rows, of_logits))
        for weight, own, of_own, of_own_logits in zip(weights, *groups, strict=True):
            of_weights.append(Factor.of(own).weight_gradient(of_own_logits))
            Factor.of(of_own_logits).add_product(weight.T, of_own)
        return of_rows, torch.stack(of_weights), None, None


def gated_sum(rows: Tensor, weights: Tensor, sizes: list[int], total: Sparse) -> Tensor:
    """`total @ (sigmoid(h W) ⊙ h)`, where each column of `total` holds a single 1.

    The rows h come in groups of `sizes`, each with its own W.
    """
    if rows.is_cpu:
        return _GatedSum.apply(rows.float().contiguous(), weights, sizes, total)
    return total @ (project_groups(rows.split(sizes), weights.unbind()).sigmoid() * rows)
