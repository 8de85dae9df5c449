"""Embeds whole node types, and writes a folder of them that appears whole or not at all."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from dgl_gahne.config.schema import ExportConfig
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.schema import Schema
from dgl_gahne.inference.formats import FORMATS, TypeEmbeddings
from dgl_gahne.inference.layerwise import Inference
from dgl_gahne.models.trained import Model
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.runtime.ranks import World
from dgl_gahne.sampling.sampler import Sampler
from dgl_gahne.storage import files
from dgl_gahne.storage.export_folder import (
    EMBEDDINGS_FORMAT,
    MANIFEST,
    check_replaceable,
    file_stems,
)


@dataclass
class Export:
    graph: PreparedGraph
    vectors: dict[str, np.ndarray]  # [nodes, width] float32, for each of `needed_types`
    other_files: dict[str, Callable[[Path], None]] = field(default_factory=dict)  # with writers

    def of_type(self, name: str) -> TypeEmbeddings:
        return TypeEmbeddings(self.graph, self.graph.schema.type_number(name), self.vectors[name])


def exported_types(schema: Schema, config: ExportConfig) -> list[str]:
    for name in config.types or ():
        schema.type_number(name)
    return [name for name in schema.node_types if config.types is None or name in config.types]


def needed_types(graph: PreparedGraph, config: ExportConfig) -> list[int]:
    """The exported types, and those that are scored."""
    names = exported_types(graph.schema, config)
    names += [graph.labels.node_type] if graph.labels else []
    return sorted({*map(graph.schema.type_number, names), *graph.linked_types})


def embed_types(
    model: Model, sampler: Sampler, world: World, types: list[int], batch_size: int
) -> dict[str, np.ndarray]:
    graph = sampler.graph
    nodes = np.concatenate([graph.of_type(node_type) for node_type in types])
    vectors = Inference(model, sampler, world, nodes, batch_size).run(once=True)
    starts = starts_of([graph.counts[node_type] for node_type in types])
    return {
        graph.schema.node_types[node_type]: vectors[start:stop]
        for node_type, start, stop in zip(types, starts, starts[1:], strict=False)
    }


def write_folder(
    folder: Path, export: Export, config: ExportConfig, world: World, host_writes: bool
) -> None:
    """The ranks of each writing host take the files in turn."""
    graph, vectors = export.graph, export.vectors
    stems = file_stems(graph.schema.node_types)
    names = [name for name in exported_types(graph.schema, config) if name in vectors]
    writers = {end: write for name in config.formats for end, write in FORMATS[name].items()}
    jobs: dict[str, Callable[[Path], None]] = {
        stems[name] + end: partial(write, export.of_type(name))
        for end, write in writers.items()
        for name in sorted(names, key=lambda name: -len(vectors[name]))
    } | export.other_files
    manifest = {
        "format_version": EMBEDDINGS_FORMAT,
        "width": next(iter(vectors.values())).shape[1],
        "counts": {name: len(vectors[name]) for name in names},
        "files": {name: [stems[name] + end for end in writers] for name in names},
        "labelled_type": graph.labels and graph.labels.node_type,
        "data_fingerprint": graph.fingerprint,
        "generated": graph.generated,
    }
    staging = files.partial_name(folder)
    with ExitStack() as stack:
        if host_writes and world.local_rank == 0:
            check_replaceable(folder)
            stack.enter_context(files.atomic(folder)).mkdir()
            files.write_json(staging / MANIFEST, manifest)
        world.wait()
        for name in list(jobs)[world.local_rank :: world.local_size] if host_writes else ():
            jobs[name](staging / name)
        world.wait()
