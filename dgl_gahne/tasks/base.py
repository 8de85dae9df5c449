"""What a task implements, and how its examples are dealt to steps and ranks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from dgl_gahne.config.schema import Config
from dgl_gahne.config.steps import Steps
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.ops.indices import derived_seed
from dgl_gahne.runtime.ranks import World

Scores = dict[str, float]
Writers = dict[str, Callable[[Path], object]]  # by the name of the file that each writes


@dataclass
class Targets:
    """One rank's share of a step."""

    nodes: np.ndarray  # to embed: sorted, distinct global numbers
    values: Any  # for `Task.loss`. Its tensors, also in lists and dataclasses, go to the device
    total: float  # what the summed loss of all ranks is divided by
    mass: np.ndarray | None = None  # [nodes]: how often the loss reads each; None is once
    # Edges that the step must not see: for some edge types, sorted positions among their edges.
    hidden: Mapping[int, np.ndarray] = field(default_factory=dict)


class Task(ABC):
    """Targets, a head, a loss, scores and predictions, for any network.

    Args:
        graph: What `training_graph` returned, or for a trained model any graph that fits it.
        config: Resolved, except for `resolve`, `examples` and the node types.
        world: The job's ranks.
        saved: For a trained model, what `describe` returned.
    """

    title: ClassVar[str] = ""  # in the start-up summary, after "on"
    batch_size: ClassVar[int] = 1024  # examples in a step, where the graph is too large for all
    steps_over_all: ClassVar[int] = 1  # into how many steps `batch_size: all` cuts the examples
    most_in_epoch: ClassVar[int | None] = None
    same_targets: ClassVar[bool] = False  # whether the same examples always give the same targets
    lower_is_better: ClassVar[Collection[str]] = ("loss",)  # among its scores
    head: nn.Module  # from `build_head`

    def __init__(
        self, graph: PreparedGraph, config: Config, world: World, saved: Any = None
    ) -> None:
        self.graph, self.config, self.world, self.saved = graph, config, world, saved

    @classmethod
    def default_model(cls, config: Config) -> str:
        """The name of the model to train. A config that names one gets that one."""
        return config.model.name

    @classmethod
    def training_graph(cls, graph: PreparedGraph, config: Config) -> PreparedGraph:
        """The graph without anything that the task holds out."""
        return graph

    @property
    @abstractmethod
    def node_types(self) -> Sequence[int]:
        """Those whose embeddings the loss reads, in order."""

    @property
    def paired_types(self) -> list[int]:
        """Those whose embeddings the loss multiplies by each other, which cannot start at zero."""
        return []

    @property
    def labelled_type(self) -> int | None:
        """The type whose training labels the network may take as inputs."""
        return None

    @property
    @abstractmethod
    def examples(self) -> int:
        """How many there are to train on. They are numbered from 0."""

    def resolve(self) -> Config:
        """Check the settings against the graph, and settle those that the task decides."""
        return self.config

    def describe(self) -> Any:
        """JSON that is stored with the model, and comes back as `saved`."""
        return self.saved

    @abstractmethod
    def build_head(self, width: int) -> nn.Module:
        """The task's own weights, for embeddings of this width."""

    def read_codes(self, codes: Tensor) -> None:  # noqa: B027
        """Have a new head read the first columns of an embedding as these [targets, columns]."""

    def label_codes(self) -> np.ndarray:
        """[labels, a width] float32: each label as an input to later predictions; NaN for none."""
        raise NotImplementedError("A task on dated labels with a `horizon` gives `label_codes`.")

    def finish(self, embeddings: Tensor) -> Tensor:
        """The last thing that happens to an embedding, before the loss and the export."""
        return embeddings

    def targets(self, mine: np.ndarray, everyones: np.ndarray, seed: int) -> Targets:
        """For this rank's sorted examples, which may be none. All ranks get the same `seed`.

        Several threads may call it at once, for different steps.
        """
        raise NotImplementedError("A task gives either `targets` or its own `epoch` and `steps`.")

    @abstractmethod
    def loss(self, embeddings: Tensor, values: Any) -> Tensor:
        """The sum over this rank's examples. `embeddings` are those of `Targets.nodes`."""

    def training_nodes(self) -> np.ndarray:
        return self.graph.of_type(*self.node_types)

    def validation_nodes(self) -> np.ndarray:
        """Those that `scores` reads after an epoch. With none, there is no validation."""
        return self.graph.of_type(*self.node_types)

    @abstractmethod
    def scores(self, vectors: NodeVectors, split: str, final: bool) -> Scores:
        """Of "valid" or "test", on every rank. Before the `final` ones, a sample will do."""

    @abstractmethod
    def merit(self, scores: Scores) -> float:
        """The epoch whose validation scores have the highest merit is kept."""

    @property
    def score_names(self) -> Collection[str]:
        """Those of the validation scores that `train.keep_by` may name in place of the merit."""
        return ()

    def tune(self, vectors: NodeVectors) -> None:  # noqa: B027
        """After training, fit what turns outputs into decisions. `describe` is then stored."""

    def summarise(self, scores: Scores) -> str:
        """For the line that an epoch prints."""
        return "valid " + "  ".join(f"{name} {value:.4f}" for name, value in scores.items())

    def outputs(self, vectors: NodeVectors) -> Writers:
        """Files to write beside the embeddings, such as `predictions.parquet`."""
        return {}

    @property
    def parts(self) -> list["Task"]:
        """The tasks of which this one is the sum."""
        return [self]

    @cached_property
    def _steps(self) -> Steps:
        size = self.config.sampling.batch_size
        return Steps.of(self.examples, size, self.steps_over_all, self.most_in_epoch)

    @cached_property
    def steps(self) -> int:
        """In an epoch."""
        return self._steps.in_epoch

    def epoch(self, epoch: int) -> Callable[[int], Targets]:
        """A function from a step to this rank's targets. Steps past the last wrap round."""
        seed, size, world = self.config.train.seed, self._steps.size, self.world
        generator = np.random.default_rng([seed, epoch])
        if self.steps * size < self.examples:
            order = generator.choice(self.examples, self.steps * size, replace=False)
        else:
            order = generator.permutation(self.examples)

        def deal(step: int) -> Targets:
            dealt = np.sort(order[step % self.steps * size :][:size])
            mine = np.array_split(dealt, world.size)[world.rank]
            return self.targets(mine, dealt, derived_seed(seed, epoch, step, 0, 2))

        return deal
