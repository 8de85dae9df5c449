"""Multi-head attention over a node's neighbours (Veličković et al., 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.errors import GahneError
from dgl_gahne.ops.dropout import dropout
from dgl_gahne.ops.edge_sums import EdgeMaps, WeightedSums
from dgl_gahne.ops.sparse import Sparse
from dgl_gahne.runtime.devices import autocast

_SLOPE = 0.2


class GraphAttention(nn.Module):
    """z_i = ‖_heads Σ_j s_ij h_j + b, with s_ij ∝ A_ij exp(LeakyReLU(aᵀ [h_i ‖ h_j])).

    h is already projected, and split among the heads. `a` starts at zero, so attention that
    training never reaches is uniform, and not random.
    """

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        if width % heads:
            raise GahneError(
                f"The heads share the width, so model.hidden ({width}) must be a multiple of "
                f"model.heads ({heads})."
            )
        self.heads, self.dropout = heads, dropout
        self.of_node = nn.Parameter(torch.zeros(heads, 1, width // heads))
        self.of_neighbour = nn.Parameter(torch.zeros(heads, 1, width // heads))
        self.bias = nn.Parameter(torch.zeros(width))

    def _weights(self, edges: EdgeMaps, own: Tensor, values: Tensor) -> Tensor:
        """[edges, heads]: s_ij before it is divided by its sum over j."""
        with autocast(own.device, False):
            of_node, of_neighbour = (
                rows @ torch.block_diag(*vectors.to(rows.device)).T
                for rows, vectors in ((own, self.of_node), (values, self.of_neighbour))
            )
        scores = functional.leaky_relu(
            edges.node @ of_node + edges.neighbour @ of_neighbour, _SLOPE
        )
        highest = functional.embedding_bag(
            edges.sum.columns, scores.detach(), edges.sum.indptr[:-1], mode="max"
        )
        return (scores - edges.node @ highest).exp() * edges.graph.values[:, None]

    def forward(self, graph: Sparse, own: Sparse, inputs: Tensor) -> Tensor:
        """`graph` is A with self-loops and `own` picks each node's input; both [nodes, inputs]."""
        values = inputs.float().contiguous()
        nodes = own @ values
        if not torch.is_grad_enabled() and len(values) > len(graph.columns):
            # A chunk of inference reads little of a table that holds every node.
            values = values.index_select(0, graph.columns)
            each = torch.arange(len(values), dtype=torch.int32, device=values.device)
            graph = Sparse(graph.indptr, each, graph.values)
        edges = EdgeMaps(graph)
        weights = self._weights(edges, nodes, values)
        kept = dropout(weights.T.contiguous(), self.dropout, self.training)
        sums = WeightedSums.apply(edges, kept, values).unflatten(1, (self.heads, -1))
        means = sums / (edges.sum @ weights).clamp_min(1e-18)[:, :, None]
        # In inference the inputs may be too large for the device, and were then read on the host.
        return means.flatten(1).to(self.bias.device) + self.bias
