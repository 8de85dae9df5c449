"""Uses a finished run on its own graph or on a changed one: to export, or as a module."""

from collections.abc import Sequence
from pathlib import Path

from dgl_gahne.config.loading import load_config
from dgl_gahne.config.schema import Config
from dgl_gahne.data.prepare import prepare, prepare_or_reopen
from dgl_gahne.errors import GahneError
from dgl_gahne.inference.export import needed_types, write_export
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.inference.module import TrainedModule, TrainedNetwork, TrainedVectors
from dgl_gahne.jobs.assembly import GraphLoader, join_for, trained_model
from dgl_gahne.jobs.output import require_agreement
from dgl_gahne.jobs.summary import describe_graph
from dgl_gahne.models.bilinear import Bilinear
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.ranks import World, choose_device
from dgl_gahne.storage.export_folder import LINKS, PREDICTIONS, check_replaceable
from dgl_gahne.storage.locks import exclusive
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.training.defaults import has_task


def trained_config(run: RunFolder, overrides: Sequence[str]) -> Config:
    config, saved = load_config(run.config, overrides), load_config(run.config)
    for key in ("model", "task", "link", "walks", "graph2vec"):
        if getattr(config, key) != getattr(saved, key):
            raise GahneError(f"The model is trained, so its `{key}` settings cannot be changed.")
    return config


def embed(
    run: RunFolder, out: Path, overrides: Sequence[str] = (), load_graph: GraphLoader = prepare
) -> None:
    config, out = trained_config(run, overrides), out.expanduser().resolve()
    if (owner := RunFolder(out.parent)).record.exists() and out == owner.embeddings:
        raise GahneError(f"{out} belongs to a run. Name another folder for --out.")
    check_replaceable(out, [PREDICTIONS, LINKS])  # before the work; the writing checks exactly
    with join_for(config) as world:
        model = trained_model(run, config, world, load_graph)
        graph, task, lock = model.graph, model.task, out.with_name(f".{out.name}.lock")
        require_agreement(world, {"data": graph.fingerprint, "export": config.export.model_dump()})
        say("\n".join(describe_graph(graph, task and model.spec.plan)))
        vectors = model.embed(needed_types(graph, config.export, task), config.export.batch_size)
        outputs = task.outputs(vectors) if task else {}
        with exclusive(lock, out, world) as host_writes:
            write_export(out, vectors, outputs, config.export, world, host_writes)
            if host_writes and world.local_rank == 0:
                lock.unlink()
        say(f"Embeddings{' and predictions' * (PREDICTIONS in outputs)} are in {out}")


def load_network(run: RunFolder, config: Config, load_graph: GraphLoader | None) -> TrainedModule:
    """For one process. Data that was given as Python objects is by default read from the cache."""
    if not has_task(config):
        raise GahneError(
            f"{config.model.name} has no network. Its vectors are in `run.embeddings`."
        )
    world = World(device=choose_device(config.train.device, 0, 1))
    model = trained_model(run, config, world, load_graph or prepare_or_reopen)
    if isinstance(model, Bilinear):
        return TrainedVectors(model)
    assert isinstance(model, NetworkModel)
    return TrainedNetwork(model)
