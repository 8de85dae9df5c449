"""`gahne inspect`: what the graph holds and what a run will need, without training."""

import shutil
from collections import UserString
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import psutil

from dgl_gahne.config.registry import MODELS
from dgl_gahne.config.schema import Config
from dgl_gahne.config.upgrades import flatten
from dgl_gahne.data.prepare import prepare
from dgl_gahne.data.tables.undeclared_dates import undeclared_dates
from dgl_gahne.errors import GahneError
from dgl_gahne.evaluation.leaks import find_leaks
from dgl_gahne.graph.data import SPLITS, WARNING, Labels
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.jobs.assembly import GraphLoader, training_graph
from dgl_gahne.jobs.link_results import link_warnings
from dgl_gahne.jobs.sizing import Sizes, estimate
from dgl_gahne.jobs.summary import GENERATED, describe_leak, input_of, some_of
from dgl_gahne.jobs.warm_start import warm_start
from dgl_gahne.training.defaults import has_task, input_plan, resolve, task_of

_MOST_ROWS = 30
_NODES_FOR_MEDIAN = 1_000_000


class _Amount(UserString):
    """A cell that is set flush right."""


def _size(count: int) -> _Amount:
    return _Amount(f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB")


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Of many rows, only the first and the last are shown."""
    half, hidden = _MOST_ROWS // 2, max(0, len(rows) - _MOST_ROWS)
    rows = [*rows[:half], *rows[-half:]] if hidden else rows
    right = [not isinstance(cell, str) for cell in rows[0]]
    texts = [[f"{c:,}" if isinstance(c, int) else str(c) for c in row] for row in rows]
    texts = [list(header), *([f"  {first}", *others] for first, *others in texts)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = [
        "  ".join(
            text.rjust(width) if flush else text.ljust(width)
            for text, width, flush in zip(row, widths, right, strict=True)
        ).rstrip()
        for row in texts
    ]
    if hidden:
        lines.insert(1 + half, f"  ... {hidden:,} more")
    return "\n".join(lines)


def _list(title: str, entries: Iterable[str]) -> str:
    lines = [f"  {entry}" for entry in entries]
    return "\n".join([title, *lines]) if lines else ""


def _nodes(graph: PreparedGraph, plan: InputPlan) -> str:
    linked = np.split(graph.has_edges(), graph.offsets[1:-1])
    rows = [
        (name, count, count - int(linked[number].sum()), input_of(plan, number))
        for number, (name, count) in enumerate(
            zip(graph.schema.node_types, graph.counts, strict=True)
        )
    ]
    return _table(["Nodes", "count", "isolated", "input"], rows)


def _degrees(graph: PreparedGraph) -> str:
    rows, schema = [], graph.schema
    for etype, adjacency in zip(schema.etypes, graph.adjacency, strict=True):
        degrees = np.diff(adjacency.indptr)
        some = degrees[:: 1 + len(degrees) // _NODES_FOR_MEDIAN]
        rows.append(
            (
                str(schema.channels[etype.channel]),
                graph.edge_counts[etype.channel],
                schema.node_types[etype.dst],
                len(degrees) - int(np.count_nonzero(degrees)),
                _Amount(f"{np.median(some) if len(some) else 0:,.1f}".removesuffix(".0")),
                _Amount(f"{len(adjacency.sources) / max(len(degrees), 1):,.1f}"),
                int(degrees.max(initial=0)),
            )
        )
    return _table(["Channels", "edges", "degree of", "zero", "median", "mean", "max"], rows)


def _classes(labels: Labels) -> str:
    parts = [labels.values[labels.split == code] for code in range(len(SPLITS))]
    sizes = np.stack(
        [
            part.sum(axis=0) if labels.multi_label else np.bincount(part, None, len(labels.classes))
            for part in parts
        ],
        axis=1,
    )
    totals, nodes = sizes.sum(axis=1), max(1, sum(map(len, parts)))
    rows = [
        (str(labels.classes[c]), *sizes[c].tolist(), _Amount(f"{totals[c] / nodes:.1%}"))
        for c in np.argsort(-totals * (labels.numbers is None), kind="stable")
    ]
    kind = "classes, several a node" if labels.multi_label else "classes"
    kind, title = (kind, "Classes") if labels.numbers is None else ("ranges", "Numbers")
    rows.append((f"(all {len(rows):,} {kind})", *map(len, parts), _Amount("")))
    return _table([f"{title} of {labels.node_type}", *SPLITS, "share"], rows)


def _automatic_choices(given: Config, resolved: Config) -> list[str]:
    before, after = (
        flatten(each.model_dump(exclude={"data"}, exclude_unset=True)) for each in (given, resolved)
    )
    return [f"{key} = {value}" for key, value in after.items() if before.get(key, "auto") != value]


def _needs(sizes: Sizes, embedding_bytes: int) -> str:
    rows = [
        ("memory of each rank", _size(sizes.private_bytes), "not counting mapped files"),
        ("prepared graph", _size(sizes.store_bytes), "in the cache; already written"),
        ("structure and label inputs", _size(sizes.input_bytes), "in the cache"),
        ("exact first hop", _size(sizes.first_hop_bytes), "in the cache"),
        ("scratch", _size(sizes.scratch_bytes), "in the cache or in memory, during the export"),
        ("checkpoints", _size(2 * sizes.checkpoint_bytes), "in the run's folder"),
        ("embeddings", _size(embedding_bytes), "in the run's folder, for each binary format"),
    ]
    return _table(["Needs", "about", ""], rows)


def _shortages(graph: PreparedGraph, sizes: Sizes) -> Iterable[str]:
    memory, free = psutil.virtual_memory().total, shutil.disk_usage(graph.folder).free
    if sizes.private_bytes > memory:
        yield (
            f"One rank needs about {_size(sizes.private_bytes)} of memory, and this host has "
            f"{_size(memory)}. Lower sampling.batch_size or model.hidden, or set model.inputs=mean "
            "and model.label_share=0."
        )
    if (needed := sizes.input_bytes + sizes.first_hop_bytes + sizes.scratch_bytes) > free:
        yield (
            f"The cache needs up to {_size(needed)} more, and its disk has {_size(free)} free. "
            "Move data.cache, or set sampling.first_hop=sampled."
        )


def inspect(config: Config, load_graph: GraphLoader = prepare, frames: Any = None) -> str:
    given, warnings = config, []
    try:
        if earlier := warm_start(given):
            config, load_graph = earlier.config, earlier.graph_loader(load_graph)
    except GahneError as error:
        warnings.append(f"Training would stop: {error}")
    graph = load_graph(config.data)
    notes = [note for note in graph.notes if not note.startswith(WARNING)]
    warnings += [note.removeprefix(WARNING) for note in graph.notes if note.startswith(WARNING)]
    warnings += map(describe_leak, find_leaks(graph))
    if config.data.source == "tables":
        warnings += undeclared_dates(config.data, graph, frames)
    shallow, labels = not has_task(config), graph.labels
    try:
        resolved = resolve(config, graph)
        training_graph(resolved, graph)
    except GahneError as error:
        warnings.append(f"Training would stop: {error}")
        resolved = None
    if resolved and labels and (absent := labels.classes[graph.trained_classes :]):
        warnings.append(f"Absent from training, and so never predicted: {some_of(absent)}.")
    plan = graph.plan_inputs(borrow=False)
    if resolved is not None and not shallow:
        task = task_of(resolved, training_graph(resolved, graph))
        plan = input_plan(task)
        warnings += link_warnings(resolved, task.graph)
        if not len(task.validation_nodes()):
            warnings.append("There are no validation nodes, so training cannot stop early.")
    sections = [GENERATED * graph.generated, _nodes(graph, plan), _degrees(graph)]
    sections += [_classes(graph.labels) if graph.labels else "", _list("Notes", notes)]
    if resolved is not None and shallow:
        sections.append(_list("Model", [MODELS[config.model.name].describe(resolved)]))
    elif resolved is not None:
        sizes, exported = estimate(graph, plan, resolved), config.export.types
        counts = [graph.counts[graph.schema.type_number(name)] for name in exported or ()]
        nodes = graph.num_nodes if exported is None else sum(counts)
        sections.append(_list("Chosen for this graph", _automatic_choices(given, resolved)))
        sections.append(_needs(sizes, 4 * nodes * resolved.model.hidden))
        warnings += _shortages(graph, sizes)
    return "\n\n".join(filter(None, [*sections, _list("Warnings", warnings) or "No warnings."]))
