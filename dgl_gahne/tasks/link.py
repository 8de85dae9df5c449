"""Link prediction: telling a graph's edges from pairs of nodes that have none."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.config.schema import MOST_HELD_OUT, Config
from dgl_gahne.data.link_split import hold_out_links, predicted_relations
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.runtime.devices import autocast
from dgl_gahne.storage.export_folder import LINKS
from dgl_gahne.storage.link_file import ScoredRelation, write_relations
from dgl_gahne.tasks.base import Scores, Targets, Task, Writers
from dgl_gahne.tasks.link_queries import LinkSampler, Queries
from dgl_gahne.tasks.link_ranking import LinkScorer
from dgl_gahne.tasks.score_names import LINK_SCORES

_NEVER = -1e4  # finite, so that a query with no negative has a gradient of 0
_LENGTH = math.sqrt(10)  # so that scores start within ±10
_MOST_VALIDATED = 2000  # each edge is ranked among all nodes of a type, after every epoch


class DistMult(nn.Module):
    """score(u, r, v) = Σ_i e_u[i] w_r[i] e_v[i], for `weight` [channels, width]."""

    offset: Tensor
    decay_factor = 0  # its weights are factors, whose neutral value is 1

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels, width))  # by a relation's first channel
        # A first layer over features starts at zero, and a zero has no direction.
        self.register_buffer("offset", 0.1 * torch.randn(width))

    def forward(self, embeddings: Tensor, asked: Queries) -> Tensor:
        """The summed cross-entropy of each positive against all unlinked nodes of its type, whose
        softmax mass is estimated from the drawn ones.
        """
        queries = embeddings.index_select(0, asked.nodes)
        queries = queries * self.weight.index_select(0, asked.relations)
        wrong = (queries @ embeddings.index_select(0, asked.negatives).T).view(-1)
        wrong = wrong.index_fill_(0, asked.false_negatives, _NEVER).view(len(queries), -1)
        all_wrong = wrong.logsumexp(dim=1) - math.log(asked.drawn_share)
        right = queries.index_select(0, asked.query) * embeddings.index_select(0, asked.positives)
        losses = functional.softplus(all_wrong.index_select(0, asked.query) - right.sum(1))
        return losses @ asked.weights


class LinkPrediction(Task):
    """An example is a linked pair of nodes. A step hides the edges that it trains on."""

    title, batch_size = "links", 4096
    steps_over_all = 5  # or a step would hide every edge
    most_in_epoch = 1_000_000  # or validation and early stopping would be hours apart
    head: DistMult

    @classmethod
    def training_graph(cls, graph: PreparedGraph, config: Config) -> PreparedGraph:
        return hold_out_links(graph, config.link)

    @cached_property
    def _relations(self) -> tuple[int, ...]:
        return predicted_relations(self.graph.schema, self.config.link)

    @property
    def node_types(self) -> list[int]:
        return self.graph.schema.ends_of(self._relations)

    @property
    def paired_types(self) -> list[int]:
        return self.node_types

    @property
    def examples(self) -> int:
        return self.graph.links.pairs if self.graph.links else self.graph.num_edges

    def resolve(self) -> Config:
        """Nothing may be computed ahead from the edges, since each step hides other ones."""
        config = self.config
        relations = {self.graph.schema.channels[channel].relation for channel in self._relations}
        spelled_out = (
            config.data.relations_among_features() if config.data.source == "tables" else {}
        )
        for name in sorted(relations & set(spelled_out)):
            raise GahneError(
                f"The column '{spelled_out[name]}' is both a feature and an end of the relation "
                f"'{name}', so it gives away the links to predict. Take it out of the features, or "
                "name other relations in link.relations."
            )
        for key, refused, instead in (
            ("inputs", config.model.inputs in ("mean", "structure"), "learned"),
            ("label_share", config.model.label_share not in (0, "auto"), 0),
        ):
            if refused:
                raise GahneError(
                    f"model.{key}: {getattr(config.model, key)} is computed from all edges, and "
                    f"would show link training the links that it predicts. Set it to {instead}."
                )
        return config.with_values(
            model={"inputs": "learned", "label_share": 0.0}, sampling={"first_hop": "sampled"}
        )

    def build_head(self, width: int) -> nn.Module:
        return DistMult(len(self.graph.schema.channels), width)

    def finish(self, embeddings: Tensor) -> Tensor:
        """At one length, training cannot lower the loss by growing the hubs' vectors."""
        return functional.normalize(embeddings.float() + self.head.offset, dim=1) * _LENGTH

    @cached_property
    def _sampler(self) -> LinkSampler:
        return LinkSampler(self.graph, self.config.link.negatives)

    def targets(self, mine: np.ndarray, everyones: np.ndarray, seed: int) -> Targets:
        # All ranks hide all of the step's edges, so their number does not change the result.
        sampler, hidden = self._sampler, self._sampler.edges(everyones)
        asked = hidden if self.world.size == 1 else sampler.edges(mine)
        nodes, uses, queries = sampler.ask(asked, seed)
        return Targets(nodes, queries, sampler.total_weight(hidden), uses, hidden)

    def loss(self, embeddings: Tensor, values: list[Queries]) -> Tensor:
        # A rank with no query still takes part in averaging every gradient.
        nothing = embeddings[:0].sum() + self.head.weight[:0].sum()
        with autocast(embeddings.device, False):
            return sum((self.head(embeddings, asked) for asked in values), nothing)

    def validation_nodes(self) -> np.ndarray:
        links = self.graph.links
        return self.graph.of_type(
            *self.node_types * bool(links and len(links.held_out["valid"].src))
        )

    def scores(self, vectors: NodeVectors, split: str, final: bool) -> Scores:
        scorer, data = LinkScorer(self.graph, self.world), self.config.data
        by_type, weights = vectors.by_type, self.head.weight
        most = MOST_HELD_OUT if self.graph.held_out else None
        scores = scorer.score(split, by_type, weights, most if final else _MOST_VALIDATED)
        if final and data.source == "ogb" and self.graph.held_out:
            from dgl_gahne.data.ogb.evaluator import official_link_scores

            scores |= official_link_scores(
                data.name, *scorer.against_given(split, by_type, weights)
            )
        return scores

    def merit(self, scores: Scores) -> float:
        return scores.get("mrr", 0)

    @property
    def score_names(self) -> list[str]:
        return list(LINK_SCORES)

    def summarise(self, scores: Scores) -> str:
        return f"valid MRR {scores['mrr']:.4f}  AUC {scores['auc']:.4f}"

    def _write_links(self, path: Path) -> None:
        """Held-out edges are known too: they are not missing from the user's data."""
        graph, relations = self.graph.whole or self.graph, []
        for number in self._relations:
            given = graph.relation(number)
            parts = [given, *(edges.of(number, given) for edges in graph.held_out.values())]
            edges = np.concatenate([[part.src, part.dst] for part in parts], axis=1, dtype=np.int32)
            names = given.src_type, given.name, given.dst_type
            directed = graph.schema.channels[number].direction != "both"
            weights = self.head.weight[number].detach().cpu().numpy()
            if len(given.src):  # or its weights were never trained
                relations.append(ScoredRelation(names, directed, weights, edges))
        write_relations(path, relations)

    def outputs(self, vectors: NodeVectors) -> Writers:
        return {LINKS: self._write_links}
