import pytest
import torch

from dgl_gahne.ops.linear import project


@pytest.mark.parametrize("shape", [(8, 3), (70, 130), (600, 1000)])
def test_a_product_and_its_gradients_equal_torchs(shape):
    generator = torch.Generator().manual_seed(0)
    sizes = (101, shape[0]), shape
    both = [torch.randn(size, generator=generator, requires_grad=True) for size in sizes]
    ours, theirs = project(*both), torch.mm(*both)
    found = [[each, *torch.autograd.grad(each.square().mean(), both)] for each in (ours, theirs)]
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("width", [5, 200])
def test_rows_of_another_width_are_refused(width):
    with pytest.raises(ValueError, match=f"Expected 8 columns, found {width}"):
        project(torch.ones(4, width), torch.ones(8, 3))


def test_a_gradient_of_a_gradient_is_refused_and_not_zero():
    rows = torch.ones(4, 8, requires_grad=True)
    with pytest.raises(NotImplementedError, match="create_graph"):
        torch.autograd.grad(project(rows, torch.ones(8, 3)).sum(), rows, create_graph=True)


@pytest.mark.parametrize("width", [3, 64])
def test_float64_operands_give_the_product_too(width):
    rows, weight = torch.randn(9, 5).double(), torch.randn(5, width).double()
    torch.testing.assert_close(project(rows, weight), rows @ weight, rtol=1e-4, atol=1e-4)
