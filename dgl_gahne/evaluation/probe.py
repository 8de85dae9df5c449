"""A logistic regression on finished embeddings, for a model that never saw the labels."""

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.evaluation.scores import summed_loss
from dgl_gahne.graph.data import TRAIN
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.models.classifier import Classifier, Target
from dgl_gahne.ops.indices import sample_rows

_MOST_SCORES = 1 << 22
_ITERATIONS = 100
# Vectors are brought to this mean length, so that one L2 penalty suits every method's scale.
_LENGTH = 4.0


def can_probe(graph: PreparedGraph) -> bool:
    return graph.labels is not None and graph.trained_classes > 0


def fit_probe(graph: PreparedGraph, vectors: np.ndarray) -> Classifier:
    """`vectors` are the labelled type's embeddings. Only training labels are read."""
    labels, target = graph.labels, Target.of(graph)
    assert labels is not None
    nodes = np.flatnonzero(labels.split == TRAIN)
    nodes = nodes[sample_rows(len(nodes), _MOST_SCORES // max(len(target.classes), 32))]
    inputs, truth = torch.from_numpy(vectors[nodes]), torch.from_numpy(labels.values[nodes])
    centre = inputs.mean(dim=0)
    scale = _LENGTH / (inputs - centre).norm(dim=1).mean().clamp_min(1e-6)
    inputs = (inputs - centre) * scale
    weight = torch.zeros(inputs.shape[1], len(target.classes), requires_grad=True)
    bias = torch.zeros(len(target.classes), requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        penalty = weight.square().sum() / 2
        value = (summed_loss(inputs @ weight + bias, truth) + penalty) / len(nodes)
        value.backward()
        return value

    optimizer.step(loss)
    scaled = weight.detach() * scale
    return Classifier(target, scaled, bias.detach() - centre @ scaled)
