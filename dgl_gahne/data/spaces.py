"""Writes each feature space: a type's features, then the neighbour means of its borrowers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dgl_gahne.graph.input_plan import InputPlan, feature_routes
from dgl_gahne.graph.prepared import Adjacency, edge_chunks
from dgl_gahne.graph.schema import Schema
from dgl_gahne.ops.sparse import Entries, Sparse, as_tensor, in_float32
from dgl_gahne.storage import cache, files

_VALUES_IN_CHUNK = 1 << 22


def _mean_operator(lending: list[tuple[Adjacency, int]], start: int, stop: int) -> Sparse:
    """Averages, for a range of nodes, over edges whose sources start at the given table rows."""
    total = sum(adjacency.degree[start:stop] for adjacency, _ in lending)
    entries: list[Entries] = []
    for adjacency, first_row in lending:
        indptr = adjacency.indptr[start : stop + 1]
        edges = slice(indptr[0], indptr[-1])
        rows = np.repeat(np.arange(stop - start, dtype=np.int32), np.diff(indptr))
        weights = 1 if adjacency.weights is None else adjacency.weights[edges]
        entries.append((rows, adjacency.sources[edges] + first_row, weights / np.take(total, rows)))
    return Sparse.from_entries(entries, stop - start)


def write_space(
    path: Path,
    space: int,
    features: np.ndarray,
    schema: Schema,
    counts: Sequence[int],
    widths: Sequence[int],
    adjacency: Sequence[Adjacency],
) -> dict[int, int]:
    """Write the table of the type numbered `space`, and return each type's first row in it."""
    plan = InputPlan.of(schema, widths, borrow=True)
    borrowers = {
        t: etypes for t, etypes in feature_routes(schema, widths).items() if space in plan.spaces[t]
    }
    starts, rows = {}, 0
    for node_type in (space, *borrowers):
        starts[node_type] = rows
        rows += counts[node_type]
    dtype = np.float16 if features.dtype == np.float16 else np.float32
    cache.require_space(path.parent, rows * widths[space] * np.dtype(dtype).itemsize, "features")
    table = files.create_array(path, (rows, widths[space]), dtype)
    step = max(1, _VALUES_IN_CHUNK // widths[space])
    for start in range(0, counts[space], step):
        stop = min(start + step, counts[space])
        table[start:stop] = features[start:stop]
    files.release(features)

    for node_type, etypes in borrowers.items():
        lending = [
            (adjacency[etype], starts[schema.etypes[etype].src])
            for etype in etypes
            if schema.etypes[etype].src in starts
        ]
        own = table[starts[node_type] :]
        edges = sum(np.diff(found.indptr) for found, _ in lending)
        for start, stop in edge_chunks(np.asarray(edges), step):
            mean = _mean_operator(lending, start, stop)
            own[start:stop] = mean @ in_float32(as_tensor(table), [mean])
    return starts
