"""Two cheap classifiers that every run with labels is scored beside, on the same split."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.data import SPLITS
from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.inputs.labels import class_codes
from dgl_gahne.inputs.ridge import Ridge
from dgl_gahne.inputs.views import Scales, Views
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.tasks.classification import Classification, Classifier

RIVALS = {"majority": "the majority class", "linear": "a linear model"}
_WORK = 1e10  # multiply-adds, or a few seconds
_FEWEST_ITERATIONS, _MOST_COLUMNS, _COLUMNS_AT_ONCE = 5, 128, 64


def _ridge_outputs(task: Classification, codes: Tensor, scored: np.ndarray) -> tuple[Tensor, int]:
    """From each node's features and neighbours' ids. Also how many nodes it was fitted on."""
    graph, nodes, width = task.graph, task.training_nodes(), codes.shape[1]
    start = graph.offsets[task.labelled_type]
    if not (view := Views(graph, task.labelled_type, Scales.of(graph)).near()):
        return torch.zeros(len(scored), width), 0
    cost = 4 * sum(product.factors[0].cost for product in view) / graph.counts[task.labelled_type]
    nodes = nodes[sample_rows(len(nodes), int(_WORK / _FEWEST_ITERATIONS / width / (cost + 1)))]
    ridge, truth = Ridge(view, nodes - start), torch.from_numpy(task.truth(nodes))
    targets = truth[:, : len(codes)].float() @ codes if truth.dim() == 2 else codes[truth.long()]
    iterations = max(ridge.iterations_within(_WORK / width), _FEWEST_ITERATIONS)
    outputs = [
        ridge.predict(ridge.solve(columns.contiguous(), None, iterations)[0], scored - start)
        for columns in targets.split(_COLUMNS_AT_ONCE, dim=1)
    ]
    return torch.cat(outputs, dim=1), len(nodes)


def score_rivals(trained: Classification) -> dict[str, Any]:
    """For each of RIVALS, its scores on each held-out split."""
    graph, prior = trained.graph, trained.prior_logits
    task = Classification(graph, trained.config, trained.world)
    scored = np.sort(np.concatenate([graph.nodes_in(code) for code in (1, 2)]))
    if not len(scored):
        return {}
    codes = class_codes(len(prior), min(len(prior), _MOST_COLUMNS))
    outputs, fitted_on = _ridge_outputs(task, codes, scored)
    heads = {
        "majority": Classifier(0 * codes.T, prior),
        "linear": Classifier(codes.T, torch.tensor(-0.5)),  # a label counts from one half
    }
    vectors, found = NodeVectors(graph, scored, outputs.numpy()), {}
    for name, task.head in heads.items():
        scores = {split: task.scores(vectors, split, True) for split in SPLITS[1:]}
        for each in scores.values():
            each.pop("loss", None)
        found[name] = scores
    return found | {"linear": found["linear"] | {"training_nodes": fitted_on}}


def verdict(task: Classification, metrics: dict[str, Any]) -> str:
    """A sentence if a rival is as good on the test nodes, or else on the validation nodes."""
    split = "test" if "micro_f1" in metrics["test"] else "valid"
    level = [
        RIVALS[name]
        for name, scores in metrics["baselines"].items()
        if task.merit(scores[split]) >= task.merit(metrics[split])
    ]
    nodes = "test" if split == "test" else "validation"
    return f"This run does not beat {' or '.join(level)} on the {nodes} nodes." if level else ""
