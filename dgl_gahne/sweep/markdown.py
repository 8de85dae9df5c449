"""`results.md`: the scores, the ranking of each grid, and the runs that failed."""

import re
from collections.abc import Iterable, Sequence

from dgl_gahne.runtime.console import printable
from dgl_gahne.sweep.results import Results, Series
from dgl_gahne.tasks.score_names import TITLES

# An underscore between letters is no emphasis, and setting names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def _text(words: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(words.split())))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [list(map(_text, row)) for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _figure(series: Series, score: str) -> str:
    spread, seeds = series.spread(score), len(series.outcomes)
    if spread is None:
        return "failed" if series.failures else "nothing to score"
    figure = str(spread) if len(series.successes) > 1 else f"{100 * spread.mean:.2f}"
    return f"{figure}, {len(series.successes)} of {seeds} seeds" if series.failures else figure


def _comparison(results: Results) -> str:
    sweep = results.plan.sweep
    quoted = [name for columns in sweep.published.values() for name in columns]
    variants = list(dict.fromkeys([*sweep.variants, *(quoted if results.split == "test" else ())]))

    def entry(dataset: str, variant: str, score: str) -> str:
        own = _figure(results.only(dataset, variant), score) if variant in sweep.variants else ""
        published = results.published(dataset, variant, score)
        return own if published is None else f"{own} ({published:.2f})"

    rows = (
        [dataset, TITLES[score], *(entry(dataset, variant, score) for variant in variants)]
        for dataset in sweep.datasets
        for score in sweep.scores
    )
    return _table(["Data set", "Score", *variants], rows)


def _curve(results: Results, curve: str) -> str:
    scores = results.plan.sweep.scores
    rows = (
        [cell.dataset, cell.variant, cell.value, *(_figure(series, score) for score in scores)]
        for cell, series in results.reported.items()
        if cell.curve == curve
    )
    return _table(["Data set", "Variant", curve, *(TITLES[score] for score in scores)], rows)


def score_tables(results: Results) -> str:
    sweep = results.plan.sweep
    over = f"mean ± standard deviation over {sweep.seeds} seeds" if sweep.seeds > 1 else "one seed"
    caption = f"Scores in percent on the {results.split} split: {over}."
    if sweep.published and results.split == "test":
        caption += " Published figures are in parentheses."
    if results.generated:
        caption += f" Generated, not real data: {_text(', '.join(results.generated))}."
    tables = [_curve(results, curve) for curve in sweep.curves] or [_comparison(results)]
    return "\n\n".join([caption, *tables])


def _rankings(results: Results) -> list[str]:
    score, parts = results.plan.sweep.rank_by, []
    for cell, grid in results.searches.items():
        header = ["Settings", f"{TITLES[score]}, {len(grid[0].outcomes)} seed(s)"]
        rows = ([series.candidate.choice, _figure(series, score)] for series in grid)
        parts += [f"### {_text(str(cell))}", _table(header, rows)]
    return ["## Search", "On the valid split. The first row is reported.", *parts] if parts else []


def _failures(results: Results) -> list[str]:
    rows = {
        outcome.run.path: [
            f"{cell} {series.candidate.choice}",
            str(outcome.seed),
            outcome.run.path.name,
            outcome.failure.splitlines()[-1],
        ]
        for cell, series in results.all_series()
        for outcome in series.outcomes
        if outcome.failure
    }
    header = ["Settings", "Seed", "Run", "Cause"]
    return ["## Failed runs", _table(header, rows.values())] if rows else []


def page(results: Results, images: list[str]) -> str:
    parts = [f"# {_text(results.plan.name)}", score_tables(results)]
    parts += [f"![{image}]({image})" for image in images]
    return "\n\n".join([*parts, *_rankings(results), *_failures(results)]) + "\n"
