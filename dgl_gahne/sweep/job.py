"""The sweep itself: search each grid on validation, then run and report its winner."""

from pathlib import Path

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.ranks import launched_ranks
from dgl_gahne.storage import ownership
from dgl_gahne.sweep import csv_files, markdown, plots
from dgl_gahne.sweep.checks import checked_graphs
from dgl_gahne.sweep.plan import Candidate, Cell, Plan
from dgl_gahne.sweep.results import Outcome, Results, Series, ranked
from dgl_gahne.sweep.trial import Trial, needs_evaluation
from dgl_gahne.sweep.workers import Workers


class _Runner:
    def __init__(
        self, graphs: dict[Candidate, PreparedGraph], runs: Path, workers: Workers
    ) -> None:
        self._graphs, self._runs, self._workers = graphs, runs, workers
        self._failures: dict[Path, str] = {}

    def _outcome(self, trial: Trial) -> Outcome:
        failure = self._failures.get(trial.run.path)
        return Outcome(
            trial.config.train.seed, trial.run, {} if failure else trial.scores(), failure
        )

    def run(
        self, stage: str, cells: dict[Candidate, Cell], seeds: int, split: str, scores: list[str]
    ) -> dict[Candidate, Series]:
        trials: dict[Candidate, list[Trial]] = {candidate: [] for candidate in cells}
        distinct, titles = {}, {}
        scores_embeddings = needs_evaluation(scores)
        for candidate, cell in cells.items():
            for seed in range(seeds):
                config = candidate.config.with_values(train={"seed": seed})
                trial = Trial.of(
                    config, self._graphs[candidate], self._runs, split, scores_embeddings
                )
                trials[candidate].append(trial)
                distinct[trial.run.path] = trial
                parts = (str(cell), candidate.choice, f"seed {seed}")
                titles[trial.run.path] = ", ".join(filter(None, parts))
        left = [t for path, t in distinct.items() if not (path in self._failures or t.finished)]
        if distinct:
            say(f"{stage}: {len(distinct)} run(s), {len(left)} to do")
        for done, (trial, failure) in enumerate(self._workers.map(Trial.attempt, left), start=1):
            if failure:
                self._failures[trial.run.path] = failure
                news = f"failed: {failure}"
            else:
                figure = trial.scores().get(scores[0], float("nan"))  # no link could be held out
                news = f"{split} {scores[0]} {100 * figure:.2f}"
            say(f"  {done}/{len(left)}  {titles[trial.run.path]}: {news}")
        return {
            candidate: Series(candidate, split, list(map(self._outcome, own)))
            for candidate, own in trials.items()
        }


def _write(results: Results, folder: Path) -> None:
    csv_files.write_results(results, folder / "results.csv")
    csv_files.write_runs(results, folder / "runs.csv")
    ownership.write_text(folder / "results.md", markdown.page(results, plots.draw(results, folder)))
    say(f"\n{markdown.score_tables(results)}\n\nTables and plots are in {folder}")


def run_sweep(plan: Plan, jobs: int = 1, split: str = "test") -> Results:
    """With `split` "valid", no test figure is computed from the embeddings or shown."""
    if launched_ranks() > 1:
        raise GahneError("A sweep starts its own processes. Use --jobs in place of torchrun.")
    sweep, graphs = plan.sweep, checked_graphs(plan, split)
    output = sweep.output.expanduser().resolve()
    folder = output / "results" / (plan.name if split == "test" else f"{plan.name}.{split}")
    ownership.require_replaceable(*(folder / n for n in ("results.md", "results.csv", "runs.csv")))
    with Workers(jobs) as workers:
        runner = _Runner(graphs, output / "runs", workers)
        grids = [cell for cell in plan.cells if len(cell.candidates) > 1]
        searched = runner.run(
            "Search",
            {candidate: cell for cell in grids for candidate in cell.candidates},
            min(sweep.search_seeds or sweep.seeds, sweep.seeds),
            "valid",
            [sweep.rank_by],
        )
        searches = {
            cell: ranked([searched[candidate] for candidate in cell.candidates], sweep.rank_by)
            for cell in grids
        }
        winners = {
            searches[cell][0].candidate if cell in searches else cell.candidates[0]: cell
            for cell in plan.cells
        }
        finals = runner.run("Report", winners, sweep.seeds, split, sweep.scores)
    reported = {cell: finals[winner] for winner, cell in winners.items()}
    generated = dict.fromkeys(cell.dataset for c, cell in winners.items() if graphs[c].generated)
    results = Results(plan, split, list(generated), searches, reported)
    _write(results, folder)
    if lacking := [str(cell) for cell, series in reported.items() if series.failures]:
        raise GahneError(
            f"Runs failed, so these figures lack seeds: {'; '.join(lacking)}. results.md gives "
            "the causes, and the same command tries those runs again."
        )
    return results
