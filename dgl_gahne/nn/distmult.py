"""DistMult: score(u, r, v) = Σ_i e_u[i] w_r[i] e_v[i]."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.sampling.batch import Questions

_NEVER = -1e4  # finite, so that a question with no wrong answer has a gradient of 0
_LENGTH = math.sqrt(10)  # so that scores start within ±10


def equal_lengths(embeddings: Tensor) -> Tensor:
    """Training then cannot lower the loss by growing the hubs' vectors, and has to turn them."""
    return functional.normalize(embeddings.float(), dim=1) * _LENGTH


class DistMult(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels, width))  # by a relation's first channel

    def _loss(self, embeddings: Tensor, asked: Questions) -> Tensor:
        queries = embeddings.index_select(0, asked.nodes)
        queries = queries * self.weight.index_select(0, asked.relations)
        wrong = (queries @ embeddings.index_select(0, asked.wrong).T).view(-1)
        wrong = wrong.index_fill_(0, asked.not_wrong, _NEVER).view(len(queries), -1)
        all_wrong = wrong.logsumexp(dim=1) - math.log(asked.drawn_share)
        right = queries.index_select(0, asked.question) * embeddings.index_select(0, asked.right)
        losses = functional.softplus(all_wrong.index_select(0, asked.question) - right.sum(1))
        return losses @ asked.weights

    def summed_loss(self, embeddings: Tensor, questions: list[Questions]) -> Tensor:
        """Cross-entropy of each right answer against all unlinked nodes of its type, whose
        softmax mass is estimated from the drawn ones.
        """
        # A rank with no question still takes part in averaging every gradient.
        total = embeddings[:0].sum() + self.weight[:0].sum()
        return sum((self._loss(embeddings, asked) for asked in questions), total)
