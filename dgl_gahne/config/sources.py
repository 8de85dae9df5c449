"""The data sources other than tables: OGB, generated graphs, DGL graphs and collections."""

from typing import Literal

from pydantic import Field, model_validator

from dgl_gahne.config.addresses import Address
from dgl_gahne.config.base import DataSection
from dgl_gahne.config.tables import (
    DATABASE,
    Download,
    LabelTable,
    Split,
    TableFile,
    require_database,
)


class OgbData(DataSection):
    """A data set of the Open Graph Benchmark."""

    source: Literal["ogb"] = Field(description="Read a data set of the Open Graph Benchmark.")
    name: Literal["ogbn-mag", "mag240m", "ogbl-biokg"] = Field(
        "ogbn-mag", description="Which data set."
    )


class SyntheticData(DataSection):
    """A generated graph in the shape of ogbn-mag."""

    source: Literal["synthetic"] = Field(description="Generate a graph shaped like ogbn-mag.")
    scale: float = Field(0.01, gt=0, le=20, description="Size as a share of ogbn-mag's.")
    classes: int | None = Field(
        None,
        ge=2,
        le=1000,
        description="Number of classes. Default: one for every 750 training papers, from 4 to 349.",
    )
    seed: int = Field(0, ge=0, description="Seed of the generator.")


class MemoryData(DataSection):
    """The record of a graph that came as a Python object."""

    source: Literal["memory"] = Field(
        description="Set by the Python API when it is given a DGL graph."
    )


_GRAPH_COLUMN = "The column of graph ids."


class GraphEdges(TableFile):
    """The table of the edges of all graphs in a collection."""

    graph: str = Field(description=_GRAPH_COLUMN)
    src: str = Field(description="A column of node ids, which count within their graph.")
    dst: str = Field(description="The other end. With one end empty, a row gives only a node.")


class GraphNodes(TableFile):
    """The table of the nodes of all graphs in a collection."""

    graph: str = Field(description=_GRAPH_COLUMN)
    id: str = Field(description="The column of node ids.")
    kind: str = Field(description="The column that says what a node is, such as its element.")


class GraphLabels(LabelTable):
    """The table of the graphs' classes."""

    type: Literal["graph"] = Field("graph", description="Labels are always those of graphs.")
    id: str = Field(description=_GRAPH_COLUMN)


class CollectionSection(DataSection):
    """What both sources of a collection take."""

    split: Split = Field(Split.model_validate({}), description="How labelled graphs are divided.")
    download: list[Download] = Field([], description="Files to fetch when `root` is not set.")

    @model_validator(mode="after")
    def _is_undated(self) -> "CollectionSection":
        labels = getattr(self, "labels", None)
        if self.split.has_dates or (labels and (labels.time or labels.horizon is not None)):
            raise ValueError("a collection of graphs takes no dates")
        return self


class CollectionData(CollectionSection):
    """A collection of graphs in the user's tables."""

    source: Literal["collection"] = Field(
        description="Read many graphs from tables. `split` and `download` are as for tables."
    )
    database: Address | None = Field(None, min_length=1, description=DATABASE)
    edges: GraphEdges = Field(description="The edges of all graphs.")
    nodes: GraphNodes | None = Field(
        None, description="The nodes of all graphs. Without it, a node's kind is its degree."
    )
    labels: GraphLabels | None = Field(
        None, description="Classes that score the vectors. Its other keys are those for tables."
    )

    @property
    def entries(self) -> list[TableFile]:
        """The tables of the graphs themselves, without that of the labels."""
        return [self.edges, self.nodes] if self.nodes else [self.edges]

    @model_validator(mode="after")
    def _has_database(self) -> "CollectionData":
        require_database(self.database, [*self.entries, self.labels])
        return self


class TuData(CollectionSection):
    """A collection of graphs in the TU format."""

    source: Literal["tu"] = Field(
        description="Read many graphs in the TU format. `split` and `download` are as for tables."
    )
    name: str = Field(min_length=1, description="What the files' names start with, as in MUTAG.")
