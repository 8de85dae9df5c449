"""Builds a model on a graph: an untrained one, or the one that a run holds."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import torch

from dgl_gahne.config.registry import MODELS, TASKS
from dgl_gahne.config.schema import Config
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.inputs.labels import KnownLabels
from dgl_gahne.jobs.changes import match_nodes, require_fit, with_trained_split
from dgl_gahne.models.base import Model, ModelSpec, read_model
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.devices import home_for, place
from dgl_gahne.runtime.ranks import World, join, launched_ranks
from dgl_gahne.sampling.first_hop import ExactFirstHop, Features, exact_first_hop
from dgl_gahne.sampling.sampler import Sampler
from dgl_gahne.sampling.skip import SkipTables
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.tasks.base import Task
from dgl_gahne.training.defaults import caches_first_hop, has_network, input_plan

_PAIRED_ROW_DEVIATION = 0.3

# Takes the data's settings and, for a trained model, its data's fingerprint and encoders.
GraphLoader = Callable[..., PreparedGraph]


def join_for(config: Config) -> AbstractContextManager[World]:
    settings = config.train
    if has_network(config):
        return join(settings.device, settings.threads, settings.timeout_seconds)
    if launched_ranks() > 1:
        raise GahneError(
            f"{config.model.name} runs in one process, on the CPU's threads, and this job has "
            f"{launched_ranks()} ranks. Start it without torchrun, or with --nproc-per-node 1."
        )
    return join("cpu", settings.threads)


def training_graph(config: Config, graph: PreparedGraph) -> PreparedGraph:
    return TASKS[config.task].training_graph(graph, config) if has_network(config) else graph


def build_sampler(spec: ModelSpec, task: Task) -> Sampler:
    graph, device, network = task.graph, task.world.device, MODELS[spec.config.name]
    order = spec.config.order if network.extended else 1
    fixed: Features | ExactFirstHop | None = None
    if spec.plan.has_fixed:
        exact = caches_first_hop(task.config)
        fixed = exact_first_hop(graph, spec.plan, order) if exact else Features.of(graph)
    skip = None
    if any(spec.skip_widths) or spec.known_labels:
        skip = SkipTables.of(graph, spec.skip_widths, task.labelled_type or 0, spec.known_labels)
    return network.sampler(graph, spec.plan, spec.config, *place((fixed, skip), device), order)


def _assemble(spec: ModelSpec, task: Task, sampler: Sampler, table: torch.Tensor) -> NetworkModel:
    torch.manual_seed(task.config.train.seed)
    network = MODELS[spec.config.name].build(spec).to(task.world.device)
    task.head = task.build_head(spec.config.hidden).to(task.world.device)
    return NetworkModel(spec, network, task, sampler, table)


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


def new_model(config: Config, graph: PreparedGraph, world: World) -> Model:
    """For a resolved config and its `training_graph`."""
    method = MODELS[config.model.name]
    if not has_network(config):
        return method(config, graph)
    task = TASKS[config.task](graph, config, world)
    spec = replace(ModelSpec.of(config, graph, input_plan(task)), task=task.describe())
    if method.extended and config.model.own_features:
        widths = [width * (t == task.labelled_type) for t, width in enumerate(graph.widths)]
        spec = replace(spec, skip_widths=tuple(widths))
    if config.model.label_share:
        spec = replace(spec, known_labels=KnownLabels.of(graph))
    sampler = build_sampler(spec, task)
    if sampler.skip is not None and sampler.skip.labels is not None:
        spec = replace(spec, label_width=sampler.skip.labels.shape[1])
    shape = sampler.learned.rows, method.learned_width(config.model)
    with_adam_state = 3 * 4 * shape[0] * shape[1]
    table = torch.zeros(shape, device=home_for(with_adam_state, world.device))
    model = _assemble(spec, task, sampler, table)
    _scatter_paired_rows(model)
    model.network.zero_unreached(sampler, task.training_nodes().astype(np.int32))
    return model


def trained_model(
    run: RunFolder, config: Config, world: World, load_graph: GraphLoader = prepare
) -> Model:
    """On the graph that `config` now describes, which may have changed since training."""
    spec, tensors = read_model(run.model, config.model)
    graph = load_graph(config.data, spec.fingerprint, spec.encoders)
    require_fit(spec, graph)
    changed = graph.fingerprint != spec.fingerprint
    if changed:
        say("The data differs from that of training. Nodes are matched by id.")
        graph = replace(graph, generated=graph.generated or spec.generated)
        # One pass over the features needs no cache, and gives the same result.
        config = config.with_values(sampling={"first_hop": "sampled"})
    else:  # the run's own export is repeated exactly
        graph = training_graph(config, graph)
    if has_network(config):
        task = TASKS[config.task](graph, config, world, spec.task)
        if changed and task.labelled_type is not None:
            graph = with_trained_split(run, task.parts[0].describe(), graph)
            task = TASKS[config.task](graph, config, world, spec.task)
        model: Model = _assemble(spec, task, build_sampler(spec, task), torch.empty(0))
    else:
        model = MODELS[config.model.name](config, graph, spec)
    model.load(tensors, match_nodes(run, model) if changed else None)
    return model
