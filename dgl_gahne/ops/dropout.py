"""Dropout. On a CPU, torch's own takes longer to draw its mask than a whole step needs."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional

from dgl_gahne.ops.jit import in_parallel, is_kept, kernel, share_of


def draw_seed() -> int:
    """From torch, so that `torch.manual_seed` decides what is dropped."""
    return int(torch.randint(1 << 32, ()))


@kernel
def _drop(parts: int, values: np.ndarray, share: float, seed: int, out: np.ndarray) -> None:
    scale = np.float32(1 / (1 - share))
    for part in prange(parts):
        for i in share_of(len(values), np.intp(part), parts):
            out[np.uintp(i)] = values[np.uintp(i)] * (scale * is_kept(seed, i, share))


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, share: float, seed: int) -> Tensor:
        ctx.mask, result = (share, seed), torch.empty(values.shape, dtype=torch.float32)
        in_parallel(_drop, values.float().contiguous().view(-1), share, seed, result.view(-1))
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(gradient, *ctx.mask), None, None


def dropout(values: Tensor, share: float, training: bool) -> Tensor:
    """Zero each entry with probability `share`, and rescale the rest."""
    if not training or share == 0 or values.numel() == 0:
        return values
    if not values.is_cpu:
        return functional.dropout(values, share)
    return _Dropout.apply(values, float(share), draw_seed())


def drop_rows(values: Tensor, share: float, training: bool) -> Tensor:
    """What dropout does to a table that an identity input reads."""
    if not training or share == 0:
        return values
    return values * dropout(values.new_ones(len(values), 1), share, True)
