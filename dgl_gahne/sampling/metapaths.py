"""Who reaches whom along a path of node types, with a bound on each neighbourhood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.prepared import Adjacency, PreparedGraph, edge_chunks
from dgl_gahne.graph.schema import Channel, Schema

MOST_NEIGHBOURS = 64  # on the paper's graphs, 128 validates no better and takes twice as long
_NODES_IN_CHUNK = 1 << 16


def check_metapaths(schema: Schema, metapaths: Sequence[Sequence[str]], ends: list[str]) -> None:
    """Each of the types `ends` needs a path from it back to it, and no other type may have one."""
    names = schema.node_types
    links = {(names[etype.dst], names[etype.src]) for etype in schema.etypes}

    def linked_to(name: str) -> list[str]:
        return sorted(other for own, other in links if own == name)

    for index, path in enumerate(metapaths):
        where = f"model.metapaths: [{', '.join(path)}]"
        for name in path:
            if name not in names:
                raise GahneError(f"{where} names no node type '{name}'. {suggest(name, names)}")
        if len(path) < 2 or path[0] not in ends or path[-1] != path[0]:
            trained = " or ".join(map(repr, ends))
            raise GahneError(f"{where} must lead from the trained type {trained} back to it.")
        for own, other in pairwise(path):
            if (own, other) not in links:
                raise GahneError(
                    f"{where} steps from '{own}' to '{other}', and no relation links them. "
                    f"'{own}' is linked to: {', '.join(linked_to(own)) or 'nothing'}."
                )
        if path in metapaths[:index]:
            raise GahneError(f"{where} is listed twice.")
    for end in sorted(set(ends) - {path[0] for path in metapaths}):
        examples = [f"[{end}, {other}, {end}]" for other in linked_to(end)]
        hint = f", such as [{', '.join(examples[:3])}]" if examples else ""
        raise GahneError(f"HAN needs model.metapaths: paths from '{end}' back to it{hint}.")


def by_priority(graph: PreparedGraph, node_type: int) -> np.ndarray:
    """A type's nodes, shuffled by a hash of their ids, so that new nodes disturb no old order."""
    ids = graph.ids(node_type, np.arange(graph.counts[node_type])).to_pylist()
    hashes = b"".join(blake2b(str(id_).encode(), digest_size=8).digest() for id_ in ids)
    return np.argsort(np.frombuffer(hashes, "<u8"), kind="stable").astype(np.int32)


def _links(graph: PreparedGraph, dst: int, src: int) -> Any:
    """[dst's nodes, src's nodes]: whether any relation links the two."""
    shape = graph.counts[dst], graph.counts[src]
    links = scipy.sparse.csr_matrix(shape, dtype=bool)
    for etype, found in zip(graph.schema.etypes, graph.adjacency, strict=True):
        if (etype.dst, etype.src) == (dst, src):
            arrays = np.ones(len(found.sources), bool), found.sources, found.indptr
            links = links + scipy.sparse.csr_matrix(arrays, shape, copy=True)
    return links


def _first_columns(matrix: Any, most: int) -> Any:
    matrix.sort_indices()
    place = np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], np.diff(matrix.indptr))
    matrix.data &= place < most
    matrix.eliminate_zeros()
    return matrix.copy()  # lets go of the dropped entries' memory


def path_ends(
    graph: PreparedGraph, types: Sequence[int], order: np.ndarray, most: int = MOST_NEIGHBOURS
) -> Any:
    """A CSR matrix [the first type's nodes, the last type's]: who is reached along `types`.

    Of more than `most`, a node keeps those that come first in `order`, the last type's
    `by_priority`. That is a uniform sample, and the same one for nodes that reach the same set.
    The first of a union are among the first of its parts, so each hop is cut too, and no dense
    product is ever formed.
    """
    # Until the end, a column is a place in `order`.
    reached = scipy.sparse.identity(len(order), bool, "csr")[np.argsort(order)]
    for dst, src in reversed(list(pairwise(types))):
        links = _links(graph, dst, src)
        work = links @ np.diff(reached.indptr).astype(np.int64)
        parts = [
            _first_columns(links[start:stop] @ reached, most)
            for start, stop in edge_chunks(work, _NODES_IN_CHUNK)
        ]
        reached = scipy.sparse.vstack(parts or [links @ reached], "csr")
    arrays = reached.data, order.take(reached.indices), reached.indptr
    return scipy.sparse.csr_matrix(arrays, reached.shape)


def metapath_graph(graph: PreparedGraph, metapaths: Sequence[Sequence[str]]) -> PreparedGraph:
    """The same nodes, with a directed channel for each meta-path, and no self-loops."""
    adjacency, order = [], cache(partial(by_priority, graph))
    for path in metapaths:
        types = list(map(graph.schema.type_number, path))
        ends = path_ends(graph, types, order(types[-1]))
        nodes = np.arange(ends.shape[0], dtype=np.int32)
        ends.data &= ends.indices != np.repeat(nodes, np.diff(ends.indptr))
        ends.eliminate_zeros()
        degree = np.diff(ends.indptr).astype(np.float32)
        adjacency.append(Adjacency(ends.indptr, ends.indices, None, degree, nodes, len(nodes)))
    channels = tuple(Channel(path[0], "-".join(path), path[0], "forward") for path in metapaths)
    return replace(
        graph,
        schema=Schema(graph.schema.node_types, channels),
        adjacency=tuple(adjacency),
        links=None,
        edge_counts=tuple(len(found.sources) for found in adjacency),
    )
