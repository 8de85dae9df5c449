"""The gated aggregator's arithmetic. By hand, its gradient takes half of autograd's temporaries."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dgl_gahne.ops.linear import multiply_into, weight_gradient
from dgl_gahne.sampling.batch import Layout


def _by_channel(rows: Tensor, weights: Sequence[Tensor], sizes: list[int]) -> Tensor:
    result = torch.empty_like(rows)
    for factors in zip(result.split(sizes), rows.split(sizes), weights, strict=True):
        multiply_into(*factors)
    return result


class _GatedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weights: Tensor, layout: Layout) -> Tensor:
        gates = _by_channel(rows, weights.unbind(), layout.channel_sizes).sigmoid_()
        ctx.save_for_backward(rows, weights, gates)
        ctx.layout = layout
        return layout.collect.multiply(gates * rows)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (rows, weights, gates), sizes = ctx.saved_tensors, ctx.layout.channel_sizes
        of_rows = ctx.layout.collect.transposed.multiply(gradient.contiguous()).mul_(gates)
        # The sigmoid's slope is g (1 - g), and `of_rows` already holds the first g.
        of_logits = torch.addcmul(rows, rows, gates, value=-1).mul_(of_rows)
        of_weights = map(weight_gradient, rows.split(sizes), of_logits.split(sizes))
        of_rows += _by_channel(of_logits, weights.mT.unbind(), sizes)
        return of_rows, torch.stack(list(of_weights)), None


def gated_sum(rows: Tensor, weights: Tensor, layout: Layout) -> Tensor:
    """[nodes, width]: Σ_t sigmoid(h_t W_t) ⊙ h_t, for `weights` [channels, width, width]."""
    return _GatedSum.apply(rows, weights, layout)
