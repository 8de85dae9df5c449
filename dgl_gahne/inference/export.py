"""Writes a folder of embeddings, which appears whole or not at all."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from dgl_gahne.config.schema import ExportConfig
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.graph.schema import Schema
from dgl_gahne.graph.timeline import date_text
from dgl_gahne.inference.formats import FORMATS, TypeEmbeddings
from dgl_gahne.runtime.ranks import World
from dgl_gahne.storage import files
from dgl_gahne.storage.export_folder import (
    EMBEDDINGS_FORMAT,
    MANIFEST,
    check_replaceable,
    file_stems,
)
from dgl_gahne.tasks.base import Task, Writers


def exported_types(schema: Schema, config: ExportConfig) -> list[str]:
    for name in config.types or ():
        schema.type_number(name)
    return [name for name in schema.node_types if config.types is None or name in config.types]


def needed_types(graph: PreparedGraph, config: ExportConfig, task: Task | None) -> list[int]:
    """The exported types, and those that are scored."""
    names = exported_types(graph.schema, config)
    names += [graph.labels.node_type] if graph.labels else []
    return sorted({*map(graph.schema.type_number, names), *(task.node_types if task else ())})


def write_export(
    folder: Path,
    embedded: NodeVectors,
    other_files: Writers,
    config: ExportConfig,
    world: World,
    host_writes: bool,
) -> None:
    """The ranks of each writing host take the files in turn."""
    graph, vectors = embedded.graph, embedded.by_type
    stems = file_stems(graph.schema.node_types)
    names = [name for name in exported_types(graph.schema, config) if name in vectors]
    writers = {end: write for name in config.formats for end, write in FORMATS[name].items()}
    jobs: Writers = {
        stems[name] + end: partial(
            write, TypeEmbeddings(graph, graph.schema.type_number(name), vectors[name])
        )
        for end, write in writers.items()
        for name in sorted(names, key=lambda name: -len(vectors[name]))
    } | other_files
    manifest = {
        "format_version": EMBEDDINGS_FORMAT,
        "width": embedded.array.shape[1],
        "counts": {name: len(vectors[name]) for name in names},
        "files": {name: [stems[name] + end for end in writers] for name in names},
        "labelled_type": graph.labels and graph.labels.node_type,
        "data_fingerprint": graph.fingerprint,
        "generated": graph.generated,
    }
    if graph.timeline:
        manifest["as_of"] = date_text(graph.timeline.period.now)
    with ExitStack() as stack:
        staging = folder
        if host_writes and world.local_rank == 0:
            check_replaceable(folder, other_files)
            staging = stack.enter_context(files.atomic(folder))
            staging.mkdir()
        staging = world.gather(staging)[world.leader]
        for name in list(jobs)[world.local_rank :: world.local_size] if host_writes else ():
            jobs[name](staging / name)
        world.wait()
        if host_writes and world.local_rank == 0:
            hashes = {name: files.hash_file(staging / name) for name in other_files}
            files.write_json(staging / MANIFEST, manifest | {"other_files": hashes})
    world.wait()  # syncing the files may outlast the time-out of the next collective
