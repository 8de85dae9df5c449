"""Ridge regressions of the training labels on a view, by conjugate gradients."""

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.inputs.views import Factor, Product, View

_PENALTY = 2.0
_INTERCEPT = 0.3  # the value of a constant column
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 1, 15
_TOLERANCE = 1e-10  # of the squared residual, below which there is only rounding
_COLUMNS_AT_ONCE, _ROWS_IN_CHUNK = 64, 8192


def _dots(left: Tensor, right: Tensor) -> Tensor:
    """Of each pair of columns. In chunks, the products never leave the cache."""
    pairs = zip(left.split(_ROWS_IN_CHUNK), right.split(_ROWS_IN_CHUNK), strict=True)
    return torch.stack([(a * b).sum(dim=0) for a, b in pairs]).sum(dim=0)


class Ridge:
    """Fits on the rows `known` of a view, and predicts for all its rows."""

    def __init__(self, view: View, known: np.ndarray) -> None:
        count = view[0].factors[0].matrix.shape[0]
        self._view = [*view, Product([Factor(np.ones((count, 1), np.float32), _INTERCEPT)])]
        self._known, self._columns = zip(*(each.of_rows(known) for each in self._view), strict=True)
        self._rows = torch.from_numpy(known).long()
        self._widths = [each.width for each in self._known]
        diagonal = np.concatenate([each.column_squares() for each in self._known]) + _PENALTY
        self._inverse_diagonal = torch.from_numpy(1 / diagonal).float()[:, None]
        # Of one iteration on one column: two products, and about as many passes over the weights.
        self.cost = 2 * sum(f.cost for each in self._known for f in each.factors) + 2 * len(
            diagonal
        )

    def _times(self, weights: Tensor) -> Tensor:
        parts = zip(self._known, weights.split(self._widths), strict=True)
        first, *others = (product @ part for product, part in parts)
        for other in others:
            first += other
        return first

    def _transposed_times(self, rows: Tensor) -> Tensor:
        return torch.cat([product.transposed_times(rows) for product in self._known])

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
        total = None
        for product, used, part in zip(
            self._view, self._columns, weights.split(self._widths), strict=True
        ):
            whole = part.new_zeros(product.width, part.shape[1])
            whole[torch.from_numpy(used)] = part
            if rows is not None:
                product, read = product.of_rows(rows)
                whole = whole[torch.from_numpy(read)]
            total = product @ whole if total is None else total.add_(product @ whole)
        assert total is not None
        return total

    def cross_fit(self, targets: Tensor, folds: Tensor, count: int, work: float) -> Tensor:
        """A regression without each of `count` folds. A known row gets the prediction of the one
        that never saw it, and any other row their mean prediction.
        """
        width, out_of_fold = targets.shape[1], torch.empty_like(targets)
        iterations = self.iterations_within(work / count / width)
        total = torch.zeros(len(self._inverse_diagonal), width)
        for batch in torch.arange(count).split(max(1, _COLUMNS_AT_ONCE // width)):
            used = (folds[:, None] != batch).float()
            used = used if len(batch) == 1 else used.repeat_interleave(width, dim=1)
            weights, fitted = self.solve(
                targets.repeat(1, len(batch)) if len(batch) > 1 else targets, used, iterations
            )
            for fold, part, rows in zip(
                batch, weights.split(width, 1), fitted.split(width, 1), strict=True
            ):
                total += part
                held = (folds == fold).nonzero()[:, 0]
                out_of_fold.index_copy_(0, held, rows.index_select(0, held))
            del weights, part  # as large as the graph, and the next fold makes its own
        return self.predict(total.div_(count)).index_copy_(0, self._rows, out_of_fold)
