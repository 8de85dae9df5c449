"""The prepared graph's files. Types are named by number, so users' names stay text."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
from pydantic import TypeAdapter

from dgl_gahne.data.csc import open_etype, write_etype
from dgl_gahne.data.dated_store import open_timeline, write_dated_etype, write_timeline
from dgl_gahne.data.spaces import write_space
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import TRAIN, GraphData, HeldOutEdges, Labels, Relation
from dgl_gahne.graph.prepared import PreparedGraph, Space
from dgl_gahne.graph.schema import Schema
from dgl_gahne.storage import files

# Part of the folder's name: a release with another layout or content prepares the graph anew.
STORE_VERSION = 4
_INT32_MAX = np.iinfo(np.int32).max
_MOST_RELATIONS = 2000
_LABEL_ARRAYS = ("numbers", "nodes", "times")  # those that only some labels have
_CSR = ("data", "indices", "indptr")


def _check(data: GraphData) -> None:
    nodes = sum(found.count for found in data.nodes.values())
    if not 0 < nodes <= _INT32_MAX:
        raise GahneError(f"The graph has {nodes:,} nodes; it needs from 1 to 2.1 billion.")
    if not 0 < len(data.relations) <= _MOST_RELATIONS:
        raise GahneError(
            f"The graph has {len(data.relations):,} relations; it needs from 1 to "
            f"{_MOST_RELATIONS:,}."
        )


def write_etypes(
    folder: Path,
    schema: Schema,
    counts: Sequence[int],
    relations: list[Relation],
    dated: bool = False,
) -> None:
    """`relations` has one for each channel."""
    # DGL wants one integer type for the whole graph, wide enough for any edge type's edge count.
    index_type = np.int32 if 2 * max(len(r.src) for r in relations) <= _INT32_MAX else np.int64
    for index, etype in enumerate(schema.etypes):
        channel, into = schema.channels[etype.channel], schema.node_types[etype.dst]
        direction = channel.direction
        if etype.src != etype.dst:
            direction = "forward" if into == channel.dst_type else "backward"
        nodes = counts[etype.dst]
        edges = relations[etype.channel]
        write = write_dated_etype if dated and edges.time is not None else write_etype
        write(folder / f"etype-{index}", edges, direction, nodes, index_type)
    for relation in relations:
        files.release(relation.src)
        files.release(relation.dst)


def _write_ids(path: Path, ids: pa.Array | pa.ChunkedArray) -> None:
    if pa.types.is_string(ids.type):
        ids = ids.cast(pa.large_string())  # one array can then pass 2 GB
    table = pa.table({"id": ids}).combine_chunks()
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)


def _open_ids(path: Path) -> pa.Array:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()["id"].combine_chunks()


def _open_sparse(folder: Path, node_type: int, shapes: dict[str, list[int]]) -> dict[str, Any]:
    def matrix(number: int, shape: list[int]) -> Any:
        names = (folder / f"sparse-{node_type}-{number}-{part}.npy" for part in _CSR)
        return scipy.sparse.csr_matrix(tuple(map(files.map_array, names)), tuple(shape))

    return {name: matrix(number, shape) for number, (name, shape) in enumerate(shapes.items())}


def _write_labels(folder: Path, labels: Labels) -> dict[str, Any]:
    """Classes that occur in training go first, and only they get an output of the classifier.

    So held-out labels do not even decide the shape of a weight.
    """
    training = labels.values[labels.split == TRAIN]
    if labels.multi_label:
        trained = training.any(axis=0)
    else:
        trained = np.bincount(training, minlength=len(labels.classes)) > 0
    # With dates, as text: a later label could decide whether the classes are numbers.
    names: Sequence[Any] = labels.classes if labels.times is None else [*map(str, labels.classes)]
    order = sorted(range(len(trained)), key=lambda c: (not trained[c], names[c]))
    if labels.numbers is not None:  # ranges keep their order
        order = sorted(order)
    if labels.multi_label:
        values = labels.values[:, order].astype(bool)
    else:  # the added last entry keeps -1 as it is
        values = np.append(np.argsort(order), -1).astype(np.int32)[labels.values]
    np.save(folder / "labels.npy", values)
    np.save(folder / "split.npy", labels.split.astype(np.int8))
    arrays = [name for name in _LABEL_ARRAYS if getattr(labels, name) is not None]
    for name in arrays:
        np.save(folder / f"label-{name}.npy", getattr(labels, name))
    return {
        "arrays": arrays,
        "node_type": labels.node_type,
        "classes": [labels.classes[c] for c in order],
        "trained": int(trained.sum()),
    }


def write_held_out(folder: Path, held_out: Mapping[str, HeldOutEdges]) -> None:
    for split, edges in held_out.items():
        for index, array in enumerate(vars(edges).values()):
            if array is not None:
                np.save(folder / f"{split}-{index}.npy", array.astype(np.int32, copy=False))


def open_held_out(folder: Path, has_wrong_answers: Mapping[str, bool]) -> dict[str, HeldOutEdges]:
    return {
        split: HeldOutEdges(
            *(files.map_array(folder / f"{split}-{index}.npy") for index in range(3 + 2 * wrong))
        )
        for split, wrong in has_wrong_answers.items()
    }


def write_store(folder: Path, data: GraphData, directed: Collection[str]) -> None:
    _check(data)
    folder.mkdir()
    by_key = {(r.src_type, r.name, r.dst_type): r for r in data.relations}
    schema = Schema.of(data.nodes, by_key, directed)
    relations = [by_key[c.src_type, c.relation, c.dst_type] for c in schema.channels]
    nodes = list(data.nodes.values())
    counts = [int(found.count) for found in nodes]
    write_etypes(folder, schema, counts, relations, data.period is not None)
    channels = np.unique(schema.relation_of)  # of each relation, the first
    held_out = {n: replace(e, relation=channels[e.relation]) for n, e in data.held_out.items()}
    write_held_out(folder, held_out)

    widths = [0 if found.features is None else found.features.shape[1] for found in nodes]
    adjacency = [open_etype(folder / f"etype-{index}") for index in range(len(schema.etypes))]
    spaces = {}
    for index, found in enumerate(nodes):
        if found.features is not None and widths[index]:
            path = folder / f"space-{index}.npy"
            starts = write_space(path, index, found.features, schema, counts, widths, adjacency)
            spaces[index] = starts
        for number, matrix in enumerate(found.sparse.values()):
            for part in _CSR:
                np.save(folder / f"sparse-{index}-{number}-{part}.npy", getattr(matrix, part))
        if found.ids is not None:
            _write_ids(folder / f"ids-{index}.arrow", found.ids)
    description = {
        "schema": asdict(schema),
        "counts": counts,
        "edge_counts": [len(relation.src) for relation in relations],
        "widths": widths,
        "spaces": spaces,
        "named": [index for index, found in enumerate(nodes) if found.ids is not None],
        "labels": data.labels and _write_labels(folder, data.labels),
        "generated": data.generated,
        "encoders": data.encoders,
        "feature_spans": {name: found.feature_spans for name, found in data.nodes.items()},
        "sparse": [{name: m.shape for name, m in found.sparse.items()} for found in nodes],
        "notes": data.notes,
        "timeline": write_timeline(folder, data),
        "held_out": {name: edges.wrong_src is not None for name, edges in held_out.items()},
    }
    files.write_json(folder / "graph.json", description)


def open_store(folder: Path, fingerprint: str) -> PreparedGraph:
    described = files.read_json(folder / "graph.json")
    schema = TypeAdapter(Schema).validate_python(described["schema"])
    labels, target = None, described["labels"]
    if target:
        values, split = (files.map_array(folder / name) for name in ("labels.npy", "split.npy"))
        more = {n: files.map_array(folder / f"label-{n}.npy") for n in target.get("arrays", ())}
        labels = Labels(target["node_type"], target["classes"], values, split, **more)
    return PreparedGraph(
        folder=folder,
        fingerprint=fingerprint,
        schema=schema,
        counts=tuple(described["counts"]),
        edge_counts=tuple(described["edge_counts"]),
        adjacency=tuple(
            open_etype(folder / f"etype-{index}") for index in range(len(schema.etypes))
        ),
        widths=tuple(described["widths"]),
        spaces={
            int(space): Space(
                files.map_array(folder / f"space-{space}.npy"),
                {int(node_type): row for node_type, row in starts.items()},
            )
            for space, starts in described["spaces"].items()
        },
        named_ids={index: _open_ids(folder / f"ids-{index}.arrow") for index in described["named"]},
        labels=labels,
        trained_classes=target["trained"] if target else 0,
        generated=described["generated"],
        encoders=described["encoders"],
        feature_spans=described["feature_spans"],
        sparse=tuple(_open_sparse(folder, *each) for each in enumerate(described["sparse"])),
        notes=described["notes"],
        held_out=open_held_out(folder, described["held_out"]),
        timeline=open_timeline(
            folder, described.get("timeline"), len(schema.etypes), len(schema.node_types)
        ),
    )
