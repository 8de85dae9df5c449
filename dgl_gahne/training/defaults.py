"""Settles each `auto` setting from the graph's size, never from a label's value."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from dgl_gahne.config.registry import MODELS, ON_NUMBERS, TASKS
from dgl_gahne.config.schema import Config
from dgl_gahne.config.upgrades import flatten, nest
from dgl_gahne.data.quantities import refuse_quantity
from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inference.export import exported_types
from dgl_gahne.inputs import exact_labels
from dgl_gahne.models.network import Network
from dgl_gahne.runtime.devices import has_fast_bfloat16
from dgl_gahne.runtime.ranks import World
from dgl_gahne.tasks.base import Task
from dgl_gahne.training.time_defaults import dated_plan, refuse_the_future

_PAPER_WEIGHT_DECAY = 5e-4
_PAPER_TRAINING_NODES = 2_000
_AVERAGE_STEPS = 20
_SMALLEST_BATCH, _LARGEST_BATCH = 512, 4096  # of one rank on a CPU
_STEPS_ALONE, _FEWEST_STEPS = 64, 16  # in an epoch, where the batch is above the smallest
_MANY_EXAMPLES = 50_000  # over which the noise of a single drawn neighbour averages out
_HALF_LIFE_STEPS, _HALF_LIFE_EPOCHS = 60, 1.5
_WARM_RATE = 0.3
_FEW_LINKS = 100_000  # the bilinear model gains from bfloat16 sooner than a network
_RICH_FEATURES = 100  # fewer columns tell too little about the types that would borrow them


def has_network(config: Config) -> bool:
    return issubclass(MODELS[config.model.name], Network)


def has_task(config: Config) -> bool:
    return bool(MODELS[config.model.name].has_task)


def caches_first_hop(config: Config) -> bool:
    can = MODELS[config.model.name].sampler.caches_first_hop
    return can and config.sampling.first_hop == "exact"


def task_of(config: Config, graph: PreparedGraph, world: World | None = None) -> Task:
    """To ask about the task, outside a job."""
    return TASKS[config.task](graph, config, world or World())


def input_plan(task: Task) -> InputPlan:
    """A few features cannot tell the ends of links apart, so those types also learn rows."""
    if task.graph.timeline:
        return dated_plan(task)
    plan = task.graph.plan_inputs(borrow=task.config.model.inputs != "learned")
    if task.config.model.inputs == "structure" and not plan.has_structure:  # not yet computed
        plan = plan.with_structure(task.config.model.structure_width)
    types = [t for t in task.paired_types if 0 < task.graph.widths[t] < _RICH_FEATURES]
    if not has_network(task.config):  # every node has a row
        types = [t for t, width in enumerate(task.graph.widths) if width]
    return replace(plan, also_learned=tuple(types))


def _as_in_the_paper(task: Task, config: Config, extended: bool) -> dict[str, Any]:
    """For the baselines, and for GAHNE without structure inputs."""
    graph, inputs, small = task.graph, config.model.inputs, task.graph.is_small
    if inputs == "auto":
        rich = all(graph.widths[t] >= _RICH_FEATURES for t in task.node_types)
        inputs = "mean" if (rich if small else any(graph.widths)) else "learned"
    batch_size = config.sampling.batch_size
    if batch_size == "auto":
        batch_size = (
            "all" if small and config.sampling.fanout in ("auto", "all") else task.batch_size
        )
    # An epoch of many steps moves too far for an average to keep up.
    averages = batch_size == "all" and extended
    return {
        "model.inputs": inputs,
        "sampling.batch_size": batch_size,
        "sampling.fanout": "all" if small and batch_size == "all" else 10,
        # A prior of fixed strength, against a loss that is a mean over the examples.
        "train.weight_decay": _rounded(
            _PAPER_WEIGHT_DECAY / max(1, task.examples / _PAPER_TRAINING_NODES)
        ),
        "train.average_epochs": _AVERAGE_STEPS // task.steps_over_all if averages else 1,
    }


def _batch_size(examples: int, world: World) -> tuple[int, float]:
    """And by how much it has grown for the hardware. Small data gains nothing from more ranks."""
    power = 1 << max(examples // _STEPS_ALONE, 1).bit_length() - 1
    alone = int(np.clip(power, _SMALLEST_BATCH, _LARGEST_BATCH))
    wanted = world.size * (2 if world.device.type == "cuda" else 1)
    growth = max(1, min(wanted, examples // _FEWEST_STEPS // alone))
    return alone * growth, growth


def _with_structure(task: Task, config: Config) -> dict[str, Any]:
    """Chosen on the validation nodes of twelve real splits together. docs/model.md lists them."""
    graph, examples, size = task.graph, task.examples, config.sampling.batch_size
    growth = 1.0
    if size == "auto":
        size, growth = _batch_size(examples, task.world)
    steps = 1 if size == "all" else -(-examples // size)
    half_life: float | None = max(_HALF_LIFE_STEPS / steps, _HALF_LIFE_EPOCHS)
    if "lr_half_life" in config.train.model_fields_set:
        half_life = config.train.lr_half_life
    classes = graph.trained_classes
    fanout = (1 if examples > _MANY_EXAMPLES else 3) if caches_first_hop(config) else 10
    return {
        "model.inputs": "structure",
        "model.hidden": 64 if classes <= 32 else 128 if classes <= 128 else 256,
        "model.layer_width": None if "hidden" in config.model.model_fields_set else 64,
        "model.structure_width": int(np.clip(graph.num_nodes // 16, 4, 128)),
        "model.own_layer": True,
        "model.dropout": 0.3,
        "sampling.batch_size": size,
        "sampling.fanout": "all" if size == "all" and graph.is_small else fanout,
        "train.lr": _rounded(config.train.lr * growth**0.5),
        "train.lr_half_life": half_life and _rounded(half_life),
        "train.patience": math.ceil(half_life) if half_life else config.train.patience,
        "train.weight_decay": _rounded(2 / examples),
        "train.average_epochs": 1,
    }


def _with_time(task: Task, config: Config) -> dict[str, Any]:
    """The schedule is that of undated labels. Nothing is computed ahead from all edges."""
    rich = all(task.graph.widths[t] >= _RICH_FEATURES for t in task.node_types)
    values = _with_structure(task, config)
    del values["model.structure_width"], values["model.own_layer"]
    return values | {"model.inputs": "mean" if rich else "learned", "sampling.fanout": 10}


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def fill_in(config: Config, values: dict[str, Any]) -> Config:
    """Those of `values` that the config leaves to `auto`."""
    given = flatten(config.model_dump(exclude_unset=True))
    return config.with_values(
        **nest({k: v for k, v in values.items() if given.get(k, "auto") == "auto"})
    )


def _with_task(config: Config, graph: PreparedGraph) -> Config:
    """With the task and the model's name settled."""
    name, only = config.model.name, MODELS[config.model.name].only_task
    if config.task == "auto" and only:
        config = config.with_values(task=only)
    if config.task == "auto":
        if graph.labels and config.data.source in ("tables", "memory"):
            refuse_quantity(graph.labels.classes)
        numeric = graph.labels is not None and graph.labels.numbers is not None
        on_labels = ON_NUMBERS[0] if numeric else "classification"
        config = config.with_values(task=on_labels if graph.labels else "link")
    if only not in (None, config.task):
        raise GahneError(
            f"task: {name} trains only on {TASKS[only].title}. For '{config.task}', use a network."
        )
    if graph.labels and config.data.numeric_labels and task_of(config, graph).labelled_type is None:
        raise GahneError(f"data.numeric_labels: task '{config.task}' cannot score numbers.")
    if (default := TASKS[config.task].default_model(config)) != name:
        config = config.with_values(model={"name": default})
    keep_by, names = config.train.keep_by, task_of(config, graph).score_names
    if keep_by not in (None, "auto", *names):
        raise GahneError(
            f"train.keep_by: this task has no score '{keep_by}'. "
            + suggest(str(keep_by), ["auto", *names])
        )
    return config


