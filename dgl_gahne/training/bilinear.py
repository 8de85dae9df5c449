"""Trains the bilinear model. A step spreads every row, and scores its share of the links."""

import torch
from torch import Tensor

from dgl_gahne.graph.link_scores import queries_of
from dgl_gahne.models.bilinear import Bilinear
from dgl_gahne.models.bilinear_defaults import link_steps
from dgl_gahne.ops.row_pairs import add_rows_
from dgl_gahne.runtime.memory import keeping_freed_memory
from dgl_gahne.runtime.transfer import to_device
from dgl_gahne.tasks.link_lists import AnswerLists
from dgl_gahne.tasks.link_ranking import rivals_itself
from dgl_gahne.tasks.link_relations import PairSampler, relation_loss
from dgl_gahne.tasks.link_softmax import softmax_loss
from dgl_gahne.training.adam import Adam, Settings
from dgl_gahne.training.defaults import uses_bfloat16
from dgl_gahne.training.fitting import Fitting
from dgl_gahne.training.optimizer import learning_rate

_BETAS, _EPSILON = (0.9, 0.99), 1e-12  # a row's gradient is about 1 / nodes
_SPREAD_BETAS = (0.6, 0.99)  # spreading already averages gradients, so more momentum only lags
_STEPS_WITH_ALL_EDGES = 32


class Gradients:
    """Of the loss and the penalty, on one model. Ranks take a step's groups in turn."""

    def __init__(self, model: Bilinear) -> None:
        graph, config, world = model.graph, model.task.config, model.task.world
        self._model, self._config, self._world = model, config, world
        self.steps_in_pass = link_steps(config, graph).in_pass
        rivals = [rivals_itself(graph, etype) for etype in range(len(graph.adjacency))]
        self.lists = AnswerLists(graph, model.linked, rivals)
        self._pairs = PairSampler(graph)
        self._dtype = (
            torch.bfloat16 if uses_bfloat16(config, graph, world.device) else torch.float32
        )

    def _sum_over_ranks(self) -> None:
        for parameter in self._model.module.parameters():
            assert parameter.grad is not None
            self._world.sum_(parameter.grad)

    def _penalise_other_lists(self, inner: slice) -> None:
        """They have no query, so the row counts twice."""
        rows, factor = self._model.network.rows, 4 * float(self._config.train.weight_decay)
        if (weights := self.lists.other_penalties) is not None and rows.grad is not None:
            weights = weights.to(rows.device)[:, None]
            rows.grad[:, inner].addcmul_(rows.detach()[:, inner], weights, value=factor)

    def __call__(self, step: int) -> Tensor:
        """Set every parameter's gradient, for a whole pass in which all steps were like this one.
        Returns this rank's share of the loss.
        """
        model, config, world = self._model, self._config, self._world
        network, seed, scale = model.network, config.train.seed, self.steps_in_pass
        inner = slice(model.fixed, -model.fixed)
        model.module.zero_grad()
        vectors, all_matrices = network(model.inputs, self._dtype), model.task.head.matrices()
        matrices = all_matrices.detach().requires_grad_()
        matrices.grad, of_vectors = torch.zeros_like(matrices), torch.zeros_like(vectors)
        loss, of_rows = vectors.new_zeros(()), []
        for number, chosen in enumerate(self.lists.step(seed, step, self.steps_in_pass)):
            if number % world.size != world.rank:
                continue
            group = self.lists.group(chosen, config.link.negatives, [seed, step, number, 1])
            group.weights *= scale
            share = config.link.relation_loss
            pairs = self._pairs.draw(group, [seed, step, number, 2]) if share else None
            group = to_device(group, world.device)
            asking, rows = (
                table.detach().index_select(0, group.nodes).requires_grad_()
                for table in (vectors, network.rows)
            )
            own = matrices.index_select(0, group.etypes)
            queries = queries_of(asking, own)
            part, of_queries = softmax_loss(
                queries.detach(), vectors, group, of_vectors, self._dtype
            )
            # DURA (Zhang et al. 2020): on a row and on its query, so neither can grow for free.
            sizes = (rows.square() + queries_of(rows, own).square())[:, inner].sum(dim=1)
            penalty = float(config.train.weight_decay) * scale * sizes @ group.penalties
            torch.autograd.backward([queries, penalty], [of_queries, None])
            if pairs is not None:
                pairs = to_device(pairs, world.device)
                answers = vectors.index_select(0, pairs.answers).requires_grad_()
                (share * relation_loss(asking, answers, matrices, pairs, self._dtype)).backward()
                assert answers.grad is not None
                add_rows_(of_vectors, pairs.answers, answers.grad)
            assert asking.grad is not None and rows.grad is not None
            add_rows_(of_vectors, group.nodes, asking.grad)
            of_rows.append((group.nodes, rows.grad))
            loss += part
        del vectors
        network.backward(model.inputs, of_vectors, self._dtype)
        for nodes, gradient in of_rows:
            assert network.rows.grad is not None
            add_rows_(network.rows.grad, nodes, gradient)
        all_matrices.backward(matrices.grad)
        self._sum_over_ranks()
        self._penalise_other_lists(inner)
        return loss


class BilinearTrainer(Fitting):
    """Plain Adam, since spreading gives every row a gradient in every step."""

    def __init__(self, model: Bilinear) -> None:
        self._gradients, self._settings = Gradients(model), model.task.config.train
        self._steps = link_steps(model.task.config, model.graph).in_epoch
        named: dict[str, Tensor] = dict(model.module.named_parameters())
        settings = Settings(0, _EPSILON, _SPREAD_BETAS if model.network.hops else _BETAS)
        self._adam = Adam({name: (parameter, settings) for name, parameter in named.items()})
        validates = len(model.task.validation_nodes()) > 0
        embed = (lambda: model.embed((), 0)) if validates else None
        super().__init__(model.task, model.weights(), self._adam.state, embed)

    @property
    def steps(self) -> int:
        return self._steps

    def _step(self, gradients: Gradients, step: int, rate: float) -> Tensor:
        loss = gradients(step)
        self._adam.step(rate)
        return loss

    def _train(self, epoch: int, step: int) -> Tensor:
        rate = learning_rate(self._settings, epoch + step / self.steps)
        return self._step(self._gradients, epoch * self.steps + step, rate)

    def train_on_all(self, model: Bilinear, kept_epoch: int) -> None:
        """A few more steps, for `model`: the same parameters, on the graph with the held-out edges.

        The rate falls to zero from that of the kept epoch. After a kill they are simply repeated.
        """
        del self._gradients
        gradients, count = Gradients(model), min(_STEPS_WITH_ALL_EDGES, kept_epoch * self.steps)
        rate = learning_rate(self._settings, kept_epoch)
        with keeping_freed_memory():
            for step in range(count):
                self._step(gradients, step, rate * (1 - step / count))
