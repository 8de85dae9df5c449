"""A sweep's figures for other programs: one row a figure, as a fraction of 1."""

import csv
from collections.abc import Iterable
from pathlib import Path

from dgl_gahne.storage import ownership
from dgl_gahne.sweep.plan import Cell
from dgl_gahne.sweep.results import Results, Series

_PLACE = ["dataset", "variant", "curve", "value", "choice", "split"]


def _place(cell: Cell, series: Series) -> list[object]:
    names = cell.dataset, cell.variant, cell.curve, cell.value
    return [*names, series.candidate.choice, series.split]


def _write(path: Path, header: list[str], rows: Iterable[list[object]]) -> None:
    with (
        ownership.replacing(path) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file).writerows([header, *rows])


def write_results(results: Results, path: Path) -> None:
    rows = []
    for cell, series in results.reported.items():
        for score in results.plan.sweep.scores:
            mean, deviation = series.spread(score) or (None, None)
            percent = results.published(cell.dataset, cell.variant, score)
            published = None if percent is None else round(percent / 100, 8)
            seeds = len(series.successes)
            rows.append([*_place(cell, series), score, mean, deviation, seeds, published])
    _write(path, [*_PLACE, "score", "mean", "deviation", "seeds", "published"], rows)


def write_runs(results: Results, path: Path) -> None:
    """One row a run and stage, with the scores that the stage took from it."""
    sweep = results.plan.sweep
    scores = list(dict.fromkeys([sweep.rank_by, *sweep.scores]))
    rows = (
        [
            *_place(cell, series),
            "report" if series is results.reported[cell] else "search",
            outcome.seed,
            *map(outcome.scores.get, scores),
            outcome.run.path,
            outcome.failure,
        ]
        for cell, series in results.all_series()
        for outcome in series.outcomes
    )
    _write(path, [*_PLACE, "stage", "seed", *scores, "run", "failure"], rows)
