"""Link prediction: telling a graph's edges from pairs of nodes that have none."""

import math
from collections import Counter
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.config.registry import MODELS
from dgl_gahne.config.schema import MOST_HELD_OUT, Config
from dgl_gahne.config.upgrades import flatten
from dgl_gahne.data.link_split import hold_out_links, predicted_relations
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.link_scores import widened
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.runtime.devices import autocast
from dgl_gahne.storage.export_folder import LINKS
from dgl_gahne.storage.link_file import ScoredRelation, write_relations
from dgl_gahne.tasks.base import Scores, Targets, Task, Writers
from dgl_gahne.tasks.link_head import RelationWeights
from dgl_gahne.tasks.link_queries import LinkSampler, Queries
from dgl_gahne.tasks.link_ranking import Asking, LinkScorer, by_popularity, by_vectors
from dgl_gahne.tasks.score_names import LINK_SCORES

_SHARED_WITH_NETWORKS = {"model.hidden", "sampling.batch_size"}
_LENGTH = math.sqrt(10)  # so that scores start within ±10
# After every epoch each edge is ranked among all nodes of a type: so many scores, and edges.
_VALIDATED_SCORES, _FEWEST_VALIDATED = 10**8, 2000


class LinkResults(NamedTuple):
    """The final scores of one split."""

    scores: Scores
    by_relation: dict[str, Scores]
    popularity: Scores


class LinkPrediction(Task):
    """An example is a linked pair of nodes. A step hides the edges that it trains on."""

    title, batch_size = "links", 4096
    steps_over_all = 5  # or a step would hide every edge
    most_in_epoch = 1_000_000  # or validation and early stopping would be hours apart
    head: RelationWeights

    @classmethod
    def default_model(cls, config: Config) -> str:
        """The bilinear one, unless the config has a setting that only a network reads."""
        given = flatten(config.model_dump(include={"model", "sampling"}, exclude_unset=True))
        chosen = {key for key, value in given.items() if value != "auto"} - _SHARED_WITH_NETWORKS
        return config.model.name if chosen or not config.link.asymmetric else "bilinear"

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

    def _refuse_links_among_features(self) -> None:
        """A column may name any relation between its table's two types."""
        data, predicted = self.config.data, [self.graph.schema.channels[c] for c in self._relations]
        for edge, column in data.relations_among_features() if data.source == "tables" else ():
            if isinstance(edge.name, str):
                found = [c for c in predicted if c.relation == edge.name]
            else:
                ends = edge.src.type, edge.dst.type
                found = [c for c in predicted if (c.src_type, c.dst_type) == ends]
            if found:
                raise GahneError(
                    f"The column '{column}' is both a feature and an end of the relation "
                    f"'{edge.relation_title}', so it gives away the links to predict. Take it out "
                    "of the features, or name other relations in link.relations."
                )

    def resolve(self) -> Config:
        """Nothing may be computed ahead from the edges, since each step hides other ones."""
        config = self.config
        self._refuse_links_among_features()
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
        return RelationWeights(self.graph.schema, width, self.config.link.asymmetric)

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
        nothing = embeddings[:0].sum() + self.head.matrices()[:0].sum()
        with autocast(embeddings.device, False):
            return sum((self.head(embeddings, asked) for asked in values), nothing)

    def validation_nodes(self) -> np.ndarray:
        links = self.graph.links
        return self.graph.of_type(
            *self.node_types * bool(links and len(links.held_out["valid"].src))
        )

    def _matrices(self, width: int) -> Tensor:
        """For vectors of this width, of which the middle columns may count for nothing."""
        own = self.head.matrices().detach().cpu().numpy()
        unused = np.zeros((*own.shape[:2], width - own.shape[2]), np.float32)
        return torch.from_numpy(widened(own, unused))

    def _asking(self, vectors: NodeVectors) -> Asking:
        names = [self.graph.schema.node_types[t] for t in self.node_types]
        matrices = self._matrices(vectors.array.shape[1]).to(self.world.device)
        return by_vectors(
            self.graph, {n: v for n, v in vectors.by_type.items() if n in names}, matrices
        )

    @cached_property
    def results(self) -> dict[str, LinkResults]:
        """Of the splits that have their final scores."""
        return {}

    def _final_results(self, ask: Asking, split: str) -> LinkResults:
        scorer, data = LinkScorer(self.graph, self.world), self.config.data
        is_official = data.source == "ogb" and bool(self.graph.held_out)
        most = MOST_HELD_OUT if is_official else None
        asked = ask, by_popularity(self.graph)
        (own, by_relation), (popularity, _) = (scorer.score(split, each, most) for each in asked)
        if is_official and data.source == "ogb":
            from dgl_gahne.data.ogb.evaluator import official_link_scores

            for scores, each in zip((own, popularity), asked, strict=True):
                scores |= official_link_scores(data.name, *scorer.against_given(split, each))
        channels = self.graph.schema.channels
        uses = Counter(channels[number].relation for number in self._relations)
        names = [c.relation if uses[c.relation] == 1 else str(c) for c in channels]
        return LinkResults(own, {names[c]: s for c, s in by_relation.items()}, popularity)

    def scores(self, vectors: NodeVectors, split: str, final: bool) -> Scores:
        if not final:
            most = max(_VALIDATED_SCORES // max(self.graph.counts), _FEWEST_VALIDATED)
            scorer = LinkScorer(self.graph, self.world)
            return scorer.score(split, self._asking(vectors), min(most, MOST_HELD_OUT))[0]
        if split not in self.results:
            self.results[split] = self._final_results(self._asking(vectors), split)
        return self.results[split].scores

    def merit(self, scores: Scores) -> float:
        names = "mrr", *MODELS[self.config.model.name].added_merits
        return sum(scores.get(name, 0) for name in names)

    @property
    def score_names(self) -> list[str]:
        return list(LINK_SCORES)

    def summarise(self, scores: Scores) -> str:
        shown = (key for key in ("mrr", "auc", "recall@20") if key in scores)
        return "valid " + "  ".join(f"{LINK_SCORES[key]} {scores[key]:.4f}" for key in shown)

    def _write_links(self, width: int, path: Path) -> None:
        """Held-out edges are known too: they are not missing from the user's data."""
        graph, relations = self.graph.whole or self.graph, []
        schema, matrices = graph.schema, self._matrices(width).numpy()
        for number in self._relations:
            own = graph.relation(number)
            parts = [own, *(edges.of(number, own) for edges in graph.held_out.values())]
            edges = np.concatenate([[part.src, part.dst] for part in parts], axis=1, dtype=np.int32)
            names = own.src_type, own.name, own.dst_type
            directed = schema.channels[number].direction != "both"
            matrix = matrices[schema.opposite(schema.etype_of(number))]
            if len(own.src):  # or its weights were never trained
                relations.append(ScoredRelation(names, directed, matrix, edges, len(own.src)))
        write_relations(path, relations, unplaced_nodes(graph))

    def outputs(self, vectors: NodeVectors) -> Writers:
        return {LINKS: partial(self._write_links, vectors.array.shape[1])}


def unplaced_nodes(graph: PreparedGraph) -> dict[str, np.ndarray]:
    """For each type without features that has some, the nodes without an edge."""
    parts = np.split(~graph.has_edges(), graph.offsets[1:-1])
    typed = zip(graph.schema.node_types, parts, graph.widths, strict=True)
    return {name: np.flatnonzero(own) for name, own, width in typed if own.any() and not width}


def link_part(task: Any) -> LinkPrediction | None:
    """Of any task, or of None."""
    return next((p for p in (task.parts if task else ()) if isinstance(p, LinkPrediction)), None)
