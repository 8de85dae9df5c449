"""Line and scatter charts as inline SVG, in which the browser sets users' names as plain text."""

from collections.abc import Mapping, Sequence

import numpy as np

from dgl_gahne.evaluation.markup import Html, tag

COLOURS = (
    *("#3b6fd4", "#e8792f", "#2ba05c", "#d6404e", "#9061d0"),
    *("#1fb0c4", "#e377c2", "#b5b01f", "#96664b", "#7f8896"),
)
_MOST_POINTS_IN_LINE = 1000


def _legend(names: Sequence[str]) -> Html:
    entries = (
        tag("li", tag("i", style=f"background:{colour}"), tag("bdi", name))
        for name, colour in zip(names, COLOURS, strict=False)
    )
    return tag("ul", *entries, class_="legend")


def _svg(label: str, width: int, height: int, shapes: list[Html]) -> Html:
    return tag("svg", *shapes, viewBox=f"0 0 {width} {height}", role="img", aria_label=label)


def _ticks(low: float, high: float, least_step: float) -> np.ndarray:
    """Two to about six round values, from at most `low` to at least `high`."""
    rough = max((high - low) / 5, least_step)
    power = 10 ** np.floor(np.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = np.floor(low / step)
    return np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step


def line_chart(title: str, series: Mapping[str, Sequence[float]], marked_epoch: int) -> Html:
    """Each series has a value for each epoch, counted from 1."""
    width, height, left, top, right, bottom = 480, 260, 46, 10, 466, 224
    values = np.array(list(series.values()), float)  # [series, epochs]
    epochs = np.arange(1, values.shape[1] + 1)
    levels = _ticks(values.min(), values.max(), 1e-3 * max(1, values.max()))

    def x_of(epoch: float) -> float:
        return round(left + (right - left) * epoch / len(epochs), 1)

    def y_of(value: float) -> float:
        return round(float(np.interp(value, levels[[0, -1]], [bottom, top])), 1)

    shapes = [tag("text", "epoch", x=(left + right) / 2, y=height - 4, text_anchor="middle")]
    for level in levels:
        y = y_of(level)
        shapes.append(tag("line", x1=left, x2=right, y1=y, y2=y))
        shapes.append(tag("text", f"{level:.4g}", x=left - 6, y=y + 4, text_anchor="end"))
    for epoch in _ticks(0, len(epochs), 1):
        if epoch <= len(epochs):
            shapes.append(
                tag("text", int(epoch), x=x_of(epoch), y=bottom + 16, text_anchor="middle")
            )
    x = x_of(marked_epoch)
    shapes.append(tag("line", x1=x, x2=x, y1=top, y2=bottom, class_="marker"))
    drawn = epochs[:: 1 + len(epochs) // _MOST_POINTS_IN_LINE]
    for line, colour in zip(values, COLOURS, strict=False):
        points = " ".join(f"{x_of(epoch)},{y_of(line[epoch - 1])}" for epoch in drawn)
        shapes.append(tag("polyline", points=points, fill="none", stroke=colour, stroke_width=2))
        shapes.append(tag("circle", cx=x, cy=y_of(line[marked_epoch - 1]), r=3.5, fill=colour))
    return tag(
        "figure", tag("h3", title), _legend(list(series)), _svg(title, width, height, shapes)
    )


def scatter_chart(
    places: np.ndarray, groups: np.ndarray, names: Sequence[str], tooltips: Sequence[str]
) -> Html:
    """`places` [points, 2]; `groups` [points] are positions in `names`, one for each colour."""
    size, margin = np.array([960, 560]), 14
    middle, span = (places.min(axis=0) + places.max(axis=0)) / 2, np.ptp(places, axis=0)
    pixels = size / 2 + (places - middle) / np.maximum(span, 1e-9) * (size - 2 * margin)
    dots = [
        tag("circle", tag("title", text), cx=f"{x:.1f}", cy=f"{y:.1f}", r=4.5, fill=COLOURS[group])
        for (x, y), group, text in zip(pixels, groups, tooltips, strict=True)
    ]
    shapes = [tag("g", *dots, fill_opacity=0.8)]
    return tag("div", _legend(names), _svg("t-SNE of the embeddings", size[0], size[1], shapes))
