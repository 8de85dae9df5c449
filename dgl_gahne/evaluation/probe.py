"""Scores embeddings that never saw the labels, by a logistic regression on them."""

import torch
from torch import Tensor

from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.tasks.class_scores import summed_loss
from dgl_gahne.tasks.classification import Classification, Classifier

_MOST_LOGITS, _ITERATIONS = 1 << 22, 100
# Vectors are brought to this mean length, so that one L2 penalty suits every method's scale.
_LENGTH = 4.0


def fit_probe(task: Classification, vectors: NodeVectors) -> Classification:
    """Make the head a logistic regression on the finished embeddings of the training nodes."""
    nodes, classes = task.training_nodes(), len(task.target["classes"])
    nodes = nodes[sample_rows(len(nodes), _MOST_LOGITS // max(classes, 32))]
    inputs, truth = torch.from_numpy(vectors[nodes]), torch.from_numpy(task.truth(nodes))
    centre = inputs.mean(dim=0)
    scale = _LENGTH / (inputs - centre).norm(dim=1).mean().clamp_min(1e-6)
    inputs = (inputs - centre) * scale
    weight = torch.zeros(inputs.shape[1], classes, requires_grad=True)
    bias = torch.zeros(classes, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias],
        max_iter=_ITERATIONS,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        penalty = weight.square().sum() / 2
        value = (summed_loss(inputs @ weight + bias, truth) + penalty) / len(nodes)
        value.backward()
        return value

    optimizer.step(loss)
    scaled = weight.detach() * scale
    task.head = Classifier(scaled, bias.detach() - centre @ scaled)
    return task
