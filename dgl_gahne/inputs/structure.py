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
from dgl_gahne.inputs.merged import add_neighbour_sums, degrees, fill_unknown
from dgl_gahne.ops.sparse import as_tensor
from dgl_gahne.runtime import memory
from dgl_gahne.storage import cache

_FILTERS, _DEGREE = 4, 5
_FIRST_CUT = 0.2
_REGULARISATION = 0.1  # of the mean degree, added to all; or small dangling pieces would lead
_COLUMNS_AT_ONCE = 64
_SAMPLED_ROWS = 100_000  # for products of columns
ROW_LENGTH = 4.0  # like that of a projected feature
_ROWS_IN_CHUNK = 1 << 14
_SAMPLED_EDGES, _FEWEST_EDGES = 20_000, 100


def _sample(rows: Tensor) -> Tensor:
    return rows[:: 1 + len(rows) // _SAMPLED_ROWS]


def _filter(graph: PreparedGraph, columns: Tensor, degree: Tensor, cut: float | None) -> float:
    """Damp the eigenvalues below `cut` in `columns`, in place. Returns the cut.

    None cuts at the lowest Ritz value of the columns. The recurrence runs on D^-½ times them, for
    which M becomes D⁻¹ A.
    """
    before = columns * degree.rsqrt()
    now = add_neighbour_sums(graph, before, torch.zeros_like(before))
    if cut is None:
        ritz = (_sample(before).T @ _sample(now)) / len(_sample(now))
        cut = float(torch.linalg.eigvalsh(ritz + ritz.T)[0].div(2).clamp(-0.5, 0.95))
    centre, radius = (cut - 1) / 2, (cut + 1) / 2
    now.div_(degree).sub_(before, alpha=centre).div_(radius)
    for _ in range(_DEGREE - 1):  # next = 2 (D⁻¹ A now - centre now) / radius - before
        before.mul_(-radius / 2).sub_(now, alpha=centre).mul_(degree)
        before, now = now, add_neighbour_sums(graph, now, before).mul_(2 / radius / degree)
    torch.mul(now, degree.sqrt(), out=columns)
    return cut


def _whiten(rows: Tensor) -> None:
    """Rows of one length, and then columns that are centred, uncorrelated and of variance 1."""
    rows /= rows.norm(dim=1, keepdim=True).clamp_min(1e-20)
    sample = _sample(rows)
    mean = sample.mean(dim=0)
    centred = (sample - mean).double()
    values, vectors = torch.linalg.eigh(centred.T @ centred / len(sample))
    # The symmetric root has no signs to choose, so rounding cannot flip a column.
    root = (
        vectors * values.clamp_min(1e-4 * float(values[-1]) + 1e-12).rsqrt() @ vectors.T
    ).float()
    for chunk in rows.split(_ROWS_IN_CHUNK):
        chunk.copy_((chunk - mean) @ root)


def _of_one_length(rows: Tensor) -> np.ndarray:
    return rows.mul_(ROW_LENGTH / rows.norm(dim=1, keepdim=True).clamp_min(1e-6)).half().numpy()


def working_bytes(graph: PreparedGraph, width: int) -> int:
    """About what computing them holds in memory."""
    return 4 * graph.num_nodes * (width + 3 * min(width, _COLUMNS_AT_ONCE))


def _compute(graph: PreparedGraph, width: int) -> np.ndarray:
    memory.require(working_bytes(graph, width), "the structure inputs (model.inputs) need")
    degree = degrees(graph)
    linked = degree > 0
    degree += _REGULARISATION * degree.mean() + 1e-20
    rows = torch.randn(graph.num_nodes, width, generator=torch.Generator().manual_seed(0))
    for number in range(_FILTERS):
        cut = None if number else _FIRST_CUT
        for columns in rows.mul_(linked).split(_COLUMNS_AT_ONCE, dim=1):
            cut = _filter(graph, columns, degree, cut)
        _whiten(rows)
    return _of_one_length(rows.mul_(linked))


def structure_of(graph: PreparedGraph, width: int) -> Tensor:
    """[nodes, width] float16. It is computed once, and kept beside the prepared graph."""
    path = graph.folder / f"structure-{width}.npy"

    def fill(create: cache.Create) -> None:
        with memory.keeping_freed_memory():
            create((graph.num_nodes, width), np.float16)[:] = _compute(graph, width)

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
