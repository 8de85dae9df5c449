"""Views of the labelled type's nodes: what each has, is linked to, or reaches in two hops.

A view is a matrix [the type's nodes, columns] that is never formed. It is kept as products of the
graph's own sparse matrices, so multiplying by it takes time linear in the edges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.structure import ROW_LENGTH
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.ops.sparse import Sparse, as_tensor
from dgl_gahne.ops.tfidf import inverse_frequencies, unit_rows

_MOST_VIEWS = 24
_SAMPLED_ROWS, _ROWS_IN_CHUNK = 10_000, 1 << 16


def _with_values(matrix: Any, values: np.ndarray) -> Any:
    return scipy.sparse.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)


class Factor:
    """A SciPy CSR matrix or a dense array, times a number."""

    def __init__(self, matrix: Any, scale: float = 1) -> None:
        self.matrix, self.scale, self.is_dense = matrix, scale, isinstance(matrix, np.ndarray)

    @property
    def cost(self) -> float:
        """Of a product, in sparse entries. Dense ones are far cheaper."""
        return self.matrix.size / 16 if self.is_dense else self.matrix.nnz

    @cached_property
    def _transposed(self) -> Sparse:
        return Sparse.from_scipy(self.matrix.tocsc())

    def __matmul__(self, rows: Tensor) -> Tensor:
        rows = rows if self.scale == 1 else rows * self.scale
        if not self.is_dense:
            return Sparse.from_scipy(self.matrix).multiply(rows)
        result = rows.new_empty(len(self.matrix), rows.shape[1])
        parts = (each.split(_ROWS_IN_CHUNK) for each in (as_tensor(self.matrix), result))
        for part, out in zip(*parts, strict=True):
            torch.mm(part.float(), rows, out=out)
        return result

    def transposed_times(self, rows: Tensor) -> Tensor:
        result = (
            as_tensor(self.matrix).T @ rows if self.is_dense else self._transposed.multiply(rows)
        )
        return result if self.scale == 1 else result.mul_(self.scale)

    def column_squares(self, row_weights: np.ndarray) -> np.ndarray:
        matrix = self.matrix
        if self.is_dense:
            return self.scale**2 * np.einsum("i,ij,ij->j", row_weights, matrix, matrix)
        return self.scale**2 * (row_weights @ _with_values(matrix, np.square(matrix.data)))

    def of_rows(self, rows: np.ndarray) -> tuple["Factor", np.ndarray]:
        """Those rows, with only the columns that they use; and those columns."""
        part = self.matrix[rows]
        if self.is_dense:
            return Factor(part.astype(np.float32, copy=False), self.scale), np.arange(part.shape[1])
        position = np.zeros(part.shape[1], part.indices.dtype)
        position[part.indices] = 1
        used = np.flatnonzero(position)
        position[used] = np.arange(len(used))
        arrays = part.data, position[part.indices], part.indptr
        return Factor(scipy.sparse.csr_matrix(arrays, (len(rows), len(used))), self.scale), used


@dataclass
class Product:
    """Factors multiplied from left to right. A view is one or more of these, side by side."""

    factors: Sequence[Factor]

    @property
    def width(self) -> int:
        return self.factors[-1].matrix.shape[1]

    def __matmul__(self, rows: Tensor) -> Tensor:
        return reduce(lambda right, factor: factor @ right, reversed(self.factors), rows)

    def transposed_times(self, rows: Tensor) -> Tensor:
        return reduce(lambda right, factor: factor.transposed_times(right), self.factors, rows)

    def column_squares(self) -> np.ndarray:
        """Exact for one factor. For two it leaves out that paths may meet."""
        ones = np.ones(self.factors[0].matrix.shape[0], np.float32)
        return reduce(lambda weights, factor: factor.column_squares(weights), self.factors, ones)

    def of_rows(self, rows: np.ndarray) -> tuple["Product", np.ndarray]:
        factors = []
        for factor in self.factors:
            part, rows = factor.of_rows(rows)
            factors.append(part)
        return Product(factors), rows


View = list[Product]


@dataclass(frozen=True)
class Scales:
    """What the views take from the graph as a whole. A model keeps those of training, so that a
    node which is added later changes only what it is linked to.
    """

    counts: tuple[int, ...]  # of each type's nodes
    edges: int
    # For each type, what brings its dense features to a mean length of 1. None for counts that are
    # mostly zeros, which are weighted by TF-IDF.
    features: tuple[float | None, ...]

    @classmethod
    def of(cls, graph: PreparedGraph) -> "Scales":
        def scale(node_type: int) -> float | None:
            rows = sample_rows(graph.counts[node_type], _SAMPLED_ROWS)
            sample = _dense_features(graph, node_type, rows).astype(np.float32)
            mostly_zeros = np.count_nonzero(sample) < sample.size / 8
            if sample.shape[1] > 100 and mostly_zeros and (sample >= 0).all():
                return None
            return float(np.square(sample).sum() / max(len(sample), 1) + 1e-12) ** -0.5

        return cls(graph.counts, graph.num_edges, tuple(map(scale, range(len(graph.counts)))))


def _dense_features(graph: PreparedGraph, node_type: int, rows: np.ndarray | slice) -> np.ndarray:
    """Without the columns that are only the projection of a sparse feature."""
    if not graph.widths[node_type]:
        return np.empty((0, 0))
    table = graph.spaces[node_type].table[rows]
    plain = np.ones(table.shape[1], bool)
    for name in graph.sparse[node_type]:
        plain[slice(*graph.feature_spans[graph.schema.node_types[node_type]][name])] = False
    return table if plain.all() else table[:, plain]


class Views:
    """The views of one node type. Their number follows from the schema and the features alone."""

    def __init__(self, graph: PreparedGraph, node_type: int, scales: Scales) -> None:
        self._graph, self._type, self._scales = graph, node_type, scales
        self._by_type: dict[int, list[Factor]] = {}
        self._by_etype: dict[int, Factor] = {}

    def _tfidf(self, matrix: Any, row_type: int) -> Any:
        return unit_rows(matrix, inverse_frequencies(matrix, self._scales.counts[row_type]))

    def _features(self, node_type: int) -> list[Factor]:
        if node_type not in self._by_type:
            self._by_type[node_type] = self._weighted_features(node_type)
        return self._by_type[node_type]

    def _weighted_features(self, node_type: int) -> list[Factor]:
        graph, scale = self._graph, self._scales.features[node_type]
        factors = list(map(Factor, graph.sparse[node_type].values()))
        table = _dense_features(graph, node_type, slice(graph.counts[node_type]))
        if scale is None:
            parts = np.array_split(table, 1 + len(table) // _SAMPLED_ROWS)
            counts = scipy.sparse.vstack([scipy.sparse.csr_matrix(p.astype("f")) for p in parts])
            return [*factors, Factor(self._tfidf(counts, node_type))]
        return factors + [Factor(table, scale)] * bool(table.shape[1])

    def _neighbours(self, number: int, loops: bool) -> Any:
        etype = self._graph.schema.etypes[number]
        matrix = self._graph.adjacency[number].matrix(self._graph.counts[etype.src]).copy()
        matrix.sum_duplicates()
        if loops and etype.src == etype.dst:
            matrix = matrix + scipy.sparse.identity(matrix.shape[0], np.float32, "csr")
        return self._tfidf(matrix, etype.dst)

    def _linked(self, number: int) -> Factor:
        """The neighbours' ids. With loops, a node overlaps with its neighbours, not only theirs."""
        if number not in self._by_etype:
            self._by_etype[number] = Factor(self._neighbours(number, loops=True))
        return self._by_etype[number]

    def _averaging(self, number: int) -> Factor:
        """Between a sum that keeps unrelated rows at length 1, and a mean that keeps equal ones."""
        etype = self._graph.schema.etypes[number]
        within = etype.src == etype.dst
        matrix = self._neighbours(number, loops=False) if within else self._linked(number).matrix
        roots = np.repeat(np.sqrt(np.ravel(matrix.sum(axis=1))), np.diff(matrix.indptr))
        return Factor(_with_values(matrix, matrix.data / roots))

    def _into(self, node_type: int) -> list[int]:
        return [n for n, etype in enumerate(self._graph.schema.etypes) if etype.dst == node_type]

    def near(self) -> list[Product]:
        """Each of a node's features, and the ids of its neighbours in each relation."""
        factors = [*self._features(self._type), *map(self._linked, self._into(self._type))]
        return [Product([factor]) for factor in factors]

    def _far(self) -> Iterator[Product]:
        """Its neighbours' features, and their neighbours' ids in each relation that goes on."""
        etypes = self._graph.schema.etypes
        for number in self._into(self._type):
            between, back = etypes[number].src, self._graph.schema.opposite(number)
            onward = [
                self._linked(n) for n in self._into(between) if n != back or between == self._type
            ]
            if onward := onward + self._features(between):
                first = self._averaging(number)
                yield from (Product([first, second]) for second in onward)

    def all(self) -> list[View]:
        """One for each product and the structure, and last one of all the near ones together."""
        graph, near = self._graph, self.near()
        products = [*near, *self._far()]
        if structure := graph.spaces.get(len(graph.counts)):
            rows = structure.table[graph.offsets[self._type] : graph.offsets[self._type + 1]]
            products.insert(0, Product([Factor(rows, 1 / ROW_LENGTH)]))
        views = [products[start::_MOST_VIEWS] for start in range(min(len(products), _MOST_VIEWS))]
        return [*views, near]


def most_views(graph: PreparedGraph, node_type: int) -> int:
    """A bound on the length of `Views.all`, from the schema alone."""
    etypes = graph.schema.etypes
    near = [
        len(sparse) + (width > 0) for sparse, width in zip(graph.sparse, graph.widths, strict=True)
    ]
    for etype in etypes:
        near[etype.dst] += 1
    far = sum(near[e.src] - (e.src != node_type) for e in etypes if e.dst == node_type)
    return min(near[node_type] + far + 1, _MOST_VIEWS) + 1
