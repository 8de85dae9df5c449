"""How far training has come: all of a checkpoint that is not a tensor."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class TrainingState:
    epoch: int = 0  # finished epochs
    step: int = 0  # finished steps of the next one
    loss_sum: float = 0.0  # of those steps' mean losses
    seconds: float = 0.0  # spent on those steps
    best_epoch: int = 0  # counted from 1; 0 before any validation
    stale_epochs: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)  # a record for each epoch

    def finish_epoch(self, train_loss: float, valid: dict[str, float]) -> None:
        """The best epoch has the highest Micro-F1, which for single labels is the accuracy, and
        among equals the lowest loss. A lower loss alone also renews the patience. With links, the
        MRR is added to it.
        """
        earlier = [record["valid"] for record in self.history]
        self.epoch += 1
        self.history.append(
            {"epoch": self.epoch, "seconds": self.seconds, "train_loss": train_loss, "valid": valid}
        )
        self.step, self.loss_sum, self.seconds = 0, 0.0, 0.0
        if not valid:
            return

        def merit(scores: dict[str, float]) -> tuple[float, float]:
            return scores.get("micro_f1", 0) + scores.get("mrr", 0), -scores.get("loss", 0)

        if not earlier or merit(valid) > merit(earlier[self.best_epoch - 1]):
            self.best_epoch = self.epoch
        lowest_loss = "loss" in valid and all(valid["loss"] < s["loss"] for s in earlier)
        improved = lowest_loss or self.best_epoch == self.epoch
        self.stale_epochs = 0 if improved else self.stale_epochs + 1

    def describe_last(self, epochs: int) -> str:
        record = self.history[-1]
        line = f"epoch {self.epoch}/{epochs}  {record['seconds']:.2f} s"
        line += f"  loss {record['train_loss']:.4f}"
        if "loss" in (valid := record["valid"]):
            line += f"  valid loss {valid['loss']:.4f}  micro-F1 {valid['micro_f1']:.4f}"
        if "mrr" in valid:
            line += f"  valid MRR {valid['mrr']:.4f}  AUC {valid['auc']:.4f}"
        return line
