"""Matrix products for groups of rows, each with its own weight."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.ops.dropout import draw_seed, dropout
from dgl_gahne.ops.jit import LANES, in_parallel
from dgl_gahne.ops.tiles import TILE, multiply
from dgl_gahne.runtime.transfer import Rows, gathered

# On a CPU, oneDNN compiles a bfloat16 kernel for each new shape, which takes ten times as long as
# the product. So it gets only such row counts as a batch size has.
_ROW_MULTIPLE = 256
_LARGEST_TILED = 1 << 18  # the kernels read a whole weight for each tile, so it must stay in cache
_FEWEST_TILES, _FEWEST_COLUMNS = 8, 32  # for masks that a tile's rows share


def compute_type(device: torch.device) -> torch.dtype:
    """That of rows whose count changes with every batch: bfloat16 in a GPU's mixed precision."""
    mixed = device.type == "cuda" and torch.is_autocast_enabled("cuda")
    return torch.get_autocast_dtype("cuda") if mixed else torch.float32


def padded(matrix: Tensor) -> Tensor:
    """As the kernels read it: contiguous float32, of a width that is a multiple of LANES."""
    missing = -matrix.shape[-1] % LANES
    return (functional.pad(matrix, (0, missing)) if missing else matrix).float().contiguous()


class Factor(NamedTuple):
    """`table[picked]` on a CPU, with a `share` of its entries zeroed. It is outside autograd."""

    table: Tensor
    picked: np.ndarray
    share: float = 0.0
    seed: int = 0

    @classmethod
    def of(cls, rows: Tensor | Rows) -> "Factor":
        if isinstance(rows, Rows) and rows.table.dtype == torch.float32:
            return cls(rows.table.contiguous(), rows.index.numpy())
        return cls(gathered(rows).float().contiguous(), np.arange(len(rows), dtype=np.int32))

    def write_product(self, weight: Tensor, out: Tensor) -> None:
        """`out = self @ weight`, for a contiguous `out`."""
        if self.table.shape[1] != len(weight):  # the kernel would read past the weight
            raise ValueError(f"Expected {len(weight)} columns, found {self.table.shape[1]}.")
        if not (len(self.picked) and weight.numel()):
            out.zero_()
            return
        weight = padded(weight / (1 - self.share) if self.share else weight)
        fits = out.shape[1] == weight.shape[1] and out.dtype == weight.dtype
        sums = out if fits else weight.new_empty(len(out), weight.shape[1])
        in_parallel(multiply, *self, weight, sums[None], False)
        if sums is not out:
            out.copy_(sums[:, : out.shape[1]])

    def weight_gradient(self, gradient: Tensor) -> Tensor:
        """Of `self @ weight`, given the result's."""
        shape, gradient = (self.table.shape[1], gradient.shape[1]), padded(gradient)
        if not len(self.picked) * shape[0]:
            return gradient.new_zeros(shape)
        sums = gradient.new_zeros(torch.get_num_threads(), shape[0], gradient.shape[1])
        in_parallel(multiply, *self, gradient, sums, True)
        return sums[:, :, : shape[1]].sum(dim=0).div_(1 - self.share)


def refuse_second_order() -> None:
    """In a backward pass. Autograd cannot see into the kernels, and would take them as constant."""
    if torch.is_grad_enabled():
        raise NotImplementedError("On a CPU, these layers do not support create_graph=True.")


class _Stacked(torch.autograd.Function):
    """Takes the groups' factors, then the tensor that each was made of, and then all weights."""

    @staticmethod
    def forward(ctx: Any, factors: list[Factor], *tensors: Tensor) -> Tensor:
        weights, ctx.sizes = tensors[len(factors) :], [len(factor.picked) for factor in factors]
        ctx.save_for_backward(*weights, *(factor.table for factor in factors))
        ctx.factors = [factor[1:] for factor in factors]
        result = weights[0].new_empty(sum(ctx.sizes), weights[0].shape[1])
        for factor, weight, part in zip(factors, weights, result.split(ctx.sizes), strict=True):
            factor.write_product(weight, part)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        parts, saved, of_groups, of_weights = gradient.split(ctx.sizes), ctx.saved_tensors, [], []
        for group, (part, weight) in enumerate(zip(parts, saved, strict=False)):
            factor, of_rows = Factor(saved[len(parts) + group], *ctx.factors[group]), None
            if ctx.needs_input_grad[1 + group]:
                of_rows = weight.new_empty(len(part), len(weight))
                Factor.of(part).write_product(weight.T, of_rows)
            of_groups.append(of_rows)
            of_weights.append(factor.weight_gradient(part))
        return None, *of_groups, *of_weights


def _dropped(rows: Tensor | Rows, share: float) -> tuple[Factor, Tensor | None]:
    """And the tensor that needs the factor's gradient, if any does."""
    large = len(rows) >= _FEWEST_TILES * TILE and rows.shape[1] >= _FEWEST_COLUMNS
    if (isinstance(rows, Rows) or not rows.requires_grad) and (large or not share):
        return Factor.of(rows)._replace(share=float(share), seed=draw_seed() if share else 0), None
    rows = dropout(gathered(rows), share, True)
    return Factor.of(rows), rows


def _suits_bfloat16(sizes: list[int]) -> bool:
    one_batch = max(sizes) == sum(sizes) and sum(sizes) % _ROW_MULTIPLE == 0
    return one_batch and torch.is_autocast_enabled("cpu")


def project_groups(
    groups: Sequence[Tensor | Rows], weights: Sequence[Tensor], share: float = 0
) -> Tensor:
    """Each group of rows, after dropout of this `share`, times its own weight; one below the other.

    On a CPU, in a large group of inputs, each tile of 96 rows drops the same columns.
    """
    device, sizes = weights[0].device, list(map(len, groups))
    kind = (
        torch.bfloat16 if device.type == "cpu" and _suits_bfloat16(sizes) else compute_type(device)
    )
    fits_tiles = share or max(map(Tensor.numel, weights)) <= _LARGEST_TILED
    if device.type == "cpu" and kind == torch.float32 and fits_tiles:
        factors, tensors = zip(*(_dropped(rows, share) for rows in groups), strict=True)
        return _Stacked.apply(factors, *tensors, *weights)
    # An empty group is multiplied too, since DDP waits for the gradient of every weight.
    with torch.autocast("cpu", enabled=False):
        products = [
            dropout(gathered(rows).to(device, kind), share, True).to(kind) @ weight.to(kind)
            for rows, weight in zip(groups, weights, strict=True)
        ]
    return torch.cat(products) if len(products) > 1 else products[0]


def project(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows @ weight`."""
    return project_groups([rows], [weight])


def relu(values: Tensor) -> Tensor:
    """ReLU with slope 1 at exactly 0, so that a first layer which starts at zero can leave it."""
    return functional.threshold(values, -1e-30, 0.0)


def glorot(*shape: int) -> nn.Parameter:
    """Glorot-uniform matrices [..., inputs, outputs]."""
    bound = (6 / (shape[-2] + shape[-1])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
