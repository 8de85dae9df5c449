"""One run of a sweep: its folder, its training and its scores."""

import traceback
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import StoppedError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.jobs.evaluate import evaluate_run, read_scores
from dgl_gahne.jobs.train import train
from dgl_gahne.runtime import failures
from dgl_gahne.runtime.ranks import World, choose_device
from dgl_gahne.storage import files
from dgl_gahne.storage.run_folder import Identity, RunFolder
from dgl_gahne.storage.turns import in_turn
from dgl_gahne.tasks.score_names import CLUSTERING_SCORES, KNN_SCORES
from dgl_gahne.training.defaults import resolve


def needs_evaluation(scores: Iterable[str]) -> bool:
    """Whether any is computed from the exported embeddings, and not by training."""
    return any(score in KNN_SCORES or score in CLUSTERING_SCORES for score in scores)


@dataclass(frozen=True)
class Trial:
    """One config with one seed, in the folder that its settings and data name."""

    config: Config
    run: RunFolder
    split: str  # whose scores are wanted
    scores_embeddings: bool  # whether the scores in the run's metrics are not enough

    @classmethod
    def of(
        cls, config: Config, graph: PreparedGraph, runs: Path, split: str, scores_embeddings: bool
    ) -> "Trial":
        """Equal settings on equal data get the same folder, whichever sweep asks."""
        world = World(device=choose_device(config.train.device, 0, 1))  # which the defaults follow
        settings = Identity.of(config, resolve(config, graph, world), graph.fingerprint).hashed
        # A run may continue under other values of these two, but it would end differently.
        folder = runs / files.digest([settings, config.train.epochs, config.train.precision])
        types = [graph.labels.node_type if graph.labels else graph.schema.node_types[0]]
        config = config.with_values(
            export={"types": types, "formats": ["parquet"], "report": False}
        )
        config = config.model_copy(update={"output": folder})
        return cls(config, RunFolder(folder), split, scores_embeddings)

    @property
    def _bulk(self) -> list[Path]:
        """Hundreds of times larger than what the scores need."""
        return [self.run.checkpoints, self.run.model, self.run.learned_ids]

    @property
    def _lacks_evaluation(self) -> bool:
        return self.scores_embeddings and not self.run.evaluation(self.split).exists()

    @property
    def finished(self) -> bool:
        trained = self.run.metrics.exists() and not any(map(Path.exists, self._bulk))
        return trained and not self._lacks_evaluation

    def scores(self) -> dict[str, float]:
        scores = dict(files.read_json(self.run.metrics)[self.split])
        if self.scores_embeddings:
            scores |= read_scores(self.run, self.split)
        return scores

    def _complete(self) -> None:
        if not self.run.metrics.exists():
            # Hidden, because a folder with other files and no run in it would be refused.
            log = self.run.path / ".log"
            with log.open("a", encoding="utf-8") as file, redirect_stdout(file):
                train(self.config, self.run.path.name)
        for path in self._bulk:
            files.remove(path)
        if self._lacks_evaluation:
            evaluate_run(self.run, self.split)

    def attempt(self) -> str | None:
        """Do what is left to do. Returns the cause of a failure."""
        self.run.path.mkdir(parents=True, exist_ok=True)
        try:
            with in_turn(self.run.path / ".sweep-lock"):  # another sweep may be at this run
                self._complete()
        except StoppedError:
            raise
        except Exception as error:
            return failures.explain(error) or traceback.format_exc().strip()
        return None
