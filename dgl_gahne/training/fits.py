"""The ways to train a model. Its record in the registry names one as its `fit_by`."""

from collections.abc import Callable
from typing import Any

from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.models.bilinear import Bilinear
from dgl_gahne.models.shallow.method import ShallowMethod
from dgl_gahne.training.bilinear import BilinearTrainer
from dgl_gahne.training.loop import Loop
from dgl_gahne.training.trainer import Trainer

# What remains to be done to the model to export, whose graph has the held-out edges back.
Conclusion = Callable[[Any], None]


def _on_batches(model: NetworkModel, loop: Loop) -> None:
    Trainer(model).fit(loop)


def _by_itself(model: ShallowMethod, loop: Loop) -> None:
    model.learned = model.fit(loop.run)


def _on_lists(model: Bilinear, loop: Loop) -> Conclusion:
    (trainer := BilinearTrainer(model)).fit(loop)

    def conclude(exported: Bilinear) -> None:
        nonlocal trainer
        if exported is not model:
            trainer.train_on_all(exported, loop.state.best_epoch)
        exported.module.zero_grad()
        del trainer  # frees the optimizer's state
        exported.finish()

    return conclude


FITS: dict[str, Callable[[Any, Loop], Conclusion | None]] = {
    "batches": _on_batches,
    "itself": _by_itself,
    "lists": _on_lists,
}
