"""Every setting, with its type, range and default."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from dgl_gahne.config.base import Section, chosen
from dgl_gahne.config.model import Graph2VecConfig, ModelConfig, WalksConfig
from dgl_gahne.config.registry import ON_NUMBERS, TASKS
from dgl_gahne.config.sources import CollectionData, MemoryData, OgbData, SyntheticData, TuData
from dgl_gahne.config.tables import TablesData

DataConfig = TablesData | OgbData | SyntheticData | MemoryData | CollectionData | TuData
# DGL spells "all neighbours" as -1.
Fanout = Annotated[
    Literal["all"] | PositiveInt, BeforeValidator(lambda value: "all" if value == -1 else value)
]


class SamplingConfig(Section):
    """The `sampling` section: what a batch holds."""

    fanout: Literal["auto"] | Fanout | list[Fanout] = Field(
        "auto",
        description="Neighbours sampled for each relation: a number, `all`, or a list with one "
        "for each layer, input layer first. See [the defaults](model.md#defaults).",
    )
    batch_size: Literal["auto", "all"] | PositiveInt = Field(
        "auto",
        description="Training nodes, or linked pairs of nodes, in a step, over all ranks. For "
        "links `all` is a fifth of the pairs. See [the defaults](model.md#defaults).",
    )
    first_hop: Literal["exact", "sampled"] = Field(
        "exact",
        description="`exact` aggregates features over all neighbours once and keeps the result "
        "on disk. `sampled` needs no such space, and is slower and noisier. Link training always "
        "samples.",
    )


class TrainConfig(Section):
    """The `train` section: the optimizer, the schedule and the hardware."""

    epochs: int = Field(
        200,
        ge=1,
        description="The most epochs. Raise it to continue a run. `bilinear` has "
        "[a default of its own](links.md#defaults).",
    )
    patience: PositiveInt | None = chosen(
        30,
        "Stop after this many epochs with neither a better validation score nor a lower validation "
        "loss. `null` runs every epoch and keeps the last model, not the best.",
    )
    keep_by: str | None = Field(
        "auto",
        description="The validation score that picks the epoch to keep, by its name in "
        "`metrics.json`. For classes, `auto` is the mean of Micro-F1 and Macro-F1, or "
        "`average_precision` with two classes or several labels a node, and `null` is Micro-F1. "
        "For regression both are `mae`. For links both are `mrr`, to which `bilinear` adds "
        "`ndcg@10`.",
    )
    tune_decisions: bool = Field(
        True, description="Tune the thresholds of the predictions on the validation nodes."
    )
    lr: float = chosen(0.01, "Adam's learning rate at the start.", gt=0)
    lr_half_life: float | None = chosen(
        None, "Epochs in which it halves. `null` keeps it constant.", gt=0
    )
    weight_decay: Literal["auto"] | Annotated[float, Field(ge=0)] = Field(
        "auto",
        description="L2 penalty. See [the defaults](model.md#defaults).",
    )
    average_epochs: Literal["auto"] | PositiveInt = Field(
        "auto",
        description="Validate and keep a running average of the weights over about this many "
        "epochs. The paper has 1, which is none. `auto` is 1, except for GAHNE without structure "
        "inputs and with `batch_size: all`: then 20, or 4 for links. `bilinear` has "
        "[a default of its own](links.md#defaults).",
    )
    seed: int = Field(0, ge=0, description="Seed of the weights, the batches and the dropout.")
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto",
        description="Arithmetic of training steps; weights, scores and exports are always "
        "float32. `auto` is bfloat16 where the hardware has it, on a large graph or, for "
        "`bilinear`, above 50,000 edges.",
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="`auto` takes a GPU a rank when torch sees any."
    )
    threads: PositiveInt | None = Field(
        None,
        description="CPU threads a rank. Default: `OMP_NUM_THREADS`, or the host's cores shared "
        "among its ranks.",
    )
    checkpoint_seconds: float = Field(
        300, ge=0, description="Time between checkpoints within an epoch."
    )
    timeout_seconds: float = Field(
        600, gt=0, description="How long a rank waits for the others within a training step."
    )
    start_from: Path | None = Field(
        None,
        description="A finished run whose weights and model settings this one "
        "[starts from](outputs.md#training-on-from-an-earlier-run), on data that may have changed.",
    )
    tensorboard: bool = Field(
        False, description="Log curves to `tensorboard/` in the run's folder."
    )


MOST_HELD_OUT = 10_000


class LinkConfig(Section):
    """The `link` section, for link training."""

    relations: list[str] | None = Field(
        None,
        min_length=1,
        description="Names of the relations whose links are trained on and scored. Default: all.",
    )
    valid: float = Field(
        0.05,
        ge=0,
        description=f"The share of their linked pairs, up to {MOST_HELD_OUT:,}, held out for "
        "validation, unless the data gives validation edges.",
    )
    test: float = Field(0.05, ge=0, description="Likewise for the test, unless it gives any.")
    restore: bool = Field(
        True,
        description="Once they are scored, put the drawn pairs back, so that the exported vectors "
        "have seen them. Those of a given split always stay out.",
    )
    negatives: int = chosen(
        256,
        "Wrong nodes that are drawn at a time. `auto` is 256, or more for `bilinear`.",
        ge=1,
        le=65_536,
    )
    asymmetric: bool = Field(
        True,
        description="If false, a network scores links by DistMult, as stored runs of format "
        "version 1 do.",
    )
    hops: int = chosen(
        2,
        "For `bilinear`: how far a node's row is spread. `auto` is 2, or 0 where most links join "
        "nodes that need not be alike, as in a knowledge graph.",
        ge=0,
        le=8,
    )
    not_spread: list[str] = chosen(
        [],
        "For `bilinear`: names of the relations along which rows are not spread. Of several with "
        "one name, `user -likes> user` or `user -likes- item` picks one. `auto` is those whose "
        "ends need not be alike, such as a directed one.",
    )
    relation_loss: float = chosen(
        0.0,
        "For `bilinear`: the weight of a second loss, on which relation links two nodes. `auto` is "
        "0.5 in a knowledge graph, and otherwise 0.",
        ge=0,
    )
    community: bool = chosen(
        False,
        "For `bilinear`: give an eighth of the columns to the node's community, which then leads "
        "the distances between nodes. `auto` does where rows are spread.",
    )

    @model_validator(mode="after")
    def _leaves_edges(self) -> "LinkConfig":
        if self.valid + self.test >= 1:
            raise ValueError("`valid` and `test` must add up to less than 1")
        return self


class ExportConfig(Section):
    """The `export` section: which files a run leaves."""

    types: list[str] | None = Field(
        None, min_length=1, description="Node types to export. Default: all."
    )
    formats: list[Literal["parquet", "npy", "word2vec"]] = Field(
        ["parquet"], min_length=1, description="File formats to write."
    )
    probabilities: bool = Field(
        False, description="Give `predictions.parquet` a column for every class's probability."
    )
    report: bool = Field(True, description="Write `report.html` after training.")
    batch_size: PositiveInt = Field(
        8192, description="Nodes embedded at a time. It changes memory use, not the result."
    )


class Config(Section):
    """All settings of a job."""

    data: DataConfig = Field(discriminator="source", description="Where the graph comes from.")
    task: Annotated[str, AfterValidator(lambda n: n if n == "auto" else TASKS.check(n))] = Field(
        "auto",
        description=f"What a network is trained on: {TASKS}. `auto` is `classification` with "
        "labels and `link` without.",
    )
    model: ModelConfig = Field(ModelConfig.model_validate({}), description="The network.")
    sampling: SamplingConfig = Field(SamplingConfig.model_validate({}), description="Batches.")
    train: TrainConfig = Field(TrainConfig.model_validate({}), description="Optimisation.")
    link: LinkConfig = Field(LinkConfig.model_validate({}), description="Link training.")
    walks: WalksConfig = Field(WalksConfig.model_validate({}), description="Random walks.")
    graph2vec: Graph2VecConfig = Field(Graph2VecConfig.model_validate({}), description="Subgraphs.")
    export: ExportConfig = Field(ExportConfig.model_validate({}), description="Embedding files.")
    output: Path | None = Field(
        None,
        description="The run's folder, relative to the working directory. Default: "
        "`runs/<config name>/<hash of settings and data>`.",
    )

    @field_validator("data", mode="before")
    @classmethod
    def _tables_by_default(cls, data: Any) -> Any:
        return {"source": "tables", **data} if isinstance(data, dict) else data

    @model_validator(mode="before")
    @classmethod
    def _labels_suit_the_task(cls, values: Any) -> Any:
        data = values.get("data") if isinstance(values, dict) else None
        if isinstance(data, dict) and values.get("task") in ON_NUMBERS:
            return values | {"data": data | {"numeric_labels": True}}
        return values

    @model_validator(mode="after")
    def _one_fanout_a_layer(self) -> "Config":
        fanout, layers = self.sampling.fanout, self.model.layers
        if isinstance(fanout, list) and len(fanout) != layers:
            raise ValueError(
                f"sampling.fanout: expected one value for each of the {layers} layers, "
                f"found {len(fanout)}"
            )
        return self

    def fanouts(self) -> list[int | None]:
        """For each layer, input layer first; None takes all neighbours."""
        fanout = self.sampling.fanout
        values = fanout if isinstance(fanout, list) else [fanout] * self.model.layers
        return [value if isinstance(value, int) else None for value in values]

    def with_values(self, **changes: Any) -> "Config":
        """A copy with some settings replaced. Those of a section are given as a dict."""
        return self.model_copy(
            update={
                name: getattr(self, name).model_copy(update=new) if isinstance(new, dict) else new
                for name, new in changes.items()
            }
        )
