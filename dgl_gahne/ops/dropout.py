"""Dropout with few random numbers. On a CPU, one for each entry takes longer than a whole step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dgl_gahne.ops.linear import compute_type, project_groups

_ROWS_IN_MASK = 256
_ROWS_IN_BLOCK, _FEWEST_BLOCKS, _FEWEST_COLUMNS = 512, 4, 32


def _generator() -> np.random.Generator:
    """Seeded from torch, so that `torch.manual_seed` decides what is dropped."""
    return np.random.Generator(np.random.SFC64(int(torch.randint(1 << 62, ()))))


def _times_repeated(values: Tensor, mask: Tensor) -> Tensor:
    """`values` times `mask` stacked as often as it takes."""
    values = values.contiguous()
    result = torch.empty(values.shape, dtype=mask.dtype)
    head = len(values) - len(values) % len(mask)
    stacked = (head // len(mask), mask.numel())
    torch.mul(values[:head].view(stacked), mask.view(-1), out=result[:head].view(stacked))
    torch.mul(values[head:], mask[: len(values) - head], out=result[head:])
    return result


class _RepeatedMask(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, mask: Tensor) -> Tensor:
        ctx.mask = mask
        return _times_repeated(values, mask)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _times_repeated(gradient, ctx.mask), None


def dropout(values: Tensor, share: float, training: bool) -> Tensor:
    """Zero each entry of `values` [rows, width] with probability `share`, and rescale the rest.

    On a CPU every call draws one fresh mask of 256 rows, which rows 256 apart share.
    """
    if not training or share == 0 or values.numel() == 0:
        return values
    if not values.is_cpu:
        return functional.dropout(values, share)
    shape = (min(len(values), _ROWS_IN_MASK), values.shape[1])
    bits = _generator().bit_generator.random_raw(shape[0] * shape[1] // 4 + 1)
    keep = bits.view(np.uint16)[: shape[0] * shape[1]] >= int(share * (1 << 16))
    mask = torch.from_numpy(keep.reshape(shape) * np.float32(1 / (1 - share)))
    return _RepeatedMask.apply(values, mask.to(values.dtype))


def drop_rows(values: Tensor, share: float, training: bool) -> Tensor:
    """What dropout does to a table that an identity input reads."""
    if not training or share == 0:
        return values
    return values * dropout(values.new_ones(len(values), 1), share, True)


def _kept_factors(rows: Tensor, weight: Tensor, share: float) -> list[tuple[Tensor, Tensor]]:
    """Factors whose products, one below the other, are `dropout(rows) @ weight`."""
    blocks, width = len(rows) // _ROWS_IN_BLOCK, rows.shape[1]
    if not (share and rows.is_cpu and blocks >= _FEWEST_BLOCKS and width >= _FEWEST_COLUMNS):
        return [(dropout(rows, share, True), weight)]
    kept, head = max(round(width * (1 - share)), 1), blocks * _ROWS_IN_BLOCK
    order = _generator().random((blocks + 1, width), np.float32).argpartition(kept - 1)
    columns = torch.from_numpy(order[:, :kept])
    weights = (weight * (width / kept)).index_select(0, columns.flatten()).unflatten(0, (-1, kept))
    stack = rows[:head].unflatten(0, (blocks, -1))
    stack = stack.gather(2, columns[:-1, None].expand(-1, _ROWS_IN_BLOCK, -1))
    of_stack, of_rest = weights.split([blocks, 1])
    return [(stack, of_stack), (rows[head:].index_select(1, columns[-1]), of_rest.squeeze(0))]


def project_dropped(groups: Sequence[Tensor], weights: Sequence[Tensor], share: float) -> Tensor:
    """Each group of rows, after dropout, times its own weight; one below the other.

    On a CPU, each block of 512 rows of a large group keeps the same random columns. The dropped
    ones are then left out of the product and of its gradient, which at 0.5 halves both.
    """
    device, factors = weights[0].device, []
    for rows, weight in zip(groups, weights, strict=True):
        factors += _kept_factors(rows.to(device, compute_type(device)), weight, share)
    return project_groups(*zip(*factors, strict=True))
