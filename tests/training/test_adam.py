import torch

from dgl_gahne.training.adam import Adam, Settings


def test_it_moves_weights_as_torch_does_and_skips_those_without_a_gradient():
    torch.manual_seed(0)
    settings = [Settings(0.1), Settings(0, 1e-3, (0.5, 0.9)), Settings(0.1)]
    ours = [torch.randn(3, 4, requires_grad=True) for _ in settings]
    theirs = [each.detach().clone().requires_grad_() for each in ours]
    adam = Adam({str(n): pair for n, pair in enumerate(zip(ours, settings, strict=True))})
    groups = [{"params": [p], **vars(own)} for p, own in zip(theirs, settings, strict=True)]
    reference = torch.optim.Adam(groups, lr=0.05)
    for step in range(6):
        for weights in (ours, theirs):
            sum(each.sin().sum() for each in weights[: 2 + step % 2]).backward()
        adam.step(0.05)
        reference.step()
        adam.zero_grad()
        reference.zero_grad()
    torch.testing.assert_close(ours, theirs)
