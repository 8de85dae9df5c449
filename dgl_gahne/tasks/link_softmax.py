"""The bilinear model's loss and its gradients, which are written out for speed.

    loss = Σ_answers weight · softplus(log Σ_wrong exp(q · e_wrong) - log n - q · e_answer)

An answer has to outweigh only its part of the wrong nodes, among the n answers of its list. The sum
over all wrong nodes is estimated without bias from the drawn ones.
"""

import torch
from torch import Tensor
from torch.nn import functional

from dgl_gahne.ops.row_pairs import add_rows_, row_dots
from dgl_gahne.tasks.link_head import NEVER
from dgl_gahne.tasks.link_lists import Group


@torch.no_grad()
def softmax_loss(
    queries: Tensor, vectors: Tensor, group: Group, gradient: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The loss, and its gradient for `queries` [lists, width]. That for `vectors` [nodes, width] is
    added to `gradient`. The large products are in `dtype`.
    """
    wrong = vectors.index_select(0, group.drawn).to(dtype)
    scores = torch.addmm(group.offsets.to(dtype), queries.to(dtype), wrong.T)
    scores.view(-1).index_fill_(0, group.spared, NEVER)
    shares = scores.softmax(dim=1)
    of_drawn = scores.amax(dim=1).float() - shares.amax(dim=1).float().log()  # their logsumexp

    selves = group.nodes[group.own_rivals]
    of_self = torch.full_like(of_drawn, 2 * NEVER)
    of_self[group.own_rivals] = row_dots(queries, group.own_rivals, vectors, selves)
    of_all = torch.logaddexp(of_drawn, of_self)
    right = row_dots(queries, group.lists, vectors, group.answers)
    margins = (of_all - group.log_sizes)[group.lists] - right
    weights = group.weights[group.lists]
    pulls = margins.sigmoid() * weights  # [answers]
    pushes = torch.zeros_like(of_all).index_add_(0, group.lists, pulls)  # [lists]

    on_drawn = (pushes * (of_drawn - of_all).exp())[:, None]
    of_queries = (shares @ wrong).float().mul_(on_drawn)
    add_rows_(gradient, group.drawn, (shares.T @ (queries * on_drawn).to(dtype)).float())
    on_self = (pushes * (of_self - of_all).exp())[group.own_rivals]
    for lists, nodes, factors in (
        (group.lists, group.answers, -pulls),
        (group.own_rivals, selves, on_self),
    ):
        add_rows_(of_queries, lists, vectors, nodes, factors)
        add_rows_(gradient, nodes, queries, lists, factors)
    return functional.softplus(margins) @ weights, of_queries
