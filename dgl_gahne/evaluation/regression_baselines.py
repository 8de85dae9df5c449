"""Two cheap predictors that every regression is scored beside, on the same split."""

from typing import Any

import numpy as np
import torch

from dgl_gahne.evaluation.simple_baselines import Inputs, held_out_nodes, ridge_outputs, shortfall
from dgl_gahne.graph.data import SPLITS
from dgl_gahne.tasks.regression import Regression, regression_scores

BASELINES = {"median": "the training median", "linear": "a linear model"}
_KEPT = (0.01, 0.99)  # quantiles, since least squares would follow a few outliers


def score_baselines(task: Regression, inputs: Inputs = None) -> dict[str, Any]:
    """For each of BASELINES, its scores on each held-out split."""
    graph = task.graph
    if not len(scored := held_out_nodes(graph)):
        return {}
    low, high = np.quantile(task.truth(task.training_nodes()), _KEPT).tolist()

    def targets(nodes: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(task.truth(nodes)).clamp(low, high)[:, None]

    def scores(units: np.ndarray) -> dict[str, Any]:
        rows, predicted = scored - graph.label_start, task.from_standard(units)
        parts = {name: task.labels.split[rows] == SPLITS.index(name) for name in SPLITS[1:]}
        return {
            name: regression_scores(predicted[own], task.numbers[rows[own]]) if own.any() else {}
            for name, own in parts.items()
        }

    outputs, fitted_on = ridge_outputs(task, targets, 1, scored, inputs)
    return {
        "median": scores(np.zeros(len(scored))),
        "linear": scores(outputs.numpy()[:, 0]) | {"training_nodes": fitted_on},
    }


def verdict(metrics: dict[str, Any]) -> str | None:
    split = "test" if metrics["test"] else "valid"
    level = [
        f"{BASELINES[name]} (mae: {metrics[split]['mae']:.5g} against {scores[split]['mae']:.5g})"
        for name, scores in metrics["baselines"].items()
        if scores[split]["mae"] <= metrics[split]["mae"]
    ]
    return shortfall(split, level)
