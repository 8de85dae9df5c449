"""A sparse matrix times a dense one, with the same code on CPUs and GPUs."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.nn import functional

from dgl_gahne.ops.jit import kernel
from dgl_gahne.runtime.transfer import Rows, to_device

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns, values


def as_tensor(array: np.ndarray) -> Tensor:
    """A tensor over the same memory, which may be a read-only map."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def on_device(rows: np.ndarray, device: torch.device) -> Tensor:
    return to_device(torch.from_numpy(rows), device)


def rows_at(table: Tensor, rows: np.ndarray) -> Rows:
    return Rows(table, torch.from_numpy(rows.astype(np.int32, copy=False)))


def take_rows(table: Tensor, rows: np.ndarray) -> Tensor:
    index = on_device(rows, table.device)
    if (
        table.is_cpu
        and table.dtype == torch.float32
        and table.dim() == 2
        and table.numel()
        and len(rows)
    ):
        # Bags of one row: unlike `index_select` this prefetches, which halves the time.
        bags = torch.arange(len(rows), dtype=index.dtype)
        return functional.embedding_bag(index, table, bags, mode="sum")
    return table.index_select(0, index)


@kernel
def _by_row(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, count: int) -> Entries:
    """A stable counting sort of entries into the arrays of a CSR matrix with `count` rows."""
    indptr = np.zeros(count + 2, np.int32)
    for row in rows:
        indptr[row + 2] += 1
    for row in range(count):
        indptr[row + 2] += indptr[row + 1]
    sorted_columns, sorted_values = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
    for entry, row in enumerate(rows):
        place = indptr[row + 1]
        sorted_columns[place], sorted_values[place] = columns[entry], values[entry]
        indptr[row + 1] = place + 1
    return indptr[:-1], sorted_columns, sorted_values


@kernel
def _entry_rows(indptr: np.ndarray) -> np.ndarray:
    rows = np.empty(indptr[-1], np.int32)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            rows[entry] = row
    return rows


def row_sums(indptr: Tensor, columns: Tensor, values: Tensor | None, dense: Tensor) -> Tensor:
    """A CSR matrix times `dense`, outside autograd. Without `values`, each entry is 1."""
    if len(columns) == 0:
        return dense.new_zeros(len(indptr) - 1, dense.shape[1])
    return functional.embedding_bag(
        columns,
        dense.detach(),
        indptr,
        mode="sum",
        per_sample_weights=None if values is None else values.to(dense.dtype),
        include_last_offset=True,
    )


class _Product(torch.autograd.Function):
    """The gradient is a product with the transpose, which the sampler has already built.

    `embedding_bag`'s own backward sorts on every call, and on a GPU makes the host wait.
    """

    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: "Sparse") -> Tensor:
        ctx.matrix = matrix
        return matrix.multiply(dense)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transposed.multiply(gradient.contiguous()), None


@dataclass
class Sparse:
    """A CSR matrix. Repeated entries add up."""

    indptr: Tensor  # [rows + 1] int32
    columns: Tensor  # [entries] int32
    values: Tensor  # [entries] float32
    transposed: "Sparse | None" = None  # needed only for gradients

    @classmethod
    def _sorted(cls, row: np.ndarray, column: np.ndarray, value: np.ndarray, rows: int) -> "Sparse":
        indptr, columns, values = map(torch.from_numpy, _by_row(row, column, value, int(rows)))
        return cls(indptr, columns, values)

    @classmethod
    def from_entries(cls, entries: Sequence[Entries], rows: int) -> "Sparse":
        row, column, value = (
            np.concatenate([np.empty(0, dtype), *(part[i] for part in entries)], dtype=dtype)
            for i, dtype in enumerate((np.int32, np.int32, np.float32))
        )
        return cls._sorted(row, column, value, rows)

    @classmethod
    def from_scipy(cls, matrix: Any) -> "Sparse":
        return cls(as_tensor(matrix.indptr), as_tensor(matrix.indices), as_tensor(matrix.data))

    @property
    def num_rows(self) -> int:
        return len(self.indptr) - 1

    def to_scipy(self, columns: int) -> Any:
        arrays = (self.values.numpy(), self.columns.numpy(), self.indptr.numpy())
        return scipy.sparse.csr_matrix(arrays, (self.num_rows, columns))

    def renumber(self, position: np.ndarray) -> None:
        """Column c becomes column `position[c]`."""
        self.columns = torch.from_numpy(position.take(self.columns.numpy()))

    def build_transpose(self, columns: int) -> None:
        arrays = self.columns.numpy(), _entry_rows(self.indptr.numpy()), self.values.numpy()
        self.transposed = self._sorted(*arrays, columns)

    def multiply(self, dense: Tensor) -> Tensor:
        return row_sums(self.indptr, self.columns, self.values, dense)

    def __matmul__(self, dense: Tensor) -> Tensor:
        if dense.requires_grad and torch.is_grad_enabled():
            return _Product.apply(dense, self)
        return self.multiply(dense)


def in_float32(table: Tensor, readers: Sequence[Sparse]) -> Tensor:
    """What some matrices on the host should multiply for `table`, which may be float16.

    In float16 a hub's 1/degree would lose its digits. So the rows in use are widened, and the
    matrices are renumbered to them in place.
    """
    if table.dtype == torch.float32:
        return table
    return take_rows(table, compact(readers)).float()


@kernel
def _number_distinct(keys: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """For sorted keys of a value and its position: the distinct values, and each one's number."""
    used, count, last = np.empty(len(keys), np.int32), 0, -1
    for key in keys:
        count += key >> 32 != last
        used[count - 1] = last = key >> 32
        numbers[key & 0xFFFFFFFF] = count - 1
    return used[:count]


def compact(matrices: Sequence[Sparse]) -> np.ndarray:
    """Number from 0, in place, the columns that some matrices use. Returns their former numbers."""
    keys = np.concatenate([matrix.columns.numpy() for matrix in matrices], dtype=np.int64)
    keys <<= 32
    keys |= np.arange(len(keys))
    keys.sort()
    used, start = _number_distinct(keys, numbers := np.empty(len(keys), np.int32)), 0
    for matrix in matrices:
        matrix.columns = torch.from_numpy(numbers[start : (start := start + len(matrix.columns))])
    return used
