"""Training and embedding for the methods that learn a table of vectors, with no network."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from dgl_gahne.config.loading import load_config
from dgl_gahne.config.model import SHALLOW_MODELS
from dgl_gahne.config.schema import Config
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inference.export import Export, exported_types, write_folder
from dgl_gahne.jobs.changes import match_vectors, require_schema, write_vector_ids
from dgl_gahne.jobs.claim import locked_job
from dgl_gahne.jobs.results import withdraw_results, write_results
from dgl_gahne.jobs.summary import describe_graph
from dgl_gahne.models.shallow.loop import Loop
from dgl_gahne.models.shallow.method import method_of
from dgl_gahne.models.shallow.saved import ShallowModel
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.ranks import World, join
from dgl_gahne.storage.locks import exclusive
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.training.defaults import resolve

GraphLoader = Callable[[], PreparedGraph] | None


def resolve_shallow(config: Config, graph: PreparedGraph) -> Config:
    """The config with its data-dependent choices made."""
    if config.task != "auto":
        raise GahneError(
            f"task: {config.model.name} has an objective of its own, so it cannot train for "
            f"'{config.task}'. Leave `task` out. Labels are still used to score the vectors."
        )
    exported_types(graph.schema, config.export)
    return method_of(config).resolve(graph)


def resolve_any(config: Config, graph: PreparedGraph) -> Config:
    """For any model, with a network or without."""
    return (resolve_shallow if config.model.name in SHALLOW_MODELS else resolve)(config, graph)


def describe_shallow(config: Config) -> str:
    """For a resolved config."""
    return f"{method_of(config).describe()}, width {config.model.hidden}"


def _alone(config: Config) -> AbstractContextManager[World]:
    if (ranks := int(os.environ.get("WORLD_SIZE", 1))) > 1:
        raise GahneError(
            f"{config.model.name} runs in one process, on the CPU's threads, and this job has "
            f"{ranks} ranks. Start it without torchrun, or with --nproc-per-node 1."
        )
    return join("cpu", config.train.threads)


def _summary(graph: PreparedGraph) -> list[str]:
    lines = describe_graph(graph, graph.plan_inputs(borrow=False))
    return [line.partition(", input: ")[0] for line in lines]  # there is no input layer


def train_shallow(config: Config, name: str, load_graph: GraphLoader = None) -> RunFolder:
    with _alone(config) as world:
        graph = load_graph() if load_graph else prepare(config.data)
        config = resolve_shallow(config, graph)
        lines = [
            f"  model    {describe_shallow(config)}",
            f"  ranks    1 on cpu, {torch.get_num_threads()} thread(s)",
        ]
        say("\n".join([*_summary(graph), *lines]))
        with locked_job(config, name, graph.fingerprint, world) as job:
            run = job.run
            run.claim(config, graph.fingerprint)
            say("Training")
            loop = Loop(run.checkpoints, config.train)
            learned = method_of(config).fit(graph, loop)
            withdraw_results(job, loop.position)
            trained_on = graph.schema, graph.fingerprint, graph.generated, graph.encoders
            ShallowModel(learned, *trained_on).save(run.model)
            write_vector_ids(run, graph, learned.vectors)
            write_results(job, Export(graph, learned.vectors), loop.position)
    return run


def embed_shallow(
    run: RunFolder, out: Path, config: Config, load_graph: GraphLoader = None
) -> None:
    if config.walks != load_config(run.config).walks:
        raise GahneError("The model is trained, so its `walks` settings cannot be changed.")
    with _alone(config) as world:
        model, lock = ShallowModel.load(run.model), out.with_name(f".{out.name}.lock")
        if load_graph:
            graph = load_graph()
        else:
            graph = prepare(config.data, model.fingerprint, model.encoders)
        require_schema(model.schema, graph)
        vectors = model.learned.vectors
        for name in set(config.export.types or ()) - set(vectors):
            raise GahneError(f"export.types: '{name}' has no vectors. {suggest(name, vectors)}")
        say("\n".join(_summary(graph)))
        if graph.fingerprint != model.fingerprint:
            say("The data differs from that of training.")
            match = partial(match_vectors, run, graph)
            vectors = method_of(config).embed(model.learned, graph, match)
        export = Export(replace(graph, generated=graph.generated or model.generated), vectors)
        with exclusive(lock, out, world) as host_writes:
            write_folder(out, export, config.export, world, host_writes)
            lock.unlink()
        say(f"Embeddings are in {out}")
