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

from dgl_gahne.ops.indices import distinct

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns, values


def as_tensor(array: np.ndarray) -> Tensor:
    """A tensor over the same memory, which may be a read-only map."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def on_device(rows: np.ndarray, device: torch.device) -> Tensor:
    """Row numbers where they are needed. From pinned memory, the copy does not stop the host."""
    index = torch.from_numpy(rows)
    return (index.pin_memory() if device.type == "cuda" else index).to(device, non_blocking=True)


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
    def from_entries(cls, entries: Sequence[Entries], rows: int) -> "Sparse":
        row, column, value = (
            np.concatenate([np.empty(0, dtype), *(part[i] for part in entries)], dtype=dtype)
            for i, dtype in enumerate((np.int32, np.int32, np.float32))
        )
        matrix = scipy.sparse.coo_matrix((value, (row, column)), (rows, np.iinfo(np.int32).max))
        matrix.has_canonical_format = True  # spares a sort that only merges repeats
        return cls.from_scipy(matrix.tocsr())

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
        self.transposed = self.from_scipy(self.to_scipy(columns).tocsc())

    def multiply(self, dense: Tensor) -> Tensor:
        if len(self.columns) == 0:
            return dense.new_zeros(self.num_rows, dense.shape[1])
        return functional.embedding_bag(
            self.columns,
            dense.detach(),
            self.indptr,
            mode="sum",
            per_sample_weights=self.values.to(dense.dtype),
            include_last_offset=True,
        )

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
    used = distinct(np.concatenate([matrix.columns.numpy() for matrix in readers]))
    for matrix in readers:
        matrix.columns = torch.from_numpy(
            used.searchsorted(matrix.columns.numpy()).astype(np.int32)
        )
    return take_rows(table, used).float()


class Renumbering:
    """Numbers from 0 the columns that some matrices use, so that only those rows are computed."""

    def __init__(self, most_columns: int) -> None:
        self._position = np.empty(most_columns, np.int32)  # kept: fresh pages are slow to touch

    def __call__(self, matrices: Sequence[Sparse]) -> np.ndarray:
        """Renumber in place, and return the former number of each new column."""
        used = distinct(np.concatenate([matrix.columns.numpy() for matrix in matrices]))
        self._position[used] = np.arange(len(used), dtype=np.int32)
        for matrix in matrices:
            matrix.renumber(self._position)
        return used
