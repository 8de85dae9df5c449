"""What a sweep's runs gave, and the ranking of a grid."""

from dataclasses import dataclass

from dgl_gahne.evaluation.protocol import Spread
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.sweep.plan import Candidate, Cell, Plan


@dataclass(frozen=True)
class Outcome:
    """What one run gave."""

    seed: int
    run: RunFolder
    scores: dict[str, float]  # on one split; empty after a failure
    failure: str | None


@dataclass(frozen=True)
class Series:
    """One candidate over seeds, scored on one split."""

    candidate: Candidate
    split: str
    outcomes: list[Outcome]

    @property
    def successes(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.failure is None]

    @property
    def failures(self) -> int:
        return len(self.outcomes) - len(self.successes)

    def spread(self, score: str) -> Spread | None:
        values = [outcome.scores[score] for outcome in self.outcomes if score in outcome.scores]
        return Spread.of(values) if values else None


def ranked(grid: list[Series], score: str) -> list[Series]:
    """Best first. A candidate that failed on some seed comes after all that did not."""

    def badness(series: Series) -> tuple[float, ...]:
        spread, loss = series.spread(score), series.spread("loss")
        if spread is None:
            return (series.failures,)
        # Equal counts of right answers can differ in float32's last digit. Links have no loss.
        return series.failures, -round(spread.mean, 6), loss.mean if loss else 0

    return sorted(grid, key=badness)


@dataclass(frozen=True)
class Results:
    """All figures of a sweep."""

    plan: Plan
    split: str
    generated: list[str]  # data sets that are not real
    searches: dict[Cell, list[Series]]  # on validation, best first; only cells that have a grid
    reported: dict[Cell, Series]

    def at(self, dataset: str, variant: str, curve: str = "") -> dict[Cell, Series]:
        """The points of a curve, or without one the single cell."""
        return {
            cell: series
            for cell, series in self.reported.items()
            if (cell.dataset, cell.variant, cell.curve) == (dataset, variant, curve)
        }

    def only(self, dataset: str, variant: str) -> Series:
        return next(iter(self.at(dataset, variant).values()))

    def published(self, dataset: str, variant: str, score: str) -> float | None:
        """In percent. They are test figures, so validation shows none."""
        sweep = self.plan.sweep
        figures = sweep.published.get(dataset, {}).get(variant)
        return figures[sweep.scores.index(score)] if figures and self.split == "test" else None

    def all_series(self) -> list[tuple[Cell, Series]]:
        searched = [(cell, series) for cell, grid in self.searches.items() for series in grid]
        return [*searched, *self.reported.items()]
