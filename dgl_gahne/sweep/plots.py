"""A sweep's plots. Files are numbered, so that users' names stay out of paths."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgl_gahne.evaluation.report.charts import tsne
from dgl_gahne.jobs.evaluate import held_out_vectors
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.storage import ownership
from dgl_gahne.sweep.results import Results, Series
from dgl_gahne.tasks.score_names import TITLES

_MOST_COLUMNS = 4
_MOST_POINTS = 2000  # t-SNE takes seconds for these
_COLOURS = 10  # in matplotlib's cycle


def _panels(results: Results, count: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(columns, _MOST_COLUMNS)
    rows = -(-count // columns)
    figure = Figure(figsize=(4 * columns + 1, height * rows + 0.4), layout="constrained")
    notice = ", generated data" if results.generated else ""
    figure.suptitle(f"{results.plan.name} ({results.split} split{notice})")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _score_panels(results: Results, height: float) -> tuple[Figure, list[tuple[Axes, str, str]]]:
    """A panel for each data set and score."""
    sweep = results.plan.sweep
    pairs = [(dataset, score) for dataset in sweep.datasets for score in sweep.scores]
    figure, panels = _panels(results, len(pairs), len(sweep.scores), height)
    for panel, (dataset, score) in zip(panels, pairs, strict=True):
        panel.set_title(f"{dataset}: {TITLES[score]}")
        panel.grid(alpha=0.3)
    return figure, [(panel, *pair) for panel, pair in zip(panels, pairs, strict=True)]


def _percents(points: Iterable[Series], score: str) -> np.ndarray:
    """[2, points]: means and deviations, NaN where every seed failed."""
    return 100 * np.array([series.spread(score) or (np.nan, np.nan) for series in points]).T


def _comparison(results: Results) -> Figure:
    variants = list(results.plan.sweep.variants)
    figure, panels = _score_panels(results, 1.2 + 0.3 * len(variants))
    rows, legend = np.arange(len(variants)), {}
    for panel, dataset, score in panels:
        means, deviations = _percents((results.only(dataset, name) for name in variants), score)
        legend["measured"] = panel.errorbar(means, rows, xerr=deviations, fmt="o", capsize=3)[0]
        published = np.array([results.published(dataset, name, score) for name in variants], float)
        if not np.isnan(published).all():
            (legend["published"],) = panel.plot(published, rows, "x")
        panel.set_yticks(rows, variants)
        panel.set_ylim(len(variants) - 0.5, -0.5)
    if "published" in legend:
        figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=2)
    return figure


def _curve(results: Results, curve: str) -> Figure:
    variants = list(results.plan.sweep.variants)
    figure, panels = _score_panels(results, 3.2)
    lines = {}
    for panel, dataset, score in panels:
        for variant in variants:
            points = results.at(dataset, variant, curve)
            means, deviations = _percents(points.values(), score)
            bars = panel.errorbar(range(len(points)), means, deviations, marker="o", capsize=3)
            lines[variant] = bars[0]
            panel.set_xticks(range(len(points)), [cell.value for cell in points])
        panel.set_xlabel(curve)
    if len(variants) > 1:
        figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=3)
    return figure


def _embeddings(results: Results, dataset: str) -> Figure:
    """Each variant's first seed, on the same nodes."""
    variants = list(results.plan.sweep.variants)
    figure, panels = _panels(results, len(variants), len(variants), 4)
    legend = {}
    for panel, variant in zip(panels, variants, strict=True):
        successes = results.only(dataset, variant).successes
        panel.set(
            title=f"{dataset}: {variant}{'' if successes else ' (failed)'}", xticks=[], yticks=[]
        )
        if not successes:
            continue
        nodes, vectors = held_out_vectors(successes[0].run, results.split)
        rows = sample_rows(len(vectors), _MOST_POINTS)
        (x, y), targets = tsne(vectors[rows]).T, nodes.targets[rows]
        # A node of several classes takes the colour of its first.
        groups = targets if targets.ndim == 1 else targets.argmax(axis=1)
        commonest = np.argsort(-np.bincount(groups), kind="stable")[:_COLOURS]
        rare = ~np.isin(groups, commonest)
        panel.scatter(x[rare], y[rare], s=5, color="0.85", linewidths=0)
        for colour, group in enumerate(np.sort(commonest)):
            own = groups == group
            dots = panel.scatter(x[own], y[own], s=7, color=f"C{colour}", linewidths=0)
            legend[str(nodes.classes[group])] = dots
    figure.legend(
        legend.values(), legend.keys(), loc="outside lower center", ncols=5, markerscale=3
    )
    return figure


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    sweep = results.plan.sweep
    for number, curve in enumerate(sweep.curves, start=1):
        yield f"curve-{number}.png", _curve(results, curve)
    if not sweep.curves:
        yield "scores.png", _comparison(results)
    for number, dataset in enumerate(sweep.datasets if sweep.tsne else (), start=1):
        yield f"tsne-{number}.png", _embeddings(results, dataset)


def draw(results: Results, folder: Path) -> list[str]:
    """Returns the names of the files."""
    for pattern in ("scores.png", "curve-[0-9]*.png", "tsne-[0-9]*.png"):
        # The sweep file may no longer ask for them.
        ownership.discard(*filter(ownership.is_ours, folder.glob(pattern)))
    names = []
    plain_text = matplotlib.rc_context({"text.parse_math": False, "text.usetex": False})
    with plain_text, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the tables have the name
        for name, figure in _figures(results):
            with ownership.replacing(folder / name) as partial:
                figure.savefig(partial, format="png", dpi=120)
            names.append(name)
    return names
