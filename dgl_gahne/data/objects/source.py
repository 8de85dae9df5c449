"""Says where in a user's graph the features, labels, split and weights are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dgl_gahne.errors import GahneError

Keys = str | Mapping[str, str] | None
_SIGNS = ("canonical_etypes", "edge_stores", "adjacency")  # of DGL, PyG and NetworkX


@dataclass(frozen=True)
class GraphSource:
    """A DGL, PyG or NetworkX graph and the keys of its data.

    The defaults are those of DGL's own data sets. Where they are absent, `x` and `y` are read.

    features: the `ndata` key on every type that has it, or a key for each type, or None.
    labels: an `ndata` key. Whole numbers [nodes], negative or NaN without a label; or 0 and 1
        [nodes, classes] for several labels a node. With None, or if the graph has neither the
        default key nor a `train_mask`, there are no labels.
    labelled_type: needed when several types have that key.
    split: the `ndata` keys of the training, validation and test masks, with None for a part left
        out; or the shares for training and validation, to draw a stratified split. By default
        DGL's masks if the type has a `train_mask`, else the shares 0.6 and 0.2.
    weights: the `edata` key on every relation that has it, or a key for each relation's name.
    ids: for some types, an id for each node. Others go by their numbers.
    """

    graph: Any = field(repr=False)
    features: Keys = "feat"
    labels: str | None = "label"
    labelled_type: str | None = None
    split: Sequence[str | None] | Sequence[float] | None = None
    weights: Keys = None
    ids: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not any(hasattr(self.graph, sign) for sign in _SIGNS):
            raise GahneError(
                f"Expected a DGL, PyG or NetworkX graph, found {type(self.graph).__name__}."
            )
        if hasattr(self.graph, "canonical_etypes"):
            require_graph(self.graph)


def require_graph(graph: Any) -> None:
    if not hasattr(graph, "canonical_etypes"):
        raise GahneError(f"Expected a DGL graph, found {type(graph).__name__}.")
    if graph.is_block:
        raise GahneError("Expected a whole DGL graph, found a block.")
