"""A sum of gated rows. By hand, its gradient takes half of autograd's temporaries."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dgl_gahne.ops.linear import multiply_into, weight_gradient
from dgl_gahne.ops.sparse import Sparse


def _by_group(rows: Tensor, weights: Sequence[Tensor], sizes: list[int]) -> Tensor:
    result = torch.empty_like(rows)
    for factors in zip(result.split(sizes), rows.split(sizes), weights, strict=True):
        multiply_into(*factors)
    return result


class _GatedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weights: Tensor, sizes: list[int], total: Sparse) -> Tensor:
        gates = _by_group(rows, weights.unbind(), sizes).sigmoid_()
        ctx.save_for_backward(rows, weights, gates)
        ctx.sizes, ctx.total = sizes, total
        return total.multiply(gates * rows)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (rows, weights, gates), sizes = ctx.saved_tensors, ctx.sizes
        of_rows = ctx.total.transposed.multiply(gradient.contiguous()).mul_(gates)
        # The sigmoid's slope is g (1 - g), and `of_rows` already holds the first g.
        of_logits = torch.addcmul(rows, rows, gates, value=-1).mul_(of_rows)
        of_weights = map(weight_gradient, rows.split(sizes), of_logits.split(sizes))
        of_rows += _by_group(of_logits, weights.mT.unbind(), sizes)
        return of_rows, torch.stack(list(of_weights)), None, None


def gated_sum(rows: Tensor, weights: Tensor, sizes: list[int], total: Sparse) -> Tensor:
    """`total @ (sigmoid(h W) ⊙ h)`. The rows h come in groups of `sizes`, each with its own W."""
    return _GatedSum.apply(rows, weights, sizes, total)
