"""Regression: one number for each node of a type."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import SPLITS, TRAIN
from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.ops.linear import glorot
from dgl_gahne.tasks.base import Scores
from dgl_gahne.tasks.labelled import LabelTask, training_labels
from dgl_gahne.tasks.score_names import REGRESSION_SCORES

_NODES_AT_ONCE = 1 << 16
_FARTHEST = 1e12  # in units of the scale, so that a sum of losses stays finite in float32
_TYPICAL = 5  # as an input, a label counts as at most this far out
_FULL_SHARE = 0.9  # of the distances from the centre count in full towards the scale
_CODE_SIZE = 0.1  # the label inputs start as a sum of some ten blocks


def regression_scores(predicted: np.ndarray, truth: np.ndarray) -> Scores:
    """As scikit-learn defines them. R² is left out where the truth does not vary."""
    errors, variance = predicted - truth, float(truth.var())
    squared = float(np.square(errors).mean())
    scores = {"mae": float(np.abs(errors).mean()), "rmse": squared**0.5}
    return scores | ({"r2": 1 - squared / variance} if np.ptp(truth) else {})


class Regressor(nn.Module):
    """y = E w + b, in float32: bfloat16 would round a prediction to three digits."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = glorot(width, 1), nn.Parameter(torch.zeros(1))

    def forward(self, embeddings: Tensor) -> Tensor:
        return (embeddings.float() * self.weight[:, 0]).sum(dim=-1) + self.bias


class Regression(LabelTask):
    """A linear function of the embeddings, under Huber's loss.

    The head works in standard units, (label - centre) / scale. Outliers move neither, and the
    loss is linear beyond one unit, so an outlier pulls no harder than a near miss.
    """

    title, main_score, lower_is_better = "numbers", ("mae", "MAE", ".4g"), ("loss", "mae", "rmse")
    head: Regressor

    @property
    def numbers(self) -> np.ndarray:
        assert self.labels.numbers is not None
        return self.labels.numbers

    @property
    def subject(self) -> str:
        return f"a number for each {self.labels.node_type}"

    def _new_target(self) -> dict[str, Any]:
        if training_labels(self.graph, "Regression").numbers is None:
            raise GahneError("Regression reads its labels from tables or from a graph in Python.")
        training = self.numbers[self.labels.split == TRAIN]
        distances = np.abs(training - (centre := float(np.median(training))))
        if not distances.any():
            raise GahneError(f"All training labels are {centre:g}, so there is nothing to learn.")
        # Without the zeros, since most labels may be the same. A median would overlook a long
        # tail, which the outputs would then take many epochs to reach.
        distances = distances[distances > 0]
        limit = np.quantile(distances, _FULL_SHARE, method="lower")
        return {"centre": centre, "scale": float(distances.clip(max=limit).mean())}

    def resolve(self) -> Config:
        if self.config.model.label_inputs != "folds":
            raise GahneError("model.label_inputs: regression takes only `folds`.")
        return self.config

    def build_head(self, width: int) -> nn.Module:
        return Regressor(width)

    def _standard(self, numbers: np.ndarray, limit: float) -> np.ndarray:
        units = (numbers - self.target["centre"]) / self.target["scale"]
        return units.clip(-limit, limit).astype(np.float32)

    def from_standard(self, units: np.ndarray) -> np.ndarray:
        return self.target["centre"] + self.target["scale"] * units.astype(np.float64)

    def truth(self, nodes: np.ndarray) -> np.ndarray:
        return self._standard(self.numbers[nodes - self.graph.label_start], _FARTHEST)

    def label_codes(self) -> np.ndarray:
        return self._standard(self.numbers, _TYPICAL)[:, None]

    @torch.no_grad()
    def read_codes(self, codes: Tensor) -> None:
        """Each range of the labels is read as its median."""
        training = self.labels.split == TRAIN
        ranges, units = self.labels.values[training], self.label_codes()[training]
        medians = torch.tensor([float(np.median(units[ranges == r])) for r in range(len(codes))])
        self.head.weight[: codes.shape[1], 0] = _CODE_SIZE * medians @ codes

    def loss(self, embeddings: Tensor, values: Tensor) -> Tensor:
        return functional.huber_loss(self.head(embeddings), values, reduction="sum")

    @torch.no_grad()
    def _outputs(self, vectors: NodeVectors, nodes: np.ndarray) -> Tensor:
        chunks = np.array_split(nodes, len(nodes) // _NODES_AT_ONCE + 1)
        device = self.head.weight.device
        return torch.cat([self.head(torch.from_numpy(vectors[c]).to(device)).cpu() for c in chunks])

    def predict(self, vectors: NodeVectors, nodes: np.ndarray) -> np.ndarray:
        """[nodes], in the labels' own units."""
        return self.from_standard(self._outputs(vectors, nodes).numpy())

    def score_nodes(self, vectors: NodeVectors, nodes: np.ndarray) -> Scores:
        if not len(nodes):
            return {}
        outputs, truth = self._outputs(vectors, nodes), self.numbers[nodes - self.graph.label_start]
        loss = functional.huber_loss(outputs, torch.from_numpy(self.truth(nodes)))
        return regression_scores(self.from_standard(outputs.numpy()), truth) | {"loss": float(loss)}

    def scores(self, vectors: NodeVectors, split: str, final: bool) -> Scores:
        return self.score_nodes(vectors, self.graph.nodes_in(SPLITS.index(split)))

    def merit(self, scores: Scores) -> float:
        return -scores["mae"]

    @property
    def score_names(self) -> list[str]:
        return [*REGRESSION_SCORES, "loss"]

    def summarise(self, scores: Scores) -> str:
        return (
            f"valid loss {scores['loss']:.4f}  MAE {scores['mae']:.5g}  RMSE {scores['rmse']:.5g}"
        )

    def _predictions(self, vectors: NodeVectors) -> Iterator[pa.Table]:
        nodes = self.graph.predicted_nodes()
        for chunk in np.array_split(nodes, len(nodes) // _NODES_AT_ONCE + 1):
            label = pa.array(self.numbers[chunk - self.graph.label_start], from_pandas=True)
            yield self._table(chunk, {"prediction": self.predict(vectors, chunk), "label": label})
