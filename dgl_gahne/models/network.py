"""What training and layer-wise inference need from any model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from dgl_gahne.nn.distmult import DistMult
from dgl_gahne.sampling.batch import Batch, Inputs, Layout, Operators, SkipInputs

State = Sequence[Tensor]  # what a layer hands to the next, each [nodes, a width]


class Network(nn.Module, ABC):
    """Training runs all steps on a batch; layer-wise inference calls them one by one."""

    classifier: Tensor  # [width, classes]

    def __init__(self) -> None:
        super().__init__()
        self.links: DistMult | None = None

    @property
    @abstractmethod
    def depth(self) -> int: ...

    @abstractmethod
    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State: ...

    @abstractmethod
    def later_layer(self, layer: int, layout: Layout, block: Operators, state: State) -> State: ...

    @abstractmethod
    def fuse(self, state: State, own: SkipInputs | None = None) -> Tensor:
        """The embeddings [nodes, width], from the last layer's state."""

    def parts(self, state: State, own: SkipInputs | None) -> list[Tensor]:
        """What `fuse` mixes, each [nodes, width]. Training gives each a loss of its own."""
        return [self.fuse(state, own)]

    def classify(self, embeddings: Tensor) -> Tensor:
        return embeddings @ self.classifier

    def last_state(self, batch: Batch, learned: Tensor | None) -> State:
        state = self.first_layer(batch.inputs, learned)
        for layer, (layout, block) in enumerate(batch.layers, start=1):
            state = self.later_layer(layer, layout, block, state)
        return state

    def embed(self, batch: Batch, learned: Tensor | None = None) -> Tensor:
        """[seeds, width]. `learned` holds the table's rows `batch.inputs.learned_rows`."""
        return batch.of_seeds(self.fuse(self.last_state(batch, learned), batch.own))

    def forward(self, batch: Batch, learned: Tensor | None = None) -> Tensor:
        """Class scores before the softmax: [seeds, classes]."""
        return self.classify(self.embed(batch, learned))
