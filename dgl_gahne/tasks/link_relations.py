"""A second loss: which relation links two nodes? (Chen et al. 2021, "Relation Prediction as an
Auxiliary Training Objective for Improving Multi-Relational Graph Representations")

    loss = Σ_pairs weight · (log Σ_r' exp s(u, r', v) - s(u, r, v))

r' runs over the predicted relations, in each direction, that join the types of u and v.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dgl_gahne.graph.link_scores import mirrored
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.tasks.link_head import NEVER
from dgl_gahne.tasks.link_lists import Group

_MOST_RIVALS = 1024  # beyond which they are drawn, so that the cost follows the edges


@dataclass
class Pairs:
    """One answer of each list of a group, which stands for all its answers."""

    answers: Tensor  # [lists]
    weights: Tensor  # [lists]
    rivals: Tensor  # [rivals]: edge types
    right: Tensor  # [lists]: positions in `rivals`
    misfits: Tensor  # [lists, rivals] of bool: another type asks along that rival


class PairSampler:
    def __init__(self, graph: PreparedGraph) -> None:
        assert graph.links is not None
        schema, predicted = graph.schema, graph.links.relations
        self._answers, self._asks = np.array([(each.src, each.dst) for each in schema.etypes]).T
        self._predicted = np.isin([schema.relation_of[e.channel] for e in schema.etypes], predicted)

    def draw(self, group: Group, seed: Sequence[int]) -> Pairs:
        """For a group that is still on the host."""
        random, etypes = np.random.default_rng(seed), group.etypes.numpy()
        sizes = np.bincount(group.lists.numpy())
        picked = torch.from_numpy(sizes.cumsum() - 1 - random.integers(sizes))
        rivals = np.flatnonzero(self._predicted & (self._answers == self._answers[etypes[0]]))
        rivals = np.union1d(random.permutation(rivals)[:_MOST_RIVALS], etypes)
        misfits = self._asks[etypes, None] != self._asks[rivals]
        of_rivals = map(torch.from_numpy, (rivals, rivals.searchsorted(etypes), misfits))
        return Pairs(group.answers[picked], group.weights * torch.from_numpy(sizes), *of_rivals)


def relation_loss(
    asking: Tensor, answers: Tensor, matrices: Tensor, pairs: Pairs, dtype: torch.dtype
) -> Tensor:
    """`asking` and `answers` are [lists, width], and `matrices` [edge types, 2, width]."""
    products = torch.cat([asking * answers, mirrored(asking) * answers], dim=1).to(dtype)
    scores = products @ matrices.index_select(0, pairs.rivals).flatten(1).to(dtype).T
    scores = scores.float().masked_fill(pairs.misfits, NEVER)
    return functional.cross_entropy(scores, pairs.right, reduction="none") @ pairs.weights
