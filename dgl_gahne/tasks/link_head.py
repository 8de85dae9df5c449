"""The weights of each relation, and a network's loss on them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.graph.link_scores import queries_of, transposed
from dgl_gahne.graph.schema import Schema
from dgl_gahne.tasks.link_queries import Queries

NEVER = -1e4  # finite, so that a query with no negative has a gradient of 0


class RelationWeights(nn.Module):
    """w and c of `graph.link_scores`, each [channels, width] and read at a relation's first.

    Without `asymmetric` there is no c, which is DistMult.
    """

    offset: Tensor
    _relations: Tensor
    _turned: Tensor
    decay_factor = 0  # its weights are factors, whose neutral value is 1

    def __init__(self, schema: Schema, width: int, asymmetric: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(len(schema.channels), width))
        self.cross = nn.Parameter(torch.zeros_like(self.weight)) if asymmetric else None
        # A first layer over features starts at zero, and a zero has no direction.
        self.register_buffer("offset", 0.1 * torch.randn(width))
        relations = [schema.relation_of[etype.channel] for etype in schema.etypes]
        # 1 where destinations ask, 0 where sources do, and a half where the two are the same.
        turned = [
            (0.5 if schema.opposite(etype) == etype else 1.0) * (schema.etype_of(first) == etype)
            for etype, first in enumerate(relations)
        ]
        self.register_buffer("_relations", torch.tensor(relations), persistent=False)
        self.register_buffer("_turned", torch.tensor(turned)[:, None, None], persistent=False)

    def matrices(self) -> Tensor:
        """[edge types, 2, width]: with which the node that an edge type leads into asks."""
        cross = 0 * self.weight if self.cross is None else self.cross
        own = torch.stack([self.weight, cross], dim=1).index_select(0, self._relations)
        return torch.lerp(own, transposed(own), self._turned)

    def forward(self, embeddings: Tensor, asked: Queries) -> Tensor:
        """The summed cross-entropy of each positive against all unlinked nodes of its type, whose
        softmax mass is estimated from the drawn ones.
        """
        matrices = self.matrices().index_select(0, asked.etypes)
        queries = queries_of(embeddings.index_select(0, asked.nodes), matrices)
        wrong = (queries @ embeddings.index_select(0, asked.negatives).T).view(-1)
        wrong = wrong.index_fill_(0, asked.false_negatives, NEVER).view(len(queries), -1)
        all_wrong = wrong.logsumexp(dim=1) - math.log(asked.drawn_share)
        right = queries.index_select(0, asked.query) * embeddings.index_select(0, asked.positives)
        losses = functional.softplus(all_wrong.index_select(0, asked.query) - right.sum(1))
        return losses @ asked.weights
