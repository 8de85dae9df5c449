"""The end of link training: the held-out edges are scored and come back."""

from typing import Any

from dgl_gahne.config.schema import Config
from dgl_gahne.data.link_split import drawn_shares
from dgl_gahne.graph.data import SPLITS
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.jobs.assembly import exported_graph, on_graph
from dgl_gahne.models.base import Model
from dgl_gahne.runtime.console import say
from dgl_gahne.tasks.link import LinkPrediction, link_part, unplaced_nodes

_NOTHING_HELD_OUT = (
    "No link could be held out, since each is the only one of a node or has trained an earlier "
    "run. Nothing shows that the model has learned anything."
)


def link_warnings(config: Config, graph: PreparedGraph) -> list[str]:
    """For the start-up summary of a training graph."""
    if graph.links is None:
        return []
    lines = [
        f"{len(nodes):,} {name} node(s) have neither an edge nor features. Their vectors and "
        "suggested links say nothing about them."
        for name, nodes in unplaced_nodes(graph).items()
    ]
    return lines + [_NOTHING_HELD_OUT] * _holds_out_nothing(config, graph)


def _holds_out_nothing(config: Config, graph: PreparedGraph) -> bool:
    assert graph.links is not None
    held_out = any(len(edges.src) for edges in graph.links.held_out.values())
    return any(drawn_shares(graph, config.link)) and not held_out


def with_all_edges(model: Model) -> Model:
    """Score the drawn edges while they are still unseen. Returns `model` if none come back."""
    task, graph = link_part(model.task), model.graph
    if task is None or graph.links is None or graph.whole is None or not task.config.link.restore:
        return model
    drawn = [split for split in SPLITS[1:] if split not in graph.held_out]
    if not any(len(graph.links.held_out[split].src) for split in drawn):
        return model
    vectors = model.embed(task.node_types, task.config.export.batch_size)
    for split in drawn:
        task.scores(vectors, split, final=True)
    say("The held-out links are scored. They come back for the export (link.restore).")
    moved = on_graph(model, exported_graph(task.config, graph.whole))
    moved_task = link_part(moved.task)
    assert moved_task is not None
    moved_task.results.update(task.results)
    return moved


def add_link_results(task: LinkPrediction, metrics: dict[str, Any]) -> None:
    """Each relation's scores and popularity's, once both splits have their final scores."""
    results = task.results
    names = dict.fromkeys(name for each in results.values() for name in each.by_relation)
    metrics["relations"] = {
        name: {split: each.by_relation.get(name, {}) for split, each in results.items()}
        for name in names
    }
    popularity = {split: each.popularity for split, each in results.items()}
    metrics["baselines"] = metrics.get("baselines", {}) | {"popularity": popularity}
    split, warning = "test" if results["test"].scores else "valid", None
    own, other = results[split].scores.get("mrr"), popularity[split].get("mrr")
    if own is None or other is None:
        warning = _NOTHING_HELD_OUT if any(drawn_shares(task.graph, task.config.link)) else None
    elif other >= own:
        warning = (
            f"On the {split} links, this run does not beat popularity (mrr: {own:.4f} against "
            f"{other:.4f})."
        )
    metrics["warning"] = " ".join(filter(None, [metrics.get("warning"), warning])) or None
