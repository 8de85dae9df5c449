"""A sweep's figures for other programs: one row a figure, as a fraction of 1."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from dgl_gahne.runtime.console import printable
from dgl_gahne.storage import ownership
from dgl_gahne.sweep.plan import Cell
from dgl_gahne.sweep.results import Results, Series

_PLACE = ["dataset", "variant", "curve", "value", "choice", "split"]
_FORMULA = re.compile(r"\s*(?!-[\d.]+(e[+-]?\d+)?$)[=+@-]")  # a negative number is none


def _place(cell: Cell, series: Series) -> list[object]:
    names = cell.dataset, cell.variant, cell.curve, cell.value
    return [*names, series.candidate.choice, series.split]


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name such as `=1+1`, unless an apostrophe goes before it."""
    if not isinstance(cell, str | Path):
        return cell
    text = printable(str(cell))
    return f"'{text}" if _FORMULA.match(text) else text


def _write(path: Path, header: list[str], rows: Iterable[list[object]]) -> None:
    with (
        ownership.replacing(path) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file).writerows([header, *(map(_as_text, row) for row in rows)])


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
