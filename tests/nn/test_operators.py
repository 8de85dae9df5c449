import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgl_gahne.ops.dropout import dropout
from dgl_gahne.ops.linear import project, project_groups
from dgl_gahne.ops.sparse import Sparse, compact, rows_at
from dgl_gahne.ops.tiles import TILE


@pytest.mark.parametrize("rows", [1, 255, 256, 700])
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_keeps_each_entry_with_the_right_chance(rows, share):
    torch.manual_seed(0)
    values = torch.ones(rows, 3, requires_grad=True)
    draws = torch.stack([dropout(values, share, True) for _ in range(400)])
    assert draws.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert ((draws == 0).float().mean(dim=0) - share).abs().max() < 0.12
    draws[0].sum().backward()
    assert torch.equal(values.grad, draws[0])
    assert dropout(values, share, False) is values


def assert_near(found, expected, tolerance=1e-5):
    for ours, truth in zip(found, expected, strict=True):
        assert ours.shape == truth.shape
        assert (ours - truth).norm() <= tolerance * truth.norm()


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_leaving_out_columns_equals_dropout_and_then_the_product(share):
    torch.manual_seed(0)
    table, weight = torch.rand(500, 40) + 1, torch.eye(40, requires_grad=True)
    index = np.random.default_rng(0).integers(500, size=1000)
    draws = [project_groups([rows_at(table, index)], [weight], share) for _ in range(150)]
    kept = torch.stack(draws) != 0
    assert (kept.float().mean(dim=0) - (1 - share)).abs().max() < 0.2
    assert kept.float().mean() == pytest.approx(1 - share, abs=0.01)
    assert len(kept[0].unique(dim=0)) == -(-len(index) // TILE)

    expected, direction = (table[index] * kept[0] / (1 - share)) @ weight, torch.randn(1000, 40)
    assert_near(*((r, *torch.autograd.grad(r, weight, direction)) for r in (draws[0], expected)))


@given(
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 70)), min_size=1, max_size=3),
    st.integers(1, 130),
    st.integers(1, 3),
)
def test_products_of_any_shape_and_their_gradients_equal_torchs(shapes, width, threads):
    torch.manual_seed(0)
    groups = [torch.randn(shape, requires_grad=True) for shape in shapes]
    weights = [torch.randn(columns, width, requires_grad=True) for _, columns in shapes]
    expected = torch.cat(list(map(torch.mm, groups, weights)))
    direction, before = torch.randn_like(expected), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        results = project_groups(groups, weights), expected
        assert_near(*((r, *torch.autograd.grad(r, groups + weights, direction)) for r in results))
    finally:
        torch.set_num_threads(before)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 999), st.integers(-3, 3))))
def test_a_sparse_matrix_keeps_its_entries_when_compacted_and_transposed(entries):
    rows, columns, values = np.array(entries, int).reshape(-1, 3).T
    dense, matrix = np.zeros((7, 1000)), Sparse.from_entries([(rows, columns, values)], 7)
    np.add.at(dense, (rows, columns), values)
    used = compact([matrix])
    matrix.build_transpose(len(used))
    assert used.tolist() == sorted(set(columns))
    np.testing.assert_array_equal(matrix.to_scipy(len(used)).toarray(), dense[:, used])
    np.testing.assert_array_equal(matrix.transposed.to_scipy(7).toarray(), dense[:, used].T)


@pytest.mark.parametrize("rows", [0, 9, 256, 777])
def test_a_bfloat16_product_and_its_gradients_match_float32(rows):
    torch.manual_seed(0)
    inputs = [torch.randn(rows, 12, requires_grad=True), torch.randn(12, 5, requires_grad=True)]
    direction = torch.randn(rows, 5)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = project(*inputs)
    exact = inputs[0] @ inputs[1]
    found = [rounded.float(), *torch.autograd.grad(rounded.float(), inputs, direction)]
    expected = [exact, *torch.autograd.grad(exact, inputs, direction)]
    assert_near(found, expected, 0.01)
