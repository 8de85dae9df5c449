"""The steps that a walk may take, between global node numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.schema import Schema


@dataclass(frozen=True)
class Edges:
    """In CSR form, sorted by both ends. A repeated edge stays repeated."""

    indptr: np.ndarray  # [nodes + 1]
    dst: np.ndarray  # [edges]
    weights: np.ndarray | None  # [edges]; None where all are equal
    kinds: np.ndarray  # [edges]: positions in the edge types that were merged

    @property
    def nodes(self) -> int:
        return len(self.indptr) - 1

    def src(self) -> np.ndarray:
        return np.repeat(np.arange(self.nodes, dtype=self.dst.dtype), np.diff(self.indptr))


def walkable_etypes(schema: Schema) -> list[int]:
    """A walk goes against an edge type, to the neighbours that it lists for a node.

    So of a directed relation's two channels, the backward one has a node's successors.
    """
    directions = [schema.channels[etype.channel].direction for etype in schema.etypes]
    return [etype for etype, direction in enumerate(directions) if direction != "forward"]


def merge_etypes(graph: PreparedGraph, etypes: Sequence[int]) -> Edges:
    found = [(graph.schema.etypes[etype], graph.adjacency[etype]) for etype in etypes]
    sizes = [len(edges.sources) for _, edges in found]
    keys = np.concatenate(
        [
            np.repeat(graph.of_type(etype.dst).astype(np.int64) << 32, np.diff(edges.indptr))
            + (edges.sources + graph.offsets[etype.src])
            for etype, edges in found
        ]
    )
    order = np.argsort(keys, kind="stable")
    keys, weights = keys[order], None
    if any(edges.weights is not None for _, edges in found):
        given = (1 if edges.weights is None else edges.weights for _, edges in found)
        weights = np.concatenate(list(map(np.broadcast_to, given, sizes)), dtype=np.float32)[order]
        weights = weights if (weights != weights[:1]).any() else None
    return Edges(
        np.searchsorted(keys, np.arange(graph.num_nodes + 1) << 32),
        (keys & 0xFFFFFFFF).astype(np.int32 if len(keys) < 2**31 else np.int64),
        weights,
        np.repeat(np.arange(len(etypes), dtype=np.min_scalar_type(len(etypes))), sizes)[order],
    )
