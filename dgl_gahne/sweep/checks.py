"""Finds, before any training, the mistakes in a sweep that only the data can show."""

from collections.abc import Sequence

from dgl_gahne.config.schema import Config
from dgl_gahne.data.link_split import drawn_shares
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.evaluation.held_out import HeldOut
from dgl_gahne.graph.data import SPLITS
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.sweep.plan import Candidate, Plan
from dgl_gahne.sweep.trial import needs_evaluation
from dgl_gahne.tasks.classification import require_labels
from dgl_gahne.tasks.score_names import CLUSTERING_SCORES, LINK_SCORES
from dgl_gahne.training.defaults import has_task, resolve, task_of


def _require_links(config: Config, graph: PreparedGraph, split: str, score: str) -> None:
    if not has_task(config) or not task_of(config, graph).paired_types:
        raise GahneError(f"{score} scores links, so it needs a network with `task` link or joint.")
    if split not in graph.held_out and not drawn_shares(graph, config.link)[split == "test"]:
        raise GahneError(f"{score} needs held-out links, and link.{split} is 0.")


def _require_classes(graph: PreparedGraph, split: str, scores: Sequence[str]) -> None:
    if graph.labels is None:
        raise GahneError(
            f"{scores[0]} needs `data.labels`. Without them, a sweep can only score link "
            f"training: set `scores` and `rank_by` to one of {', '.join(LINK_SCORES)}."
        )
    labels = require_labels(graph)
    if not (labels.split == SPLITS.index(split)).any():
        raise GahneError(f"The {split} split is empty. Check `data.split`.")
    if labels.multi_label and CLUSTERING_SCORES.keys() & scores:
        raise GahneError("nmi and ari need one class a node, and these nodes have several.")
    if needs_evaluation(scores):
        HeldOut.from_graph(graph, split)


def _require_scorable(
    config: Config, graph: PreparedGraph, split: str, scores: Sequence[str]
) -> None:
    if of_links := [score for score in scores if score in LINK_SCORES]:
        _require_links(config, graph, split, of_links[0])
    if of_classes := [score for score in scores if score not in LINK_SCORES]:
        _require_classes(graph, split, of_classes)


def checked_graphs(plan: Plan, split: str) -> dict[Candidate, PreparedGraph]:
    by_data: dict[str, PreparedGraph] = {}
    graphs, sweep = {}, plan.sweep
    for cell in plan.cells:
        try:
            for candidate in cell.candidates:
                data = candidate.config.data.model_dump_json()
                if data not in by_data:
                    by_data[data] = prepare(candidate.config.data)
                graph = graphs[candidate] = by_data[data]
                config = resolve(candidate.config, graph)
                _require_scorable(config, graph, split, sweep.scores)
                if len(cell.candidates) > 1:
                    _require_scorable(config, graph, "valid", [sweep.rank_by])
                if sweep.tsne and graph.labels is None:
                    raise GahneError("`tsne` colours nodes by class, so it needs `data.labels`.")
        except GahneError as error:
            raise GahneError(f"{cell}: {error}") from error
    return graphs
