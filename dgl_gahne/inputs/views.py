"""Views of the labelled type's nodes: what each has, is linked to, or reaches in two hops.

A view is a matrix [the type's nodes, columns] that is never formed. It is kept as products of the
graph's own sparse matrices, so multiplying by it takes time linear in the edges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.ops.indices import distinct, sample_rows
from dgl_gahne.ops.sparse import Sparse, as_tensor
from dgl_gahne.ops.tfidf import unit_rows

_MOST_VIEWS = 24
_SAMPLED_ROWS, _ROWS_IN_CHUNK = 10_000, 1 << 16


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
        return torch.cat(
            [part.float() @ rows for part in as_tensor(self.matrix).split(_ROWS_IN_CHUNK)]
        )

    def transposed_times(self, rows: Tensor) -> Tensor:
        result = (
            as_tensor(self.matrix).T @ rows if self.is_dense else self._transposed.multiply(rows)
        )
        return result if self.scale == 1 else result.mul_(self.scale)

    def column_squares(self, row_weights: np.ndarray) -> np.ndarray:
        squares = np.square(self.matrix) if self.is_dense else self.matrix.power(2)
        return self.scale**2 * (row_weights @ squares)

    def of_rows(self, rows: np.ndarray) -> tuple["Factor", np.ndarray]:
        """Those rows, with only the columns that they use; and those columns."""
        part = self.matrix[rows]
        if self.is_dense:
            return Factor(part.astype(np.float32, copy=False), self.scale), np.arange(part.shape[1])
        used, position = distinct(part.indices), np.empty(part.shape[1], part.indices.dtype)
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


def _dense(table: np.ndarray) -> Factor:
    """Counts that are mostly zeros as TF-IDF. Anything else with rows of length 1 on average."""
    sample = table[sample_rows(len(table), _SAMPLED_ROWS)].astype(np.float32)
    if table.shape[1] > 100 and (sample >= 0).all() and np.count_nonzero(sample) < sample.size / 8:
        chunks = range(0, len(table), _SAMPLED_ROWS)
        parts = [
            scipy.sparse.csr_matrix(table[at : at + _SAMPLED_ROWS], dtype="f") for at in chunks
        ]
        return Factor(unit_rows(scipy.sparse.vstack(parts, "csr")))
    return Factor(table, float(np.square(sample).sum() / max(len(sample), 1) + 1e-12) ** -0.5)


def _features(graph: PreparedGraph, node_type: int) -> Iterator[Factor]:
    yield from map(Factor, graph.sparse[node_type].values())
    if graph.widths[node_type]:
        table = graph.spaces[node_type].table[: graph.counts[node_type]]
        plain = np.ones(table.shape[1], bool)
        for name in graph.sparse[node_type]:
            plain[slice(*graph.feature_spans[graph.schema.node_types[node_type]][name])] = False
        if plain.any():
            yield _dense(table if plain.all() else table[:, plain])


def _neighbours(graph: PreparedGraph, number: int) -> Any:
    return graph.adjacency[number].matrix(graph.counts[graph.schema.etypes[number].src])


def _linked(graph: PreparedGraph, number: int) -> Factor:
    """The neighbours' ids as TF-IDF."""
    matrix, etype = _neighbours(graph, number), graph.schema.etypes[number]
    if etype.src == etype.dst:  # a node then overlaps with its neighbours, and not only with theirs
        matrix = matrix + scipy.sparse.identity(matrix.shape[0], np.float32, "csr")
    return Factor(unit_rows(matrix))


def _averaging(graph: PreparedGraph, number: int) -> Factor:
    """Between a sum that keeps unrelated rows at length 1, and a mean that keeps equal ones so."""
    matrix = unit_rows(_neighbours(graph, number))
    matrix.data /= np.repeat(np.sqrt(np.ravel(matrix.sum(axis=1))), np.diff(matrix.indptr))
    return Factor(matrix)


class Views:
    """The views of one node type. Their number follows from the schema and the features alone."""

    def __init__(self, graph: PreparedGraph, node_type: int) -> None:
        self._graph, self._type = graph, node_type
        self._features = cache(lambda node_type: list(_features(graph, node_type)))
        self._linked = cache(partial(_linked, graph))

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
                first = _averaging(self._graph, number)
                yield from (Product([first, second]) for second in onward)

    def all(self) -> list[View]:
        """One for each product and the structure, and one of all the near ones together."""
        graph, near = self._graph, self.near()
        products = [*near, *self._far()]
        if structure := graph.spaces.get(len(graph.counts)):
            rows = structure.table[graph.offsets[self._type] : graph.offsets[self._type + 1]]
            products.insert(0, Product([_dense(rows)]))
        views = [products[start::_MOST_VIEWS] for start in range(min(len(products), _MOST_VIEWS))]
        return views + [near] * (len(near) > 1)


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
