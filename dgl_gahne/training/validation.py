"""The scores that choose the epoch to keep."""

import numpy as np

from dgl_gahne.evaluation.links import LinkScorer
from dgl_gahne.evaluation.scores import score
from dgl_gahne.graph.data import VALID, Labels
from dgl_gahne.inference.layerwise import Inference
from dgl_gahne.models.trained import Model
from dgl_gahne.runtime.ranks import World
from dgl_gahne.sampling.sampler import Sampler

_MOST_EDGES = 2000  # each is ranked among all nodes of a type, after every epoch


class Validation:
    def __init__(
        self, model: Model, sampler: Sampler, labels: Labels | None, world: World, batch_size: int
    ) -> None:
        graph = self._graph = sampler.graph
        self._model, self._labels, self._world = model, labels, world
        self._nodes = np.empty(0, np.int32)  # the labelled ones, by their global numbers
        if labels is not None:
            valid = np.flatnonzero(labels.split == VALID).astype(np.int32)
            self._nodes = valid + graph.offset_of(labels.node_type)
            self._targets = labels.values[valid]
        has_links = graph.links is not None and len(graph.links.held_out["valid"].src) > 0
        self._links = LinkScorer(graph, world) if has_links else None
        nodes = np.arange(graph.num_nodes, dtype=np.int32) if has_links else self._nodes
        self._inference = Inference(model, sampler, world, nodes, batch_size)
        self.has_data = len(nodes) > 0

    def run(self) -> dict[str, float]:
        model, vectors, scores = self._model, self._inference.run(), {}
        if self._links is not None and model.network.links is not None:
            by_type = np.split(vectors, self._graph.offsets[1:-1])
            named = dict(zip(self._graph.schema.node_types, by_type, strict=True))
            scores = self._links.score("valid", named, model.network.links.weight, _MOST_EDGES)
            vectors = vectors[self._nodes]
        if self._labels is not None and (classifier := model.classifier):
            classes = len(self._labels.classes)
            scores = score(classifier, vectors, self._targets, classes, self._world) | scores
        return scores
