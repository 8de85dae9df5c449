"""Two cheap classifiers that every run with labels is scored beside, on the same split."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.data import SPLITS, TEST, VALID
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.inputs.labels import class_codes
from dgl_gahne.inputs.ridge import Ridge
from dgl_gahne.inputs.views import Factor, Product, Scales, Views
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.runtime.memory import keeping_freed_memory
from dgl_gahne.tasks.class_scores import mean_f1
from dgl_gahne.tasks.classification import Classification, Classifier
from dgl_gahne.tasks.labelled import LabelTask

BASELINES = {"majority": "the majority class", "linear": "a linear model"}
_WORK = 1e10  # multiply-adds, or a few seconds
_FEWEST_ITERATIONS, _MOST_COLUMNS, _COLUMNS_AT_ONCE = 5, 128, 64
_SLOPE, _MOST_DENSE_ROWS = 4, 20_000
# The linear model's inputs [nodes, a width]. With None they are features and neighbours' ids.
Inputs = Callable[[np.ndarray], np.ndarray] | None


def held_out_nodes(graph: PreparedGraph) -> np.ndarray:
    return np.sort(np.concatenate([graph.nodes_in(VALID), graph.nodes_in(TEST)]))


@keeping_freed_memory()
def ridge_outputs(
    task: LabelTask,
    targets_of: Callable[[np.ndarray], Tensor],
    width: int,
    scored: np.ndarray,
    inputs: Inputs,
) -> tuple[Tensor, int]:
    """[scored, width] from a ridge regression. Also how many nodes it was fitted on."""
    graph, nodes = task.graph, task.training_nodes()
    if inputs is None:
        start, count = graph.label_start, graph.counts[task.labelled_type]
        view = Views(graph, task.labelled_type, Scales.of(graph)).near()
        cost = 4 * sum(product.factors[0].cost for product in view) / count
        nodes = nodes[sample_rows(len(nodes), int(_WORK / _FEWEST_ITERATIONS / width / (cost + 1)))]
        known, wanted = nodes - start, scored - start
    else:
        nodes = nodes[sample_rows(len(nodes), _MOST_DENSE_ROWS)]
        view = [Product([Factor(inputs(np.concatenate([nodes, scored])))])]
        count = len(nodes) + len(scored)
        known, wanted = np.split(np.arange(count), [len(nodes)])
    ridge, targets = Ridge(view, count, known), targets_of(nodes)
    iterations = max(ridge.iterations_within(_WORK / width), _FEWEST_ITERATIONS)
    outputs = [
        ridge.predict(ridge.solve(columns.contiguous(), None, iterations)[0], wanted)
        for columns in targets.split(_COLUMNS_AT_ONCE, dim=1)
    ]
    return torch.cat(outputs, dim=1), len(nodes)


def score_baselines(trained: Classification, inputs: Inputs = None) -> dict[str, Any]:
    """For each of BASELINES, its scores on each held-out split."""
    graph, prior = trained.graph, trained.prior_logits
    if not len(scored := held_out_nodes(graph)):
        return {}
    codes = class_codes(len(prior), min(len(prior), _MOST_COLUMNS))

    def targets(nodes: np.ndarray) -> Tensor:
        truth = torch.from_numpy(trained.truth(nodes))
        return truth[:, : len(codes)].float() @ codes if truth.dim() == 2 else codes[truth.long()]

    outputs, fitted_on = ridge_outputs(trained, targets, codes.shape[1], scored, inputs)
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
    split = "test" if "micro_f1" in metrics["test"] else "valid"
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
    return shortfall(split, level)


def shortfall(split: str, level: list[str]) -> str | None:
    nodes = "test" if split == "test" else "validation"
    return f"On the {nodes} nodes, this run does not beat {' or '.join(level)}." if level else None