def _for_network(config: Config, graph: PreparedGraph, world: World | None) -> Config:
    network, labelled = MODELS[config.model.name], task_of(config, graph).labelled_type
    if labelled is None or not network.extended or graph.timeline:
        config = config.with_values(model={"label_share": 0.0})
    task = task_of(config, graph, world)
    config = task.resolve()
    model = config.model
    network.check_types(graph.schema, model, task.node_types)
    if graph.timeline:
        config = fill_in(config, _with_time(task, config))
        config = config.with_values(sampling={"first_hop": "sampled"})
    elif model.label_inputs == "leave_one_out":
        config = config.with_values(model={"label_share": exact_labels.label_share(model, graph)})
    elif model.inputs == "structure" or (model.inputs == "auto" and network.extended):
        config = fill_in(config, _with_structure(task, config))
    values = _as_in_the_paper(task, config, network.extended)
    return fill_in(config, values | {"model.label_share": "learned"})


def resolve(config: Config, graph: PreparedGraph, world: World | None = None) -> Config:
    """The config with its choices made, for one CPU process or for `world`. The device, the threads
    and the precision stay `auto`.
    """
    exported_types(graph.schema, config.export)
    if has_task(config):
        config = _with_task(config, graph)
    refuse_the_future(config, graph, task_of(config, graph) if has_task(config) else None)
    if has_network(config):
        if config.train.start_from:  # at the full rate, Adam's first steps would undo the start
            config = fill_in(config, {"train.lr": _rounded(config.train.lr * _WARM_RATE)})
        config = _for_network(config, graph, world)
    elif has_task(config):
        values = MODELS[config.model.name].defaults(config, graph)
        config = fill_in(task_of(config, graph).resolve(), values)
    elif config.task != "auto":
        raise GahneError(
            f"task: {config.model.name} has an objective of its own, so it cannot train for "
            f"'{config.task}'. Leave `task` out. Labels are still used to score the vectors."
        )
    return MODELS[config.model.name].resolve(config, graph)


def uses_bfloat16(config: Config, graph: PreparedGraph, device: torch.device) -> bool:
    if config.train.precision == "auto":
        few_links = graph.num_edges <= _FEW_LINKS
        return not (graph.is_small if has_network(config) else few_links) and has_fast_bfloat16(
            device
        )
    return config.train.precision == "bfloat16"
