"""How GAHNE's two branches, and a labelled node's own inputs, become one embedding."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.models.network import Network, State
from dgl_gahne.nn.distmult import DistMult, equal_lengths
from dgl_gahne.ops.dropout import dropout
from dgl_gahne.ops.linear import glorot
from dgl_gahne.sampling.batch import SkipInputs


def _among(rows: Tensor, start: int, nodes: int) -> Tensor:
    """[nodes, width], with `rows` from `start` on and zeros around them."""
    return functional.pad(rows, (0, 0, start, nodes - start - len(rows)))


class FusedNetwork(Network):
    """
        E_graph = [Z ‖ Z_w] W + b + X_own Θ_own,  E_label = L Θ_label + b_label
        E = (1 - s) E_graph + s E_label,  scores = E Θ'

    Each part has a loss of its own. Under a joint one the branches learn the training nodes by
    heart, and leave the label inputs L nothing to explain.
    """

    def __init__(self, classes: int, config: ModelConfig, own_width: int, label_width: int) -> None:
        super().__init__()
        width = config.hidden
        self.fusion_weight = glorot(2 * width, width)
        self.fusion_bias = nn.Parameter(torch.zeros(width))
        self.classifier = glorot(width, classes).requires_grad_(classes > 0)
        self.dropout = config.dropout
        if own_width:
            self.own_weight = nn.Parameter(torch.zeros(own_width, width))
        self.label_share = float(config.label_share) if label_width else 0.0
        if label_width:
            self.label_weight = nn.Parameter(torch.zeros(label_width, width))
            self.label_bias = nn.Parameter(torch.zeros(width))

    def add_link_scores(self, channels: int) -> None:
        self.links = DistMult(channels, len(self.fusion_bias))
        # With features alone the first layer starts at zero, and a zero has no direction.
        nn.init.normal_(self.fusion_bias, std=0.1)

    def parts(self, state: State, own: SkipInputs | None) -> list[Tensor]:
        graph = torch.addmm(self.fusion_bias, torch.cat(tuple(state), dim=1), self.fusion_weight)
        if own is not None and own.values.shape[1]:
            added = dropout(own.values, self.dropout, self.training) @ self.own_weight
            graph = graph + _among(added, own.start, len(graph))
        if self.links is not None:
            graph = equal_lengths(graph)
        if own is None or own.labels is None:
            return [graph]
        label = torch.addmm(self.label_bias, own.labels, self.label_weight)
        return [graph, _among(label, own.start, len(graph))]

    def fuse(self, state: State, own: SkipInputs | None = None) -> Tensor:
        graph, *label = self.parts(state, own)
        return graph.lerp(label[0], self.label_share) if label else graph
