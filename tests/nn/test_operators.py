import pytest
import torch

from dgl_gahne.ops.dropout import dropout, project_dropped
from dgl_gahne.ops.linear import project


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


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_leaving_out_columns_equals_dropout_and_then_the_product(share, precision):
    torch.manual_seed(0)
    rows, weight = (torch.rand(2100, 40) + 1).requires_grad_(), torch.eye(40, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == torch.bfloat16):
        draws = [project_dropped([rows], [weight], share).float() for _ in range(150)]
    kept = torch.stack(draws) != 0
    assert (kept.float().mean(dim=0) - (1 - share)).abs().max() < 0.2
    assert kept.float().mean() == pytest.approx(1 - share)
    assert len(kept[0].unique(dim=0)) == 5  # four blocks, and the rest

    expected, direction = (rows * kept[0] / (1 - share)) @ weight, torch.randn(2100, 40)
    for ours, truth in zip(
        (draws[0], *torch.autograd.grad(draws[0], (rows, weight), direction)),
        (expected, *torch.autograd.grad(expected, (rows, weight), direction)),
        strict=True,
    ):
        assert (ours - truth).norm() <= (
            1e-5 if precision == torch.float32 else 0.01
        ) * truth.norm()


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
    assert rounded.dtype == torch.bfloat16
    for ours, truth in zip(found, expected, strict=True):
        assert (ours - truth).norm() <= 0.01 * truth.norm()
