"""What the random-walk methods share: their settings, their schedule and their new nodes."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.merged import fill_unknown
from dgl_gahne.models.base import TABLE, Tensors
from dgl_gahne.models.shallow.corpus import Corpus
from dgl_gahne.models.shallow.edges import merge_etypes, walkable_etypes
from dgl_gahne.models.shallow.method import RunSteps, ShallowMethod
from dgl_gahne.models.shallow.walkers import Walks
from dgl_gahne.ops.indices import derived_seed
from dgl_gahne.runtime import memory
from dgl_gahne.runtime.console import say

_AUTO_VISITS = 30_000_000  # about a minute on one core
_FEWEST_WALKS, _MOST_WALKS = 5, 40
_FIRST_RATE, _LAST_RATE = 0.025, 0.0001  # word2vec's


class Learner(Protocol):
    """Turns walks into vectors."""

    state: dict[str, Tensor]  # with "vectors" [nodes, width], which is exported

    def learn(self, walks: Walks, rates: Sequence[float], seed: int) -> float | None:
        """`rates` are the learning rates at the first and the last walk. Returns any loss."""


class WalkMethod(ShallowMethod):
    """Draws walks, and has a `Learner` turn them into vectors."""

    biased = False  # whether walks.p and walks.q count

    @abstractmethod
    def learner(self, corpus: Corpus) -> Learner: ...

    @classmethod
    def routes(cls, config: Config, graph: PreparedGraph) -> list[list[list[int]]]:
        """For each kind of walk, and each step of its cycle, the edge types that it may take."""
        if config.model.metapaths:
            name = config.model.name
            raise GahneError(f"model.metapaths guide the walks of metapath2vec, not {name}.")
        return [[walkable_etypes(graph.schema)]]

    @classmethod
    def resolve(cls, config: Config, graph: PreparedGraph) -> Config:
        walks, name = config.walks, config.model.name
        if not cls.biased and not walks.p == walks.q == 1:
            raise GahneError(f"walks.p and walks.q bias the walks of node2vec, not of {name}.")
        starts = 0
        for first_etypes, *_ in cls.routes(config, graph):
            has_edges = np.zeros(graph.num_nodes, bool)
            for etype in first_etypes:
                nodes = graph.of_type(graph.schema.etypes[etype].dst)
                has_edges[nodes] |= np.diff(graph.adjacency[etype].indptr) > 0
            starts += int(has_edges.sum())
        if not starts:
            raise GahneError(f"{name} learns from edges, and this graph has none to walk along.")
        per_node = walks.per_node
        if per_node == "auto":
            affordable = _AUTO_VISITS // (starts * walks.length)
            per_node = min(max(affordable, _FEWEST_WALKS), _MOST_WALKS)
        return config.with_values(walks={"per_node": per_node}, train={"epochs": per_node})

    @classmethod
    def describe(cls, config: Config) -> str:
        walks = config.walks
        bias = f" (p = {walks.p:g}, q = {walks.q:g})" * cls.biased
        return (
            f"{cls.title}{bias}, {walks.per_node} walks of {walks.length} from each node, "
            f"window {walks.window}, {walks.negatives} negatives"
        )

    def corpus(self) -> Corpus:
        walks, graph = self.config.walks, self.graph
        routes = [
            [merge_etypes(graph, etypes) for etypes in route]
            for route in self.routes(self.config, graph)
        ]
        return Corpus(routes, walks.length, self.config.train.seed, walks.p, walks.q)

    def fit(self, run: RunSteps) -> Tensors:
        graph, seed = self.graph, self.config.train.seed
        memory.require(8 * graph.num_nodes * self.config.model.hidden, "the vectors need")
        corpus = self.corpus()
        learner = self.learner(corpus)
        visited = np.zeros(graph.num_nodes + 1, bool)  # the last one takes the -1 of dead ends
        steps = self.config.train.epochs * corpus.steps

        def train(epoch: int, step: int) -> float | None:
            walks, done = corpus.walks(epoch, step), epoch * corpus.steps + step
            visited[walks.nodes] = True
            rates = np.interp([done, done + 1], [0, steps], [_FIRST_RATE, _LAST_RATE])
            return learner.learn(walks, rates.tolist(), derived_seed(seed, epoch, step))

        run(learner.state | {"visited": torch.from_numpy(visited)}, corpus.steps, train)
        table, known = learner.state["vectors"].numpy(), visited[:-1]
        if missed := int((~known).sum()):
            say(f"No walk reached {missed:,} node(s). They take their neighbours' or type's mean.")
        fill_unknown(graph, table, known)
        return {TABLE: learner.state["vectors"], "visited": torch.from_numpy(known)}
