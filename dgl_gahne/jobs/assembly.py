"""Builds a model on a graph: an untrained one, or the one that a run holds."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import torch

from dgl_gahne.config.registry import MODELS, TASKS
from dgl_gahne.config.schema import Config
from dgl_gahne.data.link_split import without_given_links
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inference.dated import DatedModel
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.inputs.exact_labels import leave_one_out
from dgl_gahne.inputs.labels import KnownLabels, class_codes, code_width, label_inputs
from dgl_gahne.inputs.structure import coherence, for_changed_graph, structure_of, with_structure
from dgl_gahne.jobs.changes import (
    compare_nodes,
    is_another_graph,
    match_rows,
    require_fit,
    structure_owners,
    with_trained_split,
)
from dgl_gahne.jobs.dated import check_as_of, dated_sampler, with_all_dates, with_history
from dgl_gahne.jobs.seen_links import trains_links, with_seen_pairs
from dgl_gahne.models.base import STRUCTURE, Model, ModelSpec, read_model
from dgl_gahne.ops.indices import positions_in
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.devices import home_for, place
from dgl_gahne.runtime.ranks import World, join, launched_ranks
from dgl_gahne.sampling.first_hop import ExactFirstHop, Features, exact_first_hop
from dgl_gahne.sampling.sampler import Sampler
from dgl_gahne.sampling.skip import SkipTables
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.storage.start_file import Start
from dgl_gahne.tasks.base import Task
from dgl_gahne.training.defaults import caches_first_hop, has_network, has_task, input_plan

_PAIRED_ROW_DEVIATION = 0.3

# Takes the data's settings and, for a trained model, its data's fingerprint and encoders.
GraphLoader = Callable[..., PreparedGraph]


def join_for(config: Config) -> AbstractContextManager[World]:
    settings = config.train
    if has_task(config):
        return join(settings.device, settings.threads, settings.timeout_seconds)
    if launched_ranks() > 1:
        raise GahneError(
            f"{config.model.name} runs in one process, on the CPU's threads, and this job has "
            f"{launched_ranks()} ranks. Start it without torchrun, or with --nproc-per-node 1."
        )
    return join("cpu", settings.threads)


def training_graph(config: Config, graph: PreparedGraph) -> PreparedGraph:
    return TASKS[config.task].training_graph(graph, config) if has_task(config) else graph


def exported_graph(config: Config, graph: PreparedGraph) -> PreparedGraph:
    """`training_graph`, with any drawn links back in it."""
    none_drawn = {"valid": 0.0, "test": 0.0} if config.link.restore else {}
    return training_graph(config.with_values(link=none_drawn), graph)


def build_sampler(spec: ModelSpec, task: Task) -> Sampler:
    if spec.history:
        return dated_sampler(spec, task)
    graph, device, network = task.graph, task.world.device, MODELS[spec.config.name]
    order = spec.config.order if network.extended else 1
    fixed: Features | ExactFirstHop | None = None
    if spec.plan.has_fixed:
        exact = caches_first_hop(task.config)
        fixed = exact_first_hop(graph, spec.plan, order) if exact else Features.of(graph)
    skip = SkipTables.of(graph, spec.skip_spaces) if spec.skip_spaces else None
    if skip and (known := spec.known_labels) and (labelled := task.labelled_type) is not None:
        if spec.config.label_inputs == "leave_one_out":
            nodes, targets = known.find(graph, labelled)
            labels = leave_one_out(graph, labelled, nodes, targets.toarray().astype(float))
            skip.add_labels(graph, labelled, labels)
        # With no training node left, their constant would only drown the rest of the embedding.
        elif graph.fingerprint == spec.fingerprint or len(known.find(graph, labelled)[0]):
            skip.add_labels(
                graph, labelled, label_inputs(graph, labelled, known, spec.label_shape[1])
            )
    return network.sampler(graph, spec.plan, spec.config, *place((fixed, skip), device), order)


def _assemble(spec: ModelSpec, task: Task, sampler: Sampler, table: torch.Tensor) -> NetworkModel:
    torch.manual_seed(task.config.train.seed)
    network = MODELS[spec.config.name].build(spec).to(task.world.device)
    task.head = task.build_head(spec.config.hidden).to(task.world.device)
    return (DatedModel if spec.history else NetworkModel)(spec, network, task, sampler, table)


def _scatter_paired_rows(model: NetworkModel) -> None:
    """From zero, a product of two embeddings gains one dimension at a time, and slowly.

    The loss reads every row of such a type, so no row keeps its random start.
    """
    start = 0
    for _, node_type, nodes in model.row_owners():
        if node_type in model.task.paired_types:
            # Drawn on the host, so that a seed gives the same start on any device.
            for rows in model.table[start : start + len(nodes)].split(1 << 16):
                rows.copy_(torch.empty(rows.shape).normal_(std=_PAIRED_ROW_DEVIATION))
        start += len(nodes)


def _with_skip_inputs(spec: ModelSpec, task: Task) -> ModelSpec:
    if task.graph.timeline:
        return with_history(spec, task)
    config, graph, labelled = spec.config, task.graph, task.labelled_type
    types = range(len(graph.counts))
    spaces: list[tuple[int, ...]]
    if config.inputs == "structure":  # which is the last space
        spaces = [(t, len(types)) if graph.widths[t] else (len(types),) for t in types]
        spec = replace(spec, carried=tuple(t for t in types if t not in task.node_types))
    else:
        spaces = [(t,) if t == labelled and graph.widths[t] else () for t in types]
    spec = replace(spec, skip_spaces=tuple(own if config.own_features else () for own in spaces))
    if config.label_share and labelled is not None:
        columns = code_width(graph.trained_classes, graph.counts[labelled], config.hidden)
        coded, known = columns < graph.trained_classes, KnownLabels.of(graph)
        spec = replace(spec, known_labels=known, label_shape=(0, columns), coded_classes=coded)
    return spec


def new_model(
    config: Config, graph: PreparedGraph, world: World, structure: torch.Tensor | None = None
) -> Model:
    """For a resolved config and its `training_graph`. `structure` is computed unless given."""
    method = MODELS[config.model.name]
    if not has_task(config):
        return method(config, graph)
    if config.model.inputs == "structure":
        if structure is None:
            structure = structure_of(graph, config.model.structure_width)
        graph = with_structure(graph, structure)
    task = TASKS[config.task](graph, config, world)
    spec = replace(ModelSpec.of(config, graph, input_plan(task)), task=task.describe())
    if not has_network(config):
        return method.untrained(spec, task)
    spec = _with_skip_inputs(spec, task) if method.extended else spec
    if structure is not None:
        spec = replace(spec, coherence=coherence(graph, structure, np.arange(graph.num_nodes)))
    sampler = build_sampler(spec, task)
    if sampler.skip is not None and (labels := sampler.skip.labels) is not None:
        spec = replace(spec, label_shape=(labels.shape[1], labels.shape[2]))
    shape = sampler.learned.rows, method.learned_width(config.model)
    with_adam_state = 3 * 4 * shape[0] * shape[1]
    table = torch.zeros(shape, device=home_for(with_adam_state, world.device))
    model = _assemble(spec, task, sampler, table)
    model.structure = structure
    if spec.known_labels and config.model.label_inputs == "folds":
        for part in task.parts:
            part.read_codes(class_codes(spec.known_labels.classes, spec.label_shape[1]))
    _scatter_paired_rows(model)
    model.network.zero_unreached(sampler, task.training_nodes().astype(np.int32))
    return model


def on_graph(model: Model, graph: PreparedGraph) -> Model:
    """A model with a task, on a graph of the same nodes and more edges."""
    config, spec = model.task.config, model.spec
    task = TASKS[config.task](graph, config, model.task.world, model.task.describe())
    if not has_network(config):
        return MODELS[config.model.name].moved(model, task)
    moved = _assemble(spec, task, build_sampler(spec, task), torch.empty(0))
    rows, start = [np.empty(0, int)], 0
    for (*_, before), (*_, now) in zip(model.row_owners(), moved.row_owners(), strict=True):
        found = positions_in(now, before)
        rows.append(np.where(found < 0, -1, found + start))
        start += len(before)
    moved.load({name: t.cpu() for name, t in model.tensors().items()}, np.concatenate(rows))
    return moved


def _matched(
    run: RunFolder, spec: ModelSpec, graph: PreparedGraph, structure: torch.Tensor | None
) -> tuple[ModelSpec, torch.Tensor | None]:
    """What the model knows of single nodes, for a changed graph."""
    rows = None if structure is None else match_rows(run, graph, structure_owners(graph))
    if (
        structure is not None
        and rows is not None
        and is_another_graph(spec, graph, structure, rows)
    ):
        say("This is another graph than that of training, so all its nodes count as new.")
        spec, rows = replace(spec, known_labels=None), np.full_like(rows, -1)
    else:
        say("The data differs from that of training. Nodes are matched by id.")
        if MODELS[spec.config.name].matches_ids:
            compare_nodes(run, spec, graph)
    if structure is None or rows is None:
        return spec, None
    if (rows < 0).all():
        say(
            "  note     With no known node, only the features can tell. For graphs that share no "
            "node with training, train with model.inputs=mean model.label_share=0."
        )
    return spec, for_changed_graph(graph, structure, rows)


def trained_model(
    run: RunFolder, config: Config, world: World, load_graph: GraphLoader = prepare
) -> Model:
    """On the graph that `config` now describes, which may have changed since training."""
    spec, tensors = read_model(run.model, config.model)
    check_as_of(spec, config)
    graph = load_graph(config.data, spec.fingerprint, spec.encoders)
    if graph.fingerprint != spec.fingerprint and (whole := with_all_dates(config, graph)):
        graph = load_graph(whole.data, spec.fingerprint, spec.encoders)
    require_fit(spec, graph)
    changed = graph.fingerprint != spec.fingerprint
    structure = tensors.get(STRUCTURE)
    if changed:
        if has_task(config) and trains_links(config):
            graph = without_given_links(graph, config.link)
        spec, structure = _matched(run, spec, graph, structure)
        graph = replace(graph, generated=graph.generated or spec.generated)
        # One pass over the features needs no cache, and gives the same result.
        config = config.with_values(sampling={"first_hop": "sampled"})
    else:  # the run's own export is repeated exactly
        leaves_out = has_network(config) and trains_links(config) and not config.link.restore
        if leaves_out and config.train.start_from:
            graph = with_seen_pairs(config, graph, Start.read(run.start).seen_pairs)
        graph = exported_graph(config, graph)
    model: Model
    if has_network(config):
        if structure is not None:
            graph = with_structure(graph, structure)
        task = TASKS[config.task](graph, config, world, spec.task)
        if changed and task.labelled_type is not None:
            graph = with_trained_split(run, task.parts[0].describe(), graph)
            task = TASKS[config.task](graph, config, world, spec.task)
        model = _assemble(spec, task, build_sampler(spec, task), torch.empty(0))
    elif has_task(config):
        model = MODELS[config.model.name](spec, TASKS[config.task](graph, config, world, spec.task))
    else:
        model = MODELS[config.model.name](config, graph, spec)
    model.load(tensors, match_rows(run, graph, model.row_owners()) if changed else None)
    return model
