"""Sorts a relation's edges by destination, a chunk at a time, into the files of one edge type."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dgl_gahne.graph.data import Relation
from dgl_gahne.graph.prepared import Adjacency
from dgl_gahne.graph.schema import Direction
from dgl_gahne.ops.indices import stable_sort
from dgl_gahne.storage import files

_EDGES_IN_CHUNK = 1 << 22
_Chunk = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # sources, destinations, weights


def _chunks(relation: Relation, direction: Direction) -> Iterator[_Chunk]:
    for start in range(0, len(relation.src), _EDGES_IN_CHUNK):
        part = slice(start, start + _EDGES_IN_CHUNK)
        src, dst = np.asarray(relation.src[part]), np.asarray(relation.dst[part])
        weight = None if relation.weight is None else np.asarray(relation.weight[part])
        if direction != "backward":
            yield src, dst, weight
        if direction == "backward":
            yield dst, src, weight
        elif direction == "both":
            keep = src != dst  # an edge from a node to itself is its own reverse
            yield dst[keep], src[keep], None if weight is None else weight[keep]


def write_etype(
    folder: Path, relation: Relation, direction: Direction, nodes: int, index_type: type
) -> None:
    """Write the edges that lead into the `nodes` nodes at the end of `direction`."""
    folder.mkdir()
    counts = np.zeros(nodes, np.int64)
    degree = counts if relation.weight is None else np.zeros(nodes)
    member = np.zeros(nodes, bool)
    for src, dst, weight in _chunks(relation, direction):
        np.add.at(counts, dst, 1)
        if weight is not None:
            np.add.at(degree, dst, weight.astype(np.float64))
        if relation.src_type == relation.dst_type:
            member[src] = True  # in a directed channel, a node may have outgoing edges only
    member |= counts > 0
    np.save(folder / "degree.npy", degree.astype(np.float32))
    np.save(folder / "slot.npy", np.where(member, np.cumsum(member, dtype=np.int32) - 1, -1))
    indptr = np.concatenate([[0], np.cumsum(counts)])
    np.save(folder / "indptr.npy", indptr.astype(index_type))

    sources = files.create_array(folder / "sources.npy", (indptr[-1],), index_type)
    if relation.weight is not None:
        weights = files.create_array(folder / "weights.npy", (indptr[-1],), np.float32)
    free = indptr[:-1]  # each node's next place
    for src, dst, weight in _chunks(relation, direction):
        dst, order = stable_sort(dst)
        firsts = np.flatnonzero(np.diff(dst, prepend=-1))
        lengths = np.diff(firsts, append=len(dst))
        places = np.repeat(free[dst[firsts]] - firsts, lengths) + np.arange(len(dst))
        free[dst[firsts]] += lengths
        sources[places] = src[order]
        if weight is not None:
            weights[places] = weight[order]


def open_etype(folder: Path) -> Adjacency:
    indptr, sources, degree, slot = (
        files.map_array(folder / f"{name}.npy") for name in ("indptr", "sources", "degree", "slot")
    )
    weights = folder / "weights.npy"
    return Adjacency(
        indptr,
        sources,
        files.map_array(weights) if weights.exists() else None,
        degree,
        slot,
        members=int(slot.max(initial=-1)) + 1,
    )
