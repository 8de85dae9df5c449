"""Ridge regressions of the training labels on a view, by conjugate gradients."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.inputs.views import Product, View

_PENALTY = 2.0
_INTERCEPT = 0.3  # the value of a constant column
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 1, 15
_TOLERANCE = 1e-10  # of the squared residual, below which there is only rounding
_COLUMNS_AT_ONCE, _ROWS_IN_CHUNK = 64, 8192


def _dots(left: Tensor, right: Tensor) -> Tensor:
    """Of each pair of columns. In chunks, the products never leave the cache."""
    pairs = zip(left.split(_ROWS_IN_CHUNK), right.split(_ROWS_IN_CHUNK), strict=True)
    return torch.stack([(a * b).sum(dim=0) for a, b in pairs]).sum(dim=0)


def _sum(products: Iterator[Tensor], constant: Tensor, rows: int) -> Tensor:
    """Of the products and the constant column's term, in the first product's memory."""
    total = next(products, None)
    total = constant.new_zeros(rows, constant.shape[1]) if total is None else total
    return reduce(Tensor.add_, products, total).add_(constant, alpha=_INTERCEPT)


class Ridge:
    """Fits on the rows `known` of a view of `count` rows, and predicts for any."""

    def __init__(self, view: View, count: int, known: np.ndarray) -> None:
        self._view, self._count = view, count
        parts = [each.of_rows(known) for each in view]
        self._known, self._columns = [part for part, _ in parts], [used for _, used in parts]
        self._rows = torch.from_numpy(known).long()
        # The last weight is that of a constant column.
        self._widths = [*(each.width for each in self._known), 1]
        squares = [each.column_squares() for each in self._known]
        diagonal = np.concatenate([*squares, np.full(1, len(known) * _INTERCEPT**2)]) + _PENALTY
        self._inverse_diagonal = torch.from_numpy(1 / diagonal).float()[:, None]
        # Of one iteration on one column: two products, and about as many passes over the weights.
        entries = sum(f.cost for each in self._known for f in each.factors) + len(known) / 16
        self.cost = 2 * (entries + len(diagonal))

    def _times(self, weights: Tensor) -> Tensor:
        *parts, constant = weights.split(self._widths)
        products = (product @ part for product, part in zip(self._known, parts, strict=True))
        return _sum(products, constant, len(self._rows))

    def _transposed_times(self, rows: Tensor) -> Tensor:
        parts = [product.transposed_times(rows) for product in self._known]
        return torch.cat([*parts, _INTERCEPT * rows.sum(dim=0, keepdim=True)])

    def solve(self, targets: Tensor, used: Tensor | None, iterations: int) -> tuple[Tensor, Tensor]:
        """Weights for each column of `targets` [known, columns], from its rows where `used` is 1;
        and what they predict for all known rows.

        No column's numbers reach another's, not even through the number of iterations.
        """
        residual = self._transposed_times(targets if used is None else targets * used)
        direction, fitted = residual * self._inverse_diagonal, torch.zeros_like(targets)
        size = start = _dots(residual, direction)
        weights = torch.zeros_like(residual) if iterations > 1 else residual.zero_()
        for left in reversed(range(iterations)):
            if not (active := size > _TOLERANCE * start).any():
                break
            whole = self._times(direction)
            image = whole if used is None else whole * used
            curvature = _dots(image, image) + _PENALTY * _dots(direction, direction)
            step = active * size / curvature.clamp_min(1e-30)
            weights.addcmul_(direction, step)
            fitted.addcmul_(whole, step)
            if left:
                change = self._transposed_times(image).add_(direction, alpha=_PENALTY)
                scaled = residual.addcmul_(change, step, value=-1) * self._inverse_diagonal
                size, before = _dots(residual, scaled), size
                direction = scaled.addcmul_(direction, size / before.clamp_min(1e-30))
        return weights, fitted

    def iterations_within(self, work: float) -> int:
        """How many one column can have for `work` multiply-adds."""
        return int(np.clip(work / self.cost, _FEWEST_ITERATIONS, _MOST_ITERATIONS))

    def predict(self, weights: Tensor, rows: np.ndarray | None = None) -> Tensor:
        """For some of the view's rows, or all."""

        def of(product: Product, used: np.ndarray, part: Tensor) -> Tensor:
            whole = part.new_zeros(product.width, part.shape[1])
            whole.index_copy_(0, torch.from_numpy(used).long(), part)
            if rows is None:
                return product @ whole
            product, read = product.of_rows(rows)
            return product @ whole[torch.from_numpy(read)]

        *parts, constant = weights.split(self._widths)
        products = map(of, self._view, self._columns, parts)
        return _sum(products, constant, self._count if rows is None else len(rows))

    def without_each_fold(
        self, targets: Tensor, folds: Tensor, count: int, work: float
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """What `solve` gives without the known rows of each of `count` folds."""
        width = targets.shape[1]
        iterations = self.iterations_within(work / count / width)
        for batch in torch.arange(count).split(max(1, _COLUMNS_AT_ONCE // width)):
            used, columns = (folds[:, None] != batch).float(), targets
            if len(batch) > 1:
                used, columns = used.repeat_interleave(width, dim=1), targets.repeat(1, len(batch))
            solved = (each.split(width, dim=1) for each in self.solve(columns, used, iterations))
            yield from zip(*solved, strict=True)

    def cross_fit(self, targets: Tensor, folds: Tensor, count: int, work: float) -> Tensor:
        """A known row gets the prediction of the regression that never saw its fold, and any other
        row the mean prediction of all.
        """
        out_of_fold = torch.empty_like(targets)
        total = torch.zeros(len(self._inverse_diagonal), targets.shape[1])
        for fold, (weights, fitted) in enumerate(
            self.without_each_fold(targets, folds, count, work)
        ):
            total += weights
            held = (folds == fold).nonzero()[:, 0]
            out_of_fold.index_copy_(0, held, fitted.index_select(0, held))
        return self.predict(total.div_(count)).index_copy_(0, self._rows, out_of_fold)
