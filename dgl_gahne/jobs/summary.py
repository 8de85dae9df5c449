"""The lines that tell a user what was read and what was chosen."""

from collections.abc import Sequence
from typing import Any

import torch

from dgl_gahne.config.registry import MODELS, TASKS
from dgl_gahne.config.schema import Config
from dgl_gahne.evaluation.leaks import Leak
from dgl_gahne.graph.data import SPLITS, WARNING
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.runtime.ranks import World
from dgl_gahne.training.defaults import caches_first_hop, has_network, has_task, uses_bfloat16

_MOST_NAMES, _MOST_CHANNELS = 5, 30
GENERATED = "This graph is generated: its scores say nothing about any real data set."


def input_of(plan: InputPlan, node_type: int) -> str:
    width, learned = plan.widths[node_type], plan.is_learned(node_type)
    structure = plan.has_structure
    borrows = not width and len(plan.spaces[node_type]) > structure + plan.timed
    inputs = {
        f"{width:,} features": width,
        "mean of its neighbours' features": borrows,
        "structure": structure,
        "degrees and ages": plan.timed,
        "learned rows": learned,
    }
    return " and ".join(name for name, has in inputs.items() if has)


def some_of(names: Sequence[object]) -> str:
    listed = ", ".join(f"'{name}'" for name in names[:_MOST_NAMES])
    return listed + (f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES))


def describe_leak(leak: Leak) -> str:
    return (
        f"The {leak.kind} '{leak.name}' gives the label away: alone, it tells which training nodes "
        f"are {some_of(leak.classes)}. If it is derived from the label, or unknown when you "
        "predict, take it out."
    )


def describe_graph(graph: PreparedGraph, plan: InputPlan | None) -> list[str]:
    """`plan` is None for a model without an input layer."""
    lines = [GENERATED] if graph.generated else []
    for index, name in enumerate(graph.schema.node_types):
        starts_from = f", input: {input_of(plan, index)}" if plan else ""
        lines.append(f"  nodes    {name}: {graph.counts[index]:,}{starts_from}")
    channels = list(zip(graph.schema.channels, graph.edge_counts, strict=True))
    lines += [f"  channel  {each}: {edges:,} edges" for each, edges in channels[:_MOST_CHANNELS]]
    if unlisted := len(channels[_MOST_CHANNELS:]):
        lines.append(f"  channel  and {unlisted:,} more")
    notes = list(graph.notes)
    if graph.held_out and not graph.links:
        count = sum(len(edges.src) for edges in graph.held_out.values())
        notes.append(f"the {count:,} validation and test edges of the given split are left out")
    if labels := graph.labels:
        sizes = [f"{(labels.split == code).sum():,} {name}" for code, name in enumerate(SPLITS)]
        kind = "classes, several a node" if labels.multi_label else "classes"
        kind = f"{len(labels.classes):,} {kind}" if labels.numbers is None else "numbers"
        lines.append(f"  labels   {labels.node_type}: {kind}; {', '.join(sizes)}")
        if absent := labels.classes[graph.trained_classes :]:
            notes.append(
                f"{len(absent)} class(es) are absent from training and will never be predicted: "
                + some_of(absent)
            )
    if links := graph.links:
        sizes = [f"{len(edges.src):,} {name}" for name, edges in links.held_out.items()]
        lines.append(
            f"  links    {len(links.relations):,} relation(s): "
            f"{sum(graph.edge_counts[c] for c in links.relations):,} edges train; "
            f"held out: {', '.join(sizes)}"
        )
    for note in notes:
        kind = "warning" if note.startswith(WARNING) else "note"
        lines.append(f"  {kind:9}{note.removeprefix(WARNING)}")
    return lines


def describe_training(config: Config, graph: PreparedGraph, world: World) -> list[str]:
    model, sampling = config.model, config.sampling
    lines = [f"  model    {MODELS[model.name].describe(config)}, width {model.hidden}"]
    bfloat16 = has_task(config) and uses_bfloat16(config, graph, world.device)
    if has_network(config):
        lines[0] += f", {model.layers} layer(s), weight decay {config.train.weight_decay}"
        lines[0] += f", on {TASKS[config.task].title or config.task}"
        batches = f"batch size {sampling.batch_size}, fan-out {sampling.fanout}"
        if sampling.batch_size == sampling.fanout == "all":
            batches = "the full graph in every step"
        elif any(graph.widths) or model.inputs == "structure":
            batches += f", {'exact' if caches_first_hop(config) else 'sampled'} first hop"
        lines.append(f"  batches  {batches}")
    elif has_task(config):
        lines[0] += f", weight decay {config.train.weight_decay}"
        lines.append(
            f"  batches  batch size {sampling.batch_size}, {config.link.negatives} negatives"
        )
    backend = "NCCL" if world.device.type == "cuda" else "gloo"
    return [
        *lines,
        f"  ranks    {world.size} on {world.device.type}{f' over {backend}' * (world.size > 1)}, "
        f"{torch.get_num_threads()} thread(s) each, {'bfloat16' if bfloat16 else 'float32'}",
    ]


def describe_scores(metrics: dict[str, Any], generated: bool) -> list[str]:
    def shown(scores: dict[str, float]) -> str:
        return "  ".join(f"{name} {value:.4f}" for name, value in scores.items())

    lines = []
    for split in SPLITS[1:]:
        own = shown(metrics[split]) or "nothing to score"
        lines.append(f"{split}: {own}{' (generated data)' * generated}")
        baselines = metrics.get("baselines", {}).items()
        lines += [
            f"  {name} baseline: {shown(each[split])}" for name, each in baselines if each[split]
        ]
    return [*lines, *filter(None, [metrics.get("warning")])]
