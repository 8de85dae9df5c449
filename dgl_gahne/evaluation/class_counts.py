"""The counts behind accuracy and F1."""

import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics import Metric

from dgl_gahne.runtime.ranks import World


class ClassCounts(Metric):
    """Accuracy and F1 as scikit-learn defines them, from counts that are summed over ranks.

    torchmetrics' own F1 builds a confusion matrix, which is gigabytes at 20,000 classes.
    """

    counts: Tensor  # [3, classes]: correct, chosen, true
    nodes: Tensor  # wholly correct, all

    def __init__(self, classes: int, multi_label: bool, world: World) -> None:
        super().__init__(distributed_available_fn=lambda: world.size > 1)
        self.multi_label = multi_label
        self.add_state("counts", torch.zeros(3, classes, dtype=torch.long), "sum")
        self.add_state("nodes", torch.zeros(2, dtype=torch.long), "sum")

    def update(self, chosen: Tensor, truth: Tensor) -> None:
        classes = self.counts.shape[1]
        if self.multi_label:
            chosen = functional.pad(chosen, (0, classes - chosen.shape[1]))
            correct = (chosen == truth).all(dim=1)
            counts = [part.sum(dim=0) for part in (chosen & truth, chosen, truth)]
        else:
            correct = chosen == truth
            counts = [part.bincount(minlength=classes) for part in (truth[correct], chosen, truth)]
        self.counts += torch.stack(counts)
        self.nodes += torch.tensor([int(correct.sum()), len(correct)])

    def compute(self) -> dict[str, Tensor]:
        correct, chosen, true = self.counts.double()
        f1 = 2 * correct / (chosen + true).clamp_min(1)
        return {
            "accuracy": self.nodes[0].double() / self.nodes[1],
            "macro_f1": (f1 if self.multi_label else f1[chosen + true > 0]).mean(),
            "micro_f1": 2 * correct.sum() / (chosen + true).sum().clamp_min(1),
        }
