"""A row for each node, plus its projected features, spread linearly over the graph.

    Z = R + X Θ,   E = (Z + Â Z + … + Â^hops Z) / (hops + 1),   Â = (D + τ)^-½ A (D + τ)^-½

That is LightGCN's propagation (He et al. 2020) over merged relations. E's outer columns are
then set to the node's popularity.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dgl_gahne.inputs.fold_in import set_popularity
from dgl_gahne.ops.sparse import Sparse

_ROWS_IN_CHUNK = 1 << 14  # of features, which may be float16 and on the host


@dataclass
class SpreadInputs:
    """What `SpreadRows` reads of a graph. Nodes have their global numbers."""

    operator: Sparse | None  # Â, where rows are spread
    popularity: Tensor  # [nodes, a few]
    features: dict[int, tuple[int, Tensor]]  # for some types: the first node, and [nodes, a width]


class SpreadRows(nn.Module):
    """The map is linear and as large as the graph, so `backward` stands in for autograd.

    Args:
        widths: Of each type's features, 0 without.
        community: How many columns the export adds. `basis` holds their axes.
    """

    basis: Tensor

    def __init__(
        self, nodes: int, widths: Sequence[int], width: int, hops: int, community: int
    ) -> None:
        super().__init__()
        self.hops, self.rows = hops, nn.Parameter(torch.zeros(nodes, width))
        self.projections = nn.ParameterDict(
            {str(t): torch.zeros(columns, width) for t, columns in enumerate(widths) if columns}
        )
        self.register_buffer("basis", torch.zeros(width, community))

    def _spread(self, inputs: SpreadInputs, rows: Tensor, dtype: torch.dtype) -> Tensor:
        """A product with Â waits for memory, so a `dtype` of half the bytes is much faster."""
        if inputs.operator is None:
            return rows.clone()
        own = rows.to(dtype)
        total = inputs.operator.multiply(own)
        for _ in range(self.hops - 1):
            total = inputs.operator.multiply(total.add_(own))
        return total.to(rows.dtype).add_(rows).div_(self.hops + 1)

    def _features(self, inputs: SpreadInputs) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """In chunks: some nodes, their features, and the Θ of their type."""
        for node_type, (start, table) in inputs.features.items():
            for chunk in table.split(_ROWS_IN_CHUNK):
                # So that a step moves a node as far, however many columns there are.
                scaled = chunk.to(self.rows) / table.shape[1] ** 0.5
                yield (
                    slice(start, start := start + len(chunk)),
                    scaled,
                    self.projections[str(node_type)],
                )

    @torch.no_grad()
    def forward(self, inputs: SpreadInputs, dtype: torch.dtype = torch.float32) -> Tensor:
        """E: [nodes, width]"""
        rows = self.rows.detach().clone() if inputs.features else self.rows.detach()
        for nodes, features, theta in self._features(inputs):
            rows[nodes].addmm_(features, theta)
        vectors = self._spread(inputs, rows, dtype)
        set_popularity(vectors, inputs.popularity)
        return vectors

    @torch.no_grad()
    def backward(self, inputs: SpreadInputs, gradient: Tensor, dtype: torch.dtype) -> None:
        """Set the parameters' gradients from E's, which is overwritten. Â is symmetric."""
        outer = inputs.popularity.shape[1]
        gradient[:, :outer] = gradient[:, -outer:] = 0
        self.rows.grad = gradient = self._spread(inputs, gradient, dtype) if self.hops else gradient
        for theta in self.projections.values():
            theta.grad = torch.zeros_like(theta)
        for nodes, features, theta in self._features(inputs):
            assert theta.grad is not None
            theta.grad.addmm_(features.T, gradient[nodes])
