import numpy as np
import torch

from dgl_gahne.ops.sparse import Sparse, rows_at
from dgl_gahne.runtime.transfer import pack


def test_one_buffer_carries_every_tensor_and_the_gathered_rows():
    table, flags = torch.randn(9, 3, 2).half(), torch.tensor([True, False, True])
    matrix = Sparse.from_entries([(np.array([1, 0]), np.array([4, 2]), np.array([0.5, 2]))], 3)
    value = {"rows": rows_at(table, np.array([8, 0, 8])), "others": [flags, matrix, table[:0], 7]}
    buffer, unpack = pack(value, pinned=False)
    arrived = unpack(buffer.clone())
    buffer.zero_()
    assert torch.equal(arrived["rows"], table[[8, 0, 8]])
    same_flags, same_matrix, empty, number = arrived["others"]
    assert (same_flags.tolist(), empty.shape, number) == ([True, False, True], (0, 3, 2), 7)
    assert (same_matrix.to_scipy(5) != matrix.to_scipy(5)).nnz == 0
    assert same_flags.untyped_storage().data_ptr() == arrived["rows"].untyped_storage().data_ptr()
