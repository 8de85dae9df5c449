"""What the page's template draws: sections with a table, line charts or a scatter plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.manifold import TSNE

COLOURS = (
    *("#3b6fd4", "#e8792f", "#2ba05c", "#d6404e", "#9061d0"),
    *("#1fb0c4", "#e377c2", "#b5b01f", "#96664b", "#7f8896"),
)
_MOST_POINTS_IN_LINE = 1000
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 466, 10, 224  # of a line chart, in the template's pixels


class Cell(NamedTuple):
    """A name, or a number by which its column sorts."""

    text: object
    value: float | None = None
    bar: float | None = None  # the share of a full bar to draw beside it, from -1 to 1
    remark: str = ""

    @classmethod
    def number(cls, value: float, form: str, bar: float | None = None) -> "Cell":
        return cls(format(value, form), value, bar)


@dataclass
class Section:
    """A heading and a sentence, above one of a table, charts or dots."""

    title: str
    explanation: str
    header: Sequence[str] = ()  # of the table, or the legend of the dots
    rows: Sequence[Sequence[Cell]] = ()
    charts: Sequence[dict[str, Any]] = ()
    dots: Sequence[tuple[Any, int, Any]] = ()  # a place, a position in `header` and an id


def _ticks(low: float, high: float, least_step: float) -> np.ndarray:
    """Two to about six round values, from at most `low` to at least `high`."""
    rough = max((high - low) / 5, least_step)
    power = 10 ** np.floor(np.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = np.floor(low / step)
    return np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step


def line_chart(title: str, series: Mapping[str, Sequence[float]], kept: int) -> dict[str, Any]:
    """Each series has a value for each epoch. `kept` is the epoch to mark, counted from 1."""
    values = np.array(list(series.values()), float)  # [series, epochs]
    levels, epochs = (
        _ticks(values.min(), values.max(), 1e-3 * max(1, values.max())),
        values.shape[1],
    )
    xs = np.linspace(_LEFT, _RIGHT, epochs + 1).round(1)
    ys = np.interp(values, levels[[0, -1]], [_BOTTOM, _TOP]).round(1)
    points = [np.c_[xs[1:], y][:: 1 + epochs // _MOST_POINTS_IN_LINE].tolist() for y in ys]
    return {
        "title": title,
        "levels": zip(levels, np.linspace(_BOTTOM, _TOP, len(levels)).round(1), strict=True),
        "epochs": [(e, xs[e]) for e in _ticks(0, epochs, 1).astype(int) if e <= epochs],
        "marker": xs[kept],
        "lines": dict(zip(series, zip(points, ys[:, kept - 1], strict=True), strict=True)),
    }


def tsne(vectors: np.ndarray) -> np.ndarray:
    """[points, 2], for any `vectors` [points, width], even two or all the same."""
    points = np.nan_to_num(vectors.astype(np.float64), posinf=0, neginf=0)
    points -= points.mean(axis=0)
    if len(points) < 2 or not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2))
    method = TSNE(perplexity=min(30, len(points) / 3), max_iter=350, init="random", angle=0.8)
    return method.set_params(random_state=0).fit_transform(points / np.abs(points).max())
