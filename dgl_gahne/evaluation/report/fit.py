"""The report's table of a regression's fit: labels and errors, from low predictions to high."""

import numpy as np

from dgl_gahne.evaluation.report.charts import Cell, Section
from dgl_gahne.evaluation.report.scores import first_split, sample, some_of
from dgl_gahne.graph.data import TEST, VALID
from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.tasks.regression import Regression

_MOST_NODES, _GROUPS = 200_000, 10


def fit_table(task: Regression, vectors: NodeVectors) -> Section:
    split, nodes = first_split(task.graph, TEST, VALID)
    used = sample(nodes, _MOST_NODES)
    predicted, truth = task.predict(vectors, used), task.numbers[used - task.graph.label_start]
    groups = np.array_split(np.argsort(predicted, kind="stable"), min(_GROUPS, len(used)))
    errors = [float(np.abs(predicted[own] - truth[own]).mean()) for own in groups]
    rows = [
        [
            Cell.number(predicted[own].mean(), ".4g"),
            Cell.number(len(own), ","),
            Cell.number(truth[own].mean(), ".4g"),
            *(Cell.number(value, ".4g") for value in np.quantile(truth[own], [0.1, 0.5, 0.9])),
            Cell.number(error, ".4g", error / (max(errors) or 1)),
        ]
        for own, error in zip(groups, errors, strict=True)
    ]
    explanation = (
        f"On {some_of(len(used), len(nodes), split)}, in groups from the lowest predictions to the "
        "highest. In a good fit the labels rise with the predictions, and lie close around them."
    )
    header = ["Mean prediction", "Nodes", "Mean label", "10% below", "Median", "90% below", "MAE"]
    return Section("Fit", explanation, header, rows)
