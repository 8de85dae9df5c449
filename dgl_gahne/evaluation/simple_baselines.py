"""Two cheap classifiers that every run with labels is scored beside, on the same split."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.data import SPLITS, TEST, VALID
from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.inputs.labels import class_codes
from dgl_gahne.inputs.ridge import Ridge
from dgl_gahne.inputs.views import Scales, Views
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.runtime.memory import keeping_freed_memory
from dgl_gahne.tasks.class_scores import mean_f1
from dgl_gahne.tasks.classification import Classification, Classifier

BASELINES = {"majority": "the majority class", "linear": "a linear model"}
_WORK = 1e10  # multiply-adds, or a few seconds
_FEWEST_ITERATIONS, _MOST_COLUMNS, _COLUMNS_AT_ONCE = 5, 128, 64
_SLOPE = 4


@keeping_freed_memory()
def _ridge_outputs(task: Classification, codes: Tensor, scored: np.ndarray) -> tuple[Tensor, int]:
    """From each node's features and neighbours' ids. Also how many nodes it was fitted on."""
    graph, nodes, width = task.graph, task.training_nodes(), codes.shape[1]
    start, count = graph.offsets[task.labelled_type], graph.counts[task.labelled_type]
    view = Views(graph, task.labelled_type, Scales.of(graph)).near()
    cost = 4 * sum(product.factors[0].cost for product in view) / count
    nodes = nodes[sample_rows(len(nodes), int(_WORK / _FEWEST_ITERATIONS / width / (cost + 1)))]
    ridge, truth = Ridge(view, count, nodes - start), torch.from_numpy(task.truth(nodes))
    targets = truth[:, : len(codes)].float() @ codes if truth.dim() == 2 else codes[truth.long()]
    iterations = max(ridge.iterations_within(_WORK / width), _FEWEST_ITERATIONS)
    outputs = [
        ridge.predict(ridge.solve(columns.contiguous(), None, iterations)[0], scored - start)
        for columns in targets.split(_COLUMNS_AT_ONCE, dim=1)
    ]
    return torch.cat(outputs, dim=1), len(nodes)


def score_baselines(trained: Classification) -> dict[str, Any]:
    """For each of BASELINES, its scores on each held-out split."""
    graph, prior = trained.graph, trained.prior_logits
    scored = np.sort(np.concatenate([graph.nodes_in(VALID), graph.nodes_in(TEST)]))
    if not len(scored):
        return {}
    codes = class_codes(len(prior), min(len(prior), _MOST_COLUMNS))
    outputs, fitted_on = _ridge_outputs(trained, codes, scored)
    vectors = NodeVectors(graph, scored, outputs.numpy())

    def scores(head: Classifier, tuned: bool) -> dict[str, Any]:
        task = Classification(graph, trained.config, trained.world)
        task.head = head
        if tuned:
            task.tune(vectors)
        found = {split: task.scores(vectors, split, True) for split in SPLITS[1:]}
        return {split: {k: v for k, v in found[split].items() if k != "loss"} for split in found}

    # From shares to something like logits, with a label counting from one half.
    slope = _SLOPE * (2 if trained.target["multi_label"] else 1)
    linear = Classifier(slope * codes.T, torch.tensor(-slope / 2))
    return {
        "majority": scores(Classifier(0 * codes.T, prior), tuned=False),
        "linear": scores(linear, tuned=True) | {"training_nodes": fitted_on},
    }


def verdict(task: Classification, metrics: dict[str, Any]) -> str | None:
    """A sentence if a baseline is as good on the test nodes, or else on the validation nodes."""
    split, nodes = ("test", "test") if "micro_f1" in metrics["test"] else ("valid", "validation")
    level = []
    for name, scores in metrics["baselines"].items():
        wanted = task.config.train.keep_by, "average_precision" * task.is_yes_or_no
        key = next((key for key in wanted if key in scores[split]), None)
        own, other = (
            each[key] if key else mean_f1(each) for each in (metrics[split], scores[split])
        )
        if other >= own:
            title = key or "the mean of micro_f1 and macro_f1"
            level.append(f"{BASELINES[name]} ({title}: {own:.4f} against {other:.4f})")
    return f"On the {nodes} nodes, this run does not beat {' or '.join(level)}." if level else None
