"""What a model reads: the sampled graph as sparse operators, layer by layer.

A layer computes some nodes, sorted by type. It has a *channel row* for each of these nodes in
each channel of which it is a member, sorted by channel. So the cost follows the edges, and not
relations times nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.ops.sparse import Sparse
from dgl_gahne.runtime.transfer import Rows


@dataclass
class Layout:
    """How a layer's channel rows relate to its nodes."""

    channel_sizes: list[int]
    collect: Sparse  # [nodes, channel rows]: sums each node's rows
    mass: Tensor | None = None  # [nodes]: each node's weight in a mean over nodes; None is equal

    def scaled(self, rows: Tensor, factors: Tensor) -> Tensor:
        """The channel rows, each times its channel's entry of `factors`."""
        pairs = zip(factors.to(rows).unbind(), self.channel_sizes, strict=True)
        return rows * torch.cat([factor.expand(size, 1) for factor, size in pairs])


@dataclass
class Filter:
    """Σ_{k=1..K} P_tᵏ for all channels t, as P Z + P (Σ_{k=1..K-1} Pᵏ Z)."""

    direct: Sparse  # [channel rows, inputs]
    carry: Sparse | None = None  # [channel rows, the channel rows of `deeper`]
    deeper: "Filter | None" = None

    def __matmul__(self, inputs: Tensor) -> Tensor:
        return self.with_deeper(self.direct @ inputs, inputs)

    def with_deeper(self, result: Tensor, inputs: Tensor) -> Tensor:
        """Add the powers above the first to `result`, which is `direct @ inputs`."""
        if self.carry is None or self.deeper is None:
            return result
        return result + self.carry @ (self.deeper @ inputs)


@dataclass
class Operators:
    """One layer's propagation, for both branches, from the same sampled edges."""

    channels: Filter
    whole: Sparse  # [nodes, inputs]

    def readers(self) -> list[Sparse]:
        """The matrices whose columns are the layer's inputs."""
        matrices = [self.whole]
        level: Filter | None = self.channels
        while level is not None:
            matrices.append(level.direct)
            level = level.deeper
        return matrices


@dataclass
class FirstHop:
    """Propagated features, which hold no parameter and so can be computed ahead."""

    channels: Sequence[Tensor | Rows]  # for each channel, [its rows, the width of its spaces]
    whole: Sequence[Tensor | Rows]  # for each node type, [its nodes, the width of its spaces]


@dataclass
class Inputs:
    """What the first layer reads."""

    layout: Layout
    fixed: FirstHop | None = None
    learned: Operators | None = None  # its columns are positions in `learned_rows`
    learned_rows: np.ndarray | None = None  # sorted rows of the learned table, on the host


@dataclass
class SkipInputs:
    """What the last layer's nodes bring to their own embeddings, and to nobody else's."""

    features: list[list[Tensor | Rows]]  # for each node type, one or more [its nodes, a width]
    # Of the labelled type's nodes, the first of which has the position `labels_start`:
    labels: Tensor | Rows | None = None  # [nodes, blocks, columns], from other nodes' labels
    judges: Tensor | Rows | None = (
        None  # [nodes, 1] of bool: those that the graph part is not fitted to
    )
    labels_start: int = 0
    history: Tensor | None = None  # [nodes, a width], with dated labels


@dataclass
class Batch:
    """All that a network reads to embed some nodes."""

    inputs: Inputs
    layers: list[tuple[Layout, Operators]]  # the second layer to the last
    skip: SkipInputs | None = None
