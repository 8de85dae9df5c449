"""Matrix products whose row count changes with every batch.

On a CPU, oneDNN compiles a bfloat16 kernel for each new shape, which takes ten times as long as the
product. With row counts cut to a multiple, a run meets only a few shapes.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_ROW_MULTIPLE = 256


def compute_type(device: torch.device) -> torch.dtype:
    """bfloat16 within a mixed-precision step, else float32."""
    mixed = device.type != "meta" and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if mixed else torch.float32


def _needs_few_shapes(rows: Tensor) -> bool:
    return rows.is_cpu and rows.dtype == torch.bfloat16 and rows.dim() == 2


def multiply_into(result: Tensor, rows: Tensor, weight: Tensor) -> None:
    """`result[:] = rows @ weight`, outside autograd. Both factors may be stacks of matrices."""
    if rows.dim() == 3:
        torch.bmm(rows, weight.to(rows.dtype), out=result.view(*rows.shape[:2], -1))
    elif not _needs_few_shapes(rows):
        torch.mm(rows, weight.to(rows.dtype), out=result)
    elif len(rows) < _ROW_MULTIPLE:
        result.copy_(torch.mm(rows.float(), weight, out=weight.new_empty(result.shape)))
    else:
        head, weight = len(rows) - len(rows) % _ROW_MULTIPLE, weight.bfloat16()
        torch.mm(rows[:head], weight, out=result[:head])
        # The last rows overlap those before them, and so have one fixed shape.
        torch.mm(rows[-_ROW_MULTIPLE:], weight, out=result[-_ROW_MULTIPLE:])


def weight_gradient(rows: Tensor, gradient: Tensor) -> Tensor:
    """Of `rows @ weight`, given the result's."""
    if not _needs_few_shapes(rows):
        return rows.mT @ gradient.view(*rows.shape[:-1], gradient.shape[1])
    head = len(rows) - len(rows) % _ROW_MULTIPLE
    # Operators by block, the transposed copy that oneDNN makes stays in the cache.
    blocks = [part[:head].unflatten(0, (-1, _ROW_MULTIPLE)) for part in (rows, gradient)]
    of_head = torch.bmm(blocks[0].mT, blocks[1]).sum(dim=0, dtype=torch.float32)
    return of_head.addmm_(rows[head:].T.float(), gradient[head:].float())


class _Stacked(torch.autograd.Function):
    """Takes all groups of rows and then all their weights."""

    @staticmethod
    def forward(ctx: Any, *factors: Tensor) -> Tensor:
        groups, weights = factors[: len(factors) // 2], factors[len(factors) // 2 :]
        ctx.save_for_backward(*factors)
        ctx.sizes = [rows.shape[:-1].numel() for rows in groups]
        result = groups[0].new_empty(sum(ctx.sizes), weights[0].shape[-1])
        for part, rows, weight in zip(result.split(ctx.sizes), groups, weights, strict=True):
            multiply_into(part, rows, weight)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        parts, factors = gradient.contiguous().split(ctx.sizes), ctx.saved_tensors
        groups, weights = factors[: len(parts)], factors[len(parts) :]
        of_groups: list[Tensor | None] = [None] * len(parts)
        for index, (part, rows, weight) in enumerate(zip(parts, groups, weights, strict=True)):
            if ctx.needs_input_grad[index]:
                of_groups[index] = result = rows.new_empty(rows.shape)
                multiply_into(result, part.view(*rows.shape[:-1], part.shape[1]), weight.mT)
        return *of_groups, *map(weight_gradient, groups, parts)


def project_groups(groups: Sequence[Tensor], weights: Sequence[Tensor]) -> Tensor:
    """Each group of rows times its own weight, written one below the other with no copy."""
    dtype = compute_type(weights[0].device)
    return _Stacked.apply(*(rows.to(dtype) for rows in groups), *weights)


def project(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows @ weight`."""
    if rows.is_cpu and compute_type(rows.device) == torch.bfloat16:
        return project_groups([rows], [weight])
    return rows @ weight


def relu(values: Tensor) -> Tensor:
    """ReLU with slope 1 at exactly 0, so that a first layer which starts at zero can leave it."""
    return functional.threshold(values, -1e-30, 0.0)


def glorot(*shape: int) -> nn.Parameter:
    """Glorot-uniform matrices [..., inputs, outputs]."""
    bound = (6 / (shape[-2] + shape[-1])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
