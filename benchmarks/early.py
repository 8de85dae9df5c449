"""Runs `gahne train`, and validates inside the first epoch until an accuracy is reached.

python -m benchmarks.early ACCURACY train ...

It then prints the seconds that the steps took, and the caller ends the process. As in an epoch's
own time, validation is left out.
"""

import sys
import time
from typing import Any

from torch import Tensor

from dgl_gahne import cli
from dgl_gahne.runtime.console import say
from dgl_gahne.training.trainer import Trainer

MARK = "Seconds of steps:"
_CHECKS_IN_EPOCH = 8


def watch_steps(accuracy: float) -> None:
    train, spent = Trainer._train, [0.0]

    def timed(trainer: Any, epoch: int, step: int) -> Tensor:
        start = time.perf_counter()
        loss = train(trainer, epoch, step)
        spent[0] += time.perf_counter() - start
        if (step + 1) % -(-trainer.steps // _CHECKS_IN_EPOCH) == 0:
            reached = trainer._task.scores(trainer._embed(), "valid", False)["accuracy"]
            if reached >= accuracy:
                say(f"{MARK} {spent[0]:.1f} s, to {reached:.4f} in step {step + 1}")
        return loss

    Trainer._train = timed


if __name__ == "__main__":
    watch_steps(float(sys.argv[1]))
    sys.exit(cli.main(sys.argv[2:]))
