"""Adam on torch's fused kernel. `torch.optim.Adam` would import torch's compiler: 1.5 s a run."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adam import adam

STATE = ("mean", "square", "step")


def empty_state(name: str, weight: Tensor) -> dict[str, Tensor]:
    """Made at the start, so that a checkpoint is restored by plain copies."""
    own = torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros((), device=weight.device)
    return {f"{name}/{kind}": tensor for kind, tensor in zip(STATE, own, strict=True)}


@dataclass(frozen=True)
class Settings:
    """Those of `torch.optim.Adam`, but for the rate."""

    weight_decay: float = 0
    eps: float = 1e-8
    betas: tuple[float, float] = (0.9, 0.999)

    def update(self, tensors: Sequence[Sequence[Tensor]], lr: float) -> None:
        """In place. Each of `tensors` is a weight, its gradient, and then its STATE."""
        if tensors:
            weights, gradients, means, squares, steps = map(list, zip(*tensors, strict=True))
            adam(
                *(weights, gradients, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                maximize=False,
                lr=lr,
                weight_decay=self.weight_decay,
                eps=self.eps,
                beta1=self.betas[0],
                beta2=self.betas[1],
            )


class Adam:
    """For named weights, each with its settings. `state` holds all that a checkpoint needs."""

    def __init__(self, weights: dict[str, tuple[Tensor, Settings]]) -> None:
        self.state: dict[str, Tensor] = {}
        self._groups: dict[Settings, list[tuple[Tensor, ...]]] = {}
        for name, (weight, settings) in weights.items():
            self.state |= (own := empty_state(name, weight))
            self._groups.setdefault(settings, []).append((weight, *own.values()))

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Apply the gradients. A weight without one stays as it is."""
        for settings, group in self._groups.items():
            settings.update([(w, w.grad, *rest) for w, *rest in group if w.grad is not None], lr)

    def zero_grad(self) -> None:
        for group in self._groups.values():
            for weight, *_ in group:
                weight.grad = None
