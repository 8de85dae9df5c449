"""One optimisation step, on all ranks together."""

import torch
from torch import Tensor, nn

from dgl_gahne.evaluation.scores import summed_loss
from dgl_gahne.models.network import Network
from dgl_gahne.models.trained import Model
from dgl_gahne.runtime.ranks import World
from dgl_gahne.sampling.batch import Batch
from dgl_gahne.training.optimizer import Optimizer, TouchedRows


class _Loss(nn.Module):
    """This rank's share of the mean losses over all ranks: for labels, plus for links."""

    def __init__(self, network: Network, bfloat16: bool) -> None:
        super().__init__()
        self.network, self._bfloat16 = network, bfloat16

    def forward(self, batch: Batch, learned: Tensor | None) -> tuple[Tensor, int]:
        """The loss, and the number of the embedding's parts that each added their own."""
        network, terms = self.network, []
        device_type = "cuda" if network.classifier.is_cuda else "cpu"
        with torch.autocast(device_type, torch.bfloat16, enabled=self._bfloat16):
            parts = network.parts(network.last_state(batch, learned), batch.own)
            for part in parts if batch.targets is not None else ():
                assert batch.targets is not None
                scores = network.classify(batch.of_seeds(part))
                terms.append(summed_loss(scores, batch.targets) / batch.total_seeds)
        if network.links is not None:
            summed = network.links.summed_loss(parts[0], batch.questions)
            terms.append(summed / batch.total_answers)
        return torch.stack(terms).sum(), len(parts)


class Step:
    """Nothing in a step reads a value back from the device, so the host never waits for a GPU."""

    def __init__(self, model: Model, optimizer: Optimizer, world: World, bfloat16: bool) -> None:
        self._network, self._optimizer, self._world = model.network, optimizer, world
        self._replica = world.replicate(_Loss(model.network, bfloat16))

    def backward(self, batch: Batch) -> tuple[Tensor, TouchedRows | None]:
        """Leave the gradients of the mean loss over all ranks; return this rank's share of it."""
        if not self._network.training:
            self._network.train()
        rows = batch.inputs.learned_rows
        touched = None if rows is None else self._optimizer.check_out(rows)
        loss, parts = self._replica(batch, touched and touched.values)
        (loss * self._world.size).backward()  # the ranks' gradients are averaged
        return loss.detach() / parts, touched

    def __call__(self, batch: Batch) -> Tensor:
        loss, touched = self.backward(batch)
        self._optimizer.step(touched)
        return loss
