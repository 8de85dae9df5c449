"""The results as Markdown tables."""

from collections.abc import Iterable, Mapping

from benchmarks.features.cases import Case
from benchmarks.features.runner import Result

MOST_GROWTH = 12
# Smaller figures are mostly noise, so a ratio divides by at least this much.
LEAST_SECONDS, LEAST_GIGABYTES = 0.1, 0.05

_TIMES_NOTE = """\
Seconds and GB. Phases leave out Python's imports, except under torchrun. `start` ends at the first
step, and includes preparation in a case marked cold. `training` is whole epochs with their
validation, or a walk of 20 from each node. `export` includes the scores, and `report` the
predictions. Memory is the peak until the case ends."""
_GROWTH_NOTE = f"""\
Ten times the edges, as ratios. The imports' time and memory are subtracted on both sides, and
nothing else. A divisor is at least {LEAST_SECONDS} s or {LEAST_GIGABYTES} GB. \
Ratios above {MOST_GROWTH} are in bold.
An epoch of `link` takes at most 4 million links, so it is shorter than the edges would make it."""


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    padded = [row + [""] * (len(header) - len(row)) for row in rows]
    lines = [header, ["---"] * len(header), *padded]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |" for line in lines)


def describe(result: Result) -> str:
    if "error" in result:
        return f"failed: {result['error']}"
    return ", ".join(f"{name} {seconds:,.2f}" for name, seconds in result["phases"].items())


def _times_row(case: Case, result: Result) -> list[str]:
    row = [case.title + " (cold)" * case.cold, describe(result)]
    if "error" in result:
        return row
    return row + [f"{result[key]:.2f}" for key in ("imports", "seconds", "rss", "private")]


def _ratio(small: float, large: float, least: float) -> str:
    ratio = large / max(small, least)
    return f"**{ratio:.1f}**" if ratio > MOST_GROWTH else f"{ratio:.1f}"


def _growth_row(case: Case, small: Result, large: Result) -> list[str]:
    title = case.full_size.title
    if failed := [result for result in (small, large) if "error" in result]:
        return [title, describe(failed[0])]
    times = [
        f"{name} {_ratio(small['phases'][name], seconds, LEAST_SECONDS)}"
        for name, seconds in large["phases"].items()
        if name in small["phases"]
    ]
    memory = [
        _ratio(
            *(each[kind] - each["after_imports"][kind] for each in (small, large)), LEAST_GIGABYTES
        )
        for kind in ("rss", "private")
    ]
    return [title, ", ".join(times), *memory]


def tables(cases: list[Case], results: Mapping[str, Result]) -> str:
    done = [case for case in cases if case.title in results]
    times = [_times_row(case, results[case.title]) for case in done if not case.is_tenth]
    growth = [
        _growth_row(case, results[case.title], results[case.full_size.title])
        for case in done
        if case.is_tenth and case.full_size.title in results
    ]
    parts = [_TIMES_NOTE, _table(["Case", "Phases", "Imports", "Ran for", "RSS", "Private"], times)]
    if growth:
        parts += [_GROWTH_NOTE, _table(["Case", "Time", "RSS", "Private"], growth)]
    return "\n\n".join(parts)
