"""The sections that describe a model: `model`, `walks` and `graph2vec`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from dgl_gahne.config.base import Section, chosen
from dgl_gahne.config.registry import MODELS

AggregatorName = Literal["gated", "attention", "pooling", "mean"]


class ModelConfig(Section):
    """The `model` section."""

    name: Annotated[str, AfterValidator(MODELS.check)] = chosen(
        "gahne",
        f"GAHNE, the link model, a baseline network, a random-walk method or graph2vec: {MODELS}. "
        "`auto` is `gahne`, or [`bilinear` for links](links.md#which-model).",
    )
    aggregator: AggregatorName = Field("gated", description="How a node's channels are combined.")
    hidden: int = chosen(
        64,
        "Width of the embedding. `auto` is 64, up to 256 for many classes, and up to 512 for "
        "links.",
        ge=1,
        le=4096,
    )
    layer_width: int | None = chosen(
        None, "Width of GAHNE's layers. `auto` is 64, or `hidden` if that is given.", ge=1, le=4096
    )
    layers: int = Field(2, ge=1, le=16, description="Depth of both branches.")
    order: int = Field(1, ge=1, le=8, description="K: the hops that a channel's filter spans.")
    attention_width: int = Field(128, ge=1, le=4096, description="Width of the attention vector.")
    dropout: float = chosen(
        0.5, "Dropout on each layer's input. See [the defaults](model.md#defaults).", ge=0, lt=1
    )
    own_features: bool = Field(
        True,
        description="Give a node's own features and structure a direct way into its embedding. The "
        "paper has none, so there they count only as one neighbour among many.",
    )
    own_layer: bool = chosen(
        False, "Add a hidden layer to that way. `auto` does with structure inputs."
    )
    label_share: Literal["auto", "learned"] | Annotated[float, Field(ge=0, lt=1)] = Field(
        "auto",
        description="The share of a labelled node's embedding that comes from other nodes' "
        "training labels. The paper has 0. `auto` is `learned` when GAHNE trains on undated labels "
        "alone, and otherwise 0.",
    )
    label_inputs: Literal["folds", "leave_one_out"] = Field(
        "folds",
        description="How they are computed. `leave_one_out` takes up to 10,000 training nodes and "
        "a fixed share. Stored runs of format version 1 use it.",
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
    inputs: Literal["auto", "structure", "mean", "learned"] = Field(
        "auto",
        description="What types without features start from: `mean`, the mean of their neighbours' "
        "features; `structure`, that and structure inputs for every node; or `learned` rows. "
        "`auto` is `structure` for GAHNE on labels.",
    )
    structure_width: int = chosen(
        128,
        "Columns of the structure inputs. `auto` is 128, and less on a tiny graph.",
        ge=1,
        le=1024,
    )
    heads: int = Field(8, ge=1, description="Attention heads of `gat` and `han`.")
    metapaths: list[list[str]] = Field(
        [],
        description="For `han` and `metapath2vec`: paths of node types that end where they start, "
        "such as `[author, paper, author]`. For `han` that is a type that the task trains.",
    )

    @property
    def width(self) -> int:
        """Of GAHNE's layers."""
        return self.layer_width or self.hidden

    @model_validator(mode="after")
    def _channel_needs_channels(self) -> "ModelConfig":
        if self.channel is not None and self.branches == "whole_twice":
            raise ValueError("`channel` picks a channel, and `branches: whole_twice` has none")
        if (self.label_share, self.label_inputs) == ("learned", "leave_one_out"):
            raise ValueError("`label_inputs: leave_one_out` takes a number as `label_share`")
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
