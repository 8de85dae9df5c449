"""Sums over a sparse matrix's entries with a weight for each head, and their gradients."""

from typing import Any

import torch
from torch import Tensor

from dgl_gahne.ops.sparse import Sparse

_EDGES_IN_CACHE = 4096


def _sums_by_head(graph: Sparse, weights: Tensor, values: Tensor) -> Tensor:
    """`graph @ values`, with `weights` [heads, edges] as its entries for each head's columns."""
    heads = len(weights)
    # In this view, a head's part of row j is row j * heads + head, so nothing is transposed.
    parts, columns = values.view(-1, values.shape[1] // heads), graph.columns * heads
    sums = [
        Sparse(graph.indptr, columns, own).multiply(parts[head:])
        for head, own in enumerate(weights.detach())
    ]
    return torch.cat(sums, dim=1)


class EdgeMaps:
    """Sparse products between a graph's nodes and its edges; `gather` and `scatter` are slower."""

    def __init__(self, graph: Sparse) -> None:
        count, ones = len(graph.columns), torch.ones_like(graph.values)
        each = torch.arange(count + 1, dtype=torch.int32, device=ones.device)
        rows = torch.repeat_interleave(graph.indptr.diff(), output_size=count)
        self.graph = graph
        self.sum = Sparse(graph.indptr, each[:-1], ones, Sparse(each, rows, ones))  # [nodes, edges]
        self.node = Sparse(each, rows, ones, self.sum)  # [edges, nodes]
        self.neighbour = Sparse(each, graph.columns, ones)  # [edges, inputs]
        if graph.transposed is not None:
            self.by_column = graph.columns.argsort(stable=True).int()
            self.neighbour.transposed = Sparse(graph.transposed.indptr, self.by_column, ones)


class WeightedSums(torch.autograd.Function):
    """`_sums_by_head` with gradients. On a CPU, no tensor holds a vector for each edge."""

    @staticmethod
    def forward(ctx: Any, edges: EdgeMaps, weights: Tensor, values: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(weights, values)
        return _sums_by_head(edges.graph, weights, values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        edges, (weights, values), gradient = ctx.edges, ctx.saved_tensors, gradient.contiguous()
        heads, count = weights.shape
        in_head = torch.eye(heads, device=values.device).repeat_interleave(
            values.shape[1] // heads, dim=1
        )
        size = _EDGES_IN_CACHE if values.is_cpu else max(count, 1)
        ends = zip(edges.node.columns.split(size), edges.graph.columns.split(size), strict=True)
        of_weights = [
            in_head @ gradient.index_select(0, rows).mul_(values.index_select(0, columns)).T
            for rows, columns in ends
        ]
        by_column = weights.index_select(1, edges.by_column)
        of_values = _sums_by_head(edges.graph.transposed, by_column, gradient)
        return None, torch.cat(of_weights, dim=1), of_values
