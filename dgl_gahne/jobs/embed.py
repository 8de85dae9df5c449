"""Exports embeddings from a finished run, for its own graph or for a changed one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from dgl_gahne.config.loading import load_config
from dgl_gahne.config.model import SHALLOW_MODELS
from dgl_gahne.data.link_split import hold_out_links
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inference.export import (
    Export,
    embed_types,
    exported_types,
    needed_types,
    write_folder,
)
from dgl_gahne.inference.links import write_links
from dgl_gahne.inference.predictions import write_predictions
from dgl_gahne.jobs.assembly import build_sampler
from dgl_gahne.jobs.changes import compare_nodes, require_fit, with_trained_split
from dgl_gahne.jobs.claim import require_agreement
from dgl_gahne.jobs.summary import describe_graph
from dgl_gahne.models.learned_ids import match_rows
from dgl_gahne.models.trained import Model
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.devices import place
from dgl_gahne.runtime.ranks import join
from dgl_gahne.storage.export_folder import LINKS, PREDICTIONS, check_replaceable
from dgl_gahne.storage.locks import exclusive
from dgl_gahne.storage.run_folder import RunFolder


def embed(
    run: RunFolder,
    out: Path,
    overrides: Sequence[str] = (),
    load_graph: Callable[[], PreparedGraph] | None = None,
) -> None:
    config, out = load_config(run.config, overrides), out.expanduser().resolve()
    saved = load_config(run.config)
    for key in ("model", "task", "link", "graph2vec"):
        if getattr(config, key) != getattr(saved, key):
            raise GahneError(f"The model is trained, so its `{key}` settings cannot be changed.")
    if (owner := RunFolder(out.parent)).record.exists() and out == owner.embeddings:
        raise GahneError(f"{out} belongs to a run. Name another folder for --out.")
    check_replaceable(out)
    settings, lock = config.train, out.with_name(f".{out.name}.lock")
    if config.model.name in SHALLOW_MODELS:
        from dgl_gahne.jobs.shallow import embed_shallow

        return embed_shallow(run, out, config, load_graph)
    with join(settings.device, settings.threads, settings.timeout_seconds) as world:
        model = Model.load(run.model, world.device)
        trained = model.spec
        if load_graph:
            graph = load_graph()
        else:
            graph = prepare(config.data, trained.fingerprint, trained.encoders)
        require_agreement(world, {"data": graph.fingerprint, "export": config.export.model_dump()})
        require_fit(trained, graph)
        exported_types(graph.schema, config.export)
        changed = graph.fingerprint != trained.fingerprint
        if changed:
            say("The data differs from that of training. Nodes are matched by id.")
            compare_nodes(run, trained, graph)
            if trained.target is not None:
                graph = with_trained_split(run, trained.target, graph)
            # One pass over the features needs no cache, and gives the same result.
            config = config.with_values(sampling={"first_hop": "sampled"})
        elif config.trains_links:  # the run's own export is repeated exactly
            graph = hold_out_links(graph, config.link)
        say("\n".join(describe_graph(graph, trained.plan)))
        labelled, known = trained.target.node_type if trained.target else None, trained.known_labels
        sampler = build_sampler(graph, trained.plan, config, world.device, labelled, known)
        if changed and trained.plan.has_learned:
            model.table = match_rows(run.learned_ids, model.table, graph, sampler.learned)
        model.table = place(model.table, world.device)
        with exclusive(lock, out, world) as host_writes:
            types = needed_types(graph, config.export)
            vectors = embed_types(model, sampler, world, types, config.export.batch_size)
            export = Export(replace(graph, generated=graph.generated or trained.generated), vectors)
            if classifier := model.classifier:
                source = export.of_type(classifier.target.node_type)
                export.other_files[PREDICTIONS] = partial(write_predictions, source, classifier)
            if (links := model.network.links) is not None:
                export.other_files[LINKS] = partial(write_links, graph, links.weight, config.link)
            write_folder(out, export, config.export, world, host_writes)
            if host_writes and world.local_rank == 0:
                lock.unlink()
        say(f"Embeddings{' and predictions' * bool(trained.target)} are in {out}")
