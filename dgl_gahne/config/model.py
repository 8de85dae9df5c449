"""The sections that describe a model: `model`, `walks` and `graph2vec`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from dgl_gahne.config.base import Section
from dgl_gahne.config.registry import MODELS

AggregatorName = Literal["gated", "attention", "pooling", "mean"]


class ModelConfig(Section):
    """The `model` section."""

    name: Annotated[str, AfterValidator(MODELS.check)] = Field(
        "gahne",
        description=f"GAHNE, a baseline network, a random-walk method or graph2vec: {MODELS}.",
    )
    aggregator: AggregatorName = Field("gated", description="How a node's channels are combined.")
    hidden: int = Field(64, ge=1, le=4096, description="Width of the layers and the embedding.")
    layers: int = Field(2, ge=1, le=16, description="Depth of both branches.")
    order: int = Field(1, ge=1, le=8, description="K: the hops that a channel's filter spans.")
    attention_width: int = Field(128, ge=1, le=4096, description="Width of the attention vector.")
    dropout: float = Field(0.5, ge=0, lt=1, description="Dropout on each layer's input.")
    own_features: bool = Field(
        True,
        description="Add a linear map of a labelled node's own features to its embedding. The "
        "paper has none, so there they count only as one neighbour among many.",
    )
    label_share: Literal["auto"] | Annotated[float, Field(ge=0, lt=1)] = Field(
        "auto",
        description="The share of a labelled node's embedding that comes from other nodes' "
        "training labels. The paper has 0. `auto` is 0.5 on a small graph with up to 4,000 "
        "training nodes and one label a node, else 0.",
    )
    branches: Literal["both", "channels", "whole_twice"] = Field(
        "both",
        description="Ablations of GAHNE: `channels` leaves out the whole-graph branch, and "
        "`whole_twice` has a second whole-graph GCN in place of the channels.",
    )
    channel: str | None = Field(
        None,
        description="Ablation of GAHNE: the only channel that counts. Give its relation's name, "
        "or the full name that training prints, such as `paper -cites> paper`.",
    )
    inputs: Literal["auto", "mean", "learned"] = Field(
        "auto",
        description="What types without features start from: the mean of their neighbours' "
        "features, or learned rows. `auto` learns rows on a small graph, unless the labelled "
        "type has 100 features or more. A type with no path to any features always learns rows.",
    )
    heads: int = Field(8, ge=1, description="Attention heads of `gat` and `han`.")
    metapaths: list[list[str]] = Field(
        [],
        description="For `han` and `metapath2vec`: paths of node types that end where they start, "
        "such as `[author, paper, author]`. For `han` that is a type that the task trains.",
    )

    @model_validator(mode="after")
    def _channel_needs_channels(self) -> "ModelConfig":
        if self.channel is not None and self.branches == "whole_twice":
            raise ValueError("`channel` picks a channel, and `branches: whole_twice` has none")
        return self


class WalksConfig(Section):
    """The `walks` section, for the random-walk methods."""

    per_node: Literal["auto"] | PositiveInt = Field(
        "auto",
        description="Walks from each node. `auto` is 40, and falls to 5 on large graphs.",
    )
    # gensim cuts a longer sentence short.
    length: int = Field(40, ge=2, le=10_000, description="Nodes in a walk.")
    window: int = Field(
        5,
        ge=1,
        le=100,
        description="The most steps between two nodes that are trained as a pair. For `hin2vec`, "
        "the longest meta-path.",
    )
    negatives: int = Field(5, ge=1, le=100, description="Wrong nodes drawn for each pair.")
    # Steps are drawn by rejection, which takes longer the more these differ from 1.
    p: float = Field(
        1, ge=0.01, le=100, description="For `node2vec`: a step back has the weight 1/p."
    )
    q: float = Field(
        1,
        ge=0.01,
        le=100,
        description="For `node2vec`: a step away from the previous node has the weight 1/q.",
    )


class Graph2VecConfig(Section):
    """The `graph2vec` section."""

    depth: int = Field(3, ge=0, le=16, description="The most hops that a subgraph spans.")
    min_graphs: PositiveInt = Field(
        2, description="A subgraph that fewer graphs hold is left out of the vocabulary."
    )
    passes: Literal["auto"] | PositiveInt = Field(
        "auto",
        description="Passes over the collection, in place of `train.epochs`. `auto` is 50, and "
        "falls to 10 on large collections.",
    )
