"""Structure inputs: a few numbers for each node, which are close for nodes of one community.

They approximate the leading eigenvectors of M = D^-½ A D^-½ over all relations, by subspace
iteration with a Chebyshev filter (Zhou and Saad 2007). Between two filters the rows are brought to
one length, as in Cleora (Rychalska et al. 2021), so that no direction is spent on a few nodes.
"""

import zlib
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.prepared import PreparedGraph, Space
from dgl_gahne.inputs.merged import Merged, degrees, fill_unknown
from dgl_gahne.ops.sparse import as_tensor
from dgl_gahne.runtime import memory
from dgl_gahne.storage import cache

_FILTERS, _DEGREE = 4, 5
_FIRST_CUT = 0.2
_REGULARISATION = 0.1  # of the mean degree, added to all; or small dangling pieces would lead
_RITZ_COLUMNS = 64
_SAMPLED_ROWS = 100_000  # for products of columns
ROW_LENGTH = 4.0  # like that of a projected feature
_ROWS_IN_CHUNK = 1 << 12
_SAMPLED_EDGES, _FEWEST_EDGES = 20_000, 100


def _sample(rows: Tensor) -> Tensor:
    return rows[:: 1 + len(rows) // _SAMPLED_ROWS]


def _filter(
    merged: Merged, rows: Tensor, spare: Tensor, degree: Tensor, cut: float | None
) -> tuple[Tensor, Tensor]:
    """Damp the eigenvalues below `cut`. Returns the result and the table that is then spare.

    None cuts at the lowest Ritz value of the first columns. The recurrence runs on D^-½ times the
    rows, for which M becomes D⁻¹ A. The result keeps that factor.
    """
    before, now = rows, spare
    for part, sums in merged.in_chunks(before):
        torch.mul(sums, degree[part].reciprocal().to(sums), out=now[part])
    if cut is None:
        left, right = (_sample(each[:, :_RITZ_COLUMNS]).float() for each in (before, now))
        ritz = left.T @ (right * _sample(degree)) / len(right)
        cut = float(torch.linalg.eigvalsh(ritz + ritz.T)[0].div(2).clamp(-0.5, 0.95))
    centre, radius = (cut - 1) / 2, (cut + 1) / 2
    now.sub_(before, alpha=centre).mul_(1 / radius)
    factors = (2 / radius / degree).to(rows)
    for _ in range(_DEGREE - 1):  # next = 2 (D⁻¹ A now - centre now) / radius - before
        for part, sums in merged.in_chunks(now):
            sums.mul_(factors[part]).sub_(now[part], alpha=2 * centre / radius)
            torch.sub(sums, before[part], out=before[part])
        before, now = now, before
    return now, before


def _unit(rows: Tensor) -> Tensor:
    rows = rows.to(torch.float32, copy=True)
    return rows.mul_(1 / rows.norm(dim=1, keepdim=True).clamp_min(1e-20))


def _whiten(rows: Tensor, scale: Tensor) -> None:
    """Rows of one length, then columns that are centred, uncorrelated and of variance 1, and then
    each row times its `scale`.
    """
    sample = _unit(_sample(rows))
    mean = sample.mean(dim=0)
    centred = (sample - mean).double()
    values, vectors = torch.linalg.eigh(centred.T @ centred / len(sample))
    # The symmetric root has no signs to choose, so rounding cannot flip a column.
    root = (
        vectors * values.clamp_min(1e-4 * float(values[-1]) + 1e-12).rsqrt() @ vectors.T
    ).float()
    for chunk, factors in zip(rows.split(_ROWS_IN_CHUNK), scale.split(_ROWS_IN_CHUNK), strict=True):
        chunk.copy_((_unit(chunk).sub_(mean) @ root).mul_(factors))


def _of_one_length(rows: Tensor) -> np.ndarray:
    return _unit(rows).mul_(ROW_LENGTH).half().numpy()


def _working_type(graph: PreparedGraph) -> torch.dtype:
    """A product with A waits for memory, so half the bytes take half the time. Sums are float32."""
    return torch.float32 if graph.is_small else torch.bfloat16


def working_bytes(graph: PreparedGraph, width: int) -> int:
    """About what computing them holds in memory."""
    return 2 * graph.num_nodes * width * _working_type(graph).itemsize + 8 * graph.num_edges


def _compute(graph: PreparedGraph, out: np.ndarray) -> None:
    memory.require(working_bytes(graph, out.shape[1]), "the structure inputs (model.inputs) need")
    merged, degree = Merged(graph), degrees(graph)
    linked = degree > 0
    degree += _REGULARISATION * degree.mean() + 1e-20
    scale, generator = linked * degree.rsqrt(), torch.Generator().manual_seed(0)
    rows, spare = (torch.empty(out.shape, dtype=_working_type(graph)) for _ in range(2))
    chunks = [slice(start, start + _ROWS_IN_CHUNK) for start in range(0, len(out), _ROWS_IN_CHUNK)]
    for part in chunks:
        rows[part] = torch.randn(rows[part].shape, generator=generator).mul_(scale[part])
    for number in range(_FILTERS):
        rows, spare = _filter(merged, rows, spare, degree, None if number else _FIRST_CUT)
        _whiten(rows, scale)
    for part in chunks:
        out[part] = _of_one_length(rows[part])


def structure_of(graph: PreparedGraph, width: int) -> Tensor:
    """[nodes, width] float16. It is computed once, and kept beside the prepared graph."""
    path = graph.folder / f"structure-{width}.npy"

    def fill(create: cache.Create) -> None:
        with memory.keeping_freed_memory():
            _compute(graph, create((graph.num_nodes, width), np.float16))

    return as_tensor(cache.array(path, "the structure inputs", fill))


def coherence(graph: PreparedGraph, table: Tensor, rows: np.ndarray) -> float | None:
    """The mean cosine between the ends of edges, where both have a row in `table` and enough do."""
    cosines = [torch.empty(0)]
    for etype, edges in zip(graph.schema.etypes, graph.adjacency, strict=True):
        places = np.arange(0, len(edges.sources), 1 + graph.num_edges // _SAMPLED_EDGES)
        src = rows[graph.offsets[etype.src] + edges.sources[places]]
        dst = rows[graph.offsets[etype.dst] + edges.indptr.searchsorted(places, "right") - 1]
        both = (src >= 0) & (dst >= 0) & (src != dst)
        first, second = (table[torch.from_numpy(end[both])].float() for end in (src, dst))
        cosines.append(torch.cosine_similarity(first, second))
    found = torch.cat(cosines)
    return float(found.mean()) if len(found) >= _FEWEST_EDGES else None


def for_changed_graph(graph: PreparedGraph, trained: Tensor, rows: np.ndarray) -> Tensor:
    """Known nodes keep their row of `trained`. New ones, at -1, take their neighbours' mean."""
    table = trained.numpy()[rows]
    if (rows < 0).any():
        filled = table.astype(np.float32)
        fill_unknown(graph, filled, rows >= 0)
        linked = degrees(graph).numpy() > 0
        table[rows < 0] = _of_one_length(torch.from_numpy(filled[rows < 0] * linked[rows < 0]))
    return torch.from_numpy(table)


def with_structure(graph: PreparedGraph, structure: Tensor) -> PreparedGraph:
    """The graph with one more space, and a folder for what is computed from these very values."""
    values = structure.numpy()
    folder = graph.folder / f"with-{values.shape[1]}-{zlib.crc32(values.data):08x}"
    dtype = graph.feature_type
    table = cache.array(
        folder / "space.npy", "", lambda create: np.copyto(create(values.shape, dtype), values)
    )
    space = Space(table, dict(enumerate(graph.offsets[:-1].tolist())))
    return replace(graph, folder=folder, spaces=graph.spaces | {len(graph.counts): space})
