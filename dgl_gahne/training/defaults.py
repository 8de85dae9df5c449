"""Settles each `auto` setting from the graph's size, never from a label's value."""

from dataclasses import replace

import torch

from dgl_gahne.config.registry import MODELS, TASKS
from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inference.export import exported_types
from dgl_gahne.models.network import Network
from dgl_gahne.runtime.devices import has_fast_bfloat16
from dgl_gahne.runtime.ranks import World
from dgl_gahne.tasks.base import Task

_PAPER_WEIGHT_DECAY = 5e-4
_PAPER_TRAINING_NODES = 2_000
_AVERAGE_STEPS = 20
_RICH_FEATURES = 100  # fewer columns tell too little about the types that would borrow them


def has_network(config: Config) -> bool:
    return issubclass(MODELS[config.model.name], Network)


def caches_first_hop(config: Config) -> bool:
    can = MODELS[config.model.name].sampler.caches_first_hop
    return can and config.sampling.first_hop == "exact"


def task_of(config: Config, graph: PreparedGraph) -> Task:
    """To ask about the task, outside a job."""
    return TASKS[config.task](graph, config, World())


def input_plan(task: Task) -> InputPlan:
    """A few features cannot tell the ends of links apart, so those types also learn rows."""
    plan = task.graph.plan_inputs(borrow=task.config.model.inputs == "mean")
    types = [t for t in task.paired_types if 0 < task.graph.widths[t] < _RICH_FEATURES]
    return replace(plan, also_learned=tuple(types))


def _for_network(config: Config, graph: PreparedGraph) -> Config:
    if config.task == "auto":
        config = config.with_values(task="classification" if graph.labels else "link")
    network, labelled = MODELS[config.model.name], task_of(config, graph).labelled_type
    if labelled is None or not network.extended:
        config = config.with_values(model={"label_share": 0.0})
    task = task_of(config, graph)
    config, small = task.resolve(), graph.is_small
    network.check_types(graph.schema, config.model, task.node_types)
    inputs = config.model.inputs
    if inputs == "auto":
        rich = all(graph.widths[t] >= _RICH_FEATURES for t in task.node_types)
        inputs = "mean" if (rich if small else any(graph.widths)) else "learned"
    batch_size, fanout = config.sampling.batch_size, config.sampling.fanout
    if batch_size == "auto":
        batch_size = "all" if small and fanout in ("auto", "all") else task.batch_size
    if fanout == "auto":
        fanout = "all" if small and batch_size == "all" else 10
    decay = config.train.weight_decay
    if decay == "auto":
        # A prior of fixed strength, against a loss that is a mean over the examples.
        decay = float(f"{_PAPER_WEIGHT_DECAY / max(1, task.examples / _PAPER_TRAINING_NODES):.2g}")
    average = config.train.average_epochs
    if average == "auto":  # an epoch of many steps moves too far for an average to keep up
        averages = batch_size == "all" and network.extended
        average = _AVERAGE_STEPS // task.steps_over_all if averages else 1
    return config.with_values(
        model={"inputs": inputs},
        sampling={"batch_size": batch_size, "fanout": fanout},
        train={"weight_decay": decay, "average_epochs": average},
    )


def resolve(config: Config, graph: PreparedGraph) -> Config:
    """The config with its data-dependent choices made. Those of the hardware stay `auto`."""
    exported_types(graph.schema, config.export)
    if has_network(config):
        config = _for_network(config, graph)
    elif config.task != "auto":
        raise GahneError(
            f"task: {config.model.name} has an objective of its own, so it cannot train for "
            f"'{config.task}'. Leave `task` out. Labels are still used to score the vectors."
        )
    return MODELS[config.model.name].resolve(config, graph)


def uses_bfloat16(config: Config, graph: PreparedGraph, device: torch.device) -> bool:
    if config.train.precision == "auto":
        return not graph.is_small and has_fast_bfloat16(device)
    return config.train.precision == "bfloat16"
