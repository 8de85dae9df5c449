"""The sum of several tasks, on one embedding."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from dgl_gahne.config.registry import TASKS
from dgl_gahne.config.schema import Config
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.ops.indices import distinct
from dgl_gahne.tasks.base import Scores, Targets, Task, Writers


def _union(parts: list[np.ndarray]) -> np.ndarray:
    return distinct(np.concatenate(parts, dtype=np.int32))


class Joint(Task):
    """Losses and merits add up. An epoch lasts until every part has seen all its examples."""

    names: ClassVar[tuple[str, ...]] = ("classification", "link")
    title, steps_over_all = "labels and links", 5

    @classmethod
    def training_graph(cls, graph: PreparedGraph, config: Config) -> PreparedGraph:
        return reduce(lambda left, name: TASKS[name].training_graph(left, config), cls.names, graph)

    @cached_property
    def parts(self) -> list[Task]:
        saved = self.saved or {}
        return [TASKS[n](self.graph, self.config, self.world, saved.get(n)) for n in self.names]

    @property
    def node_types(self) -> list[int]:
        return sorted({t for part in self.parts for t in part.node_types})

    @property
    def paired_types(self) -> list[int]:
        return sorted({t for part in self.parts for t in part.paired_types})

    @property
    def labelled_type(self) -> int | None:
        return self.parts[0].labelled_type

    @property
    def examples(self) -> int:
        return self.parts[0].examples

    def resolve(self) -> Config:
        config = self.config
        for name in self.names:
            config = TASKS[name](self.graph, config, self.world).resolve()
        return config

    def describe(self) -> Any:
        return {name: part.describe() for name, part in zip(self.names, self.parts, strict=True)}

    def build_head(self, width: int) -> nn.Module:
        for part in self.parts:
            part.head = part.build_head(width)
        return nn.ModuleDict(dict(zip(self.names, (p.head for p in self.parts), strict=True)))

    def finish(self, embeddings: Tensor) -> Tensor:
        return reduce(lambda rows, part: part.finish(rows), self.parts, embeddings)

    @cached_property
    def steps(self) -> int:
        return max(part.steps for part in self.parts)

    def epoch(self, epoch: int) -> Callable[[int], Targets]:
        deals = [part.epoch(epoch) for part in self.parts]

        def deal(step: int) -> Targets:
            parts = [each(step) for each in deals]
            nodes = _union([part.nodes for part in parts])
            joined = Targets(nodes, [], 1, mass := np.zeros(len(nodes)))
            for part in parts:
                positions = nodes.searchsorted(part.nodes)
                mass[positions] += 1 if part.mass is None else part.mass
                joined.values.append((torch.from_numpy(positions), part.values, part.total))
                joined.hidden = part.hidden or joined.hidden
            return joined

        return deal

    def loss(self, embeddings: Tensor, values: list[Any]) -> Tensor:
        terms = [
            part.loss(embeddings.index_select(0, positions), own) / total
            for part, (positions, own, total) in zip(self.parts, values, strict=True)
        ]
        return torch.stack(terms).sum()

    def training_nodes(self) -> np.ndarray:
        return _union([part.training_nodes() for part in self.parts])

    def validation_nodes(self) -> np.ndarray:
        return _union([part.validation_nodes() for part in self.parts])

    def scores(self, vectors: NodeVectors, split: str, final: bool) -> Scores:
        return {k: v for part in self.parts for k, v in part.scores(vectors, split, final).items()}

    def merit(self, scores: Scores) -> float:
        return sum(part.merit(scores) for part in self.parts)

    @property
    def score_names(self) -> list[str]:
        return [name for part in self.parts for name in part.score_names]

    def summarise(self, scores: Scores) -> str:
        return "  ".join(p.summarise(scores) for p in self.parts if len(p.validation_nodes()))

    def outputs(self, vectors: NodeVectors) -> Writers:
        return {name: w for part in self.parts for name, w in part.outputs(vectors).items()}
