"""The `tables` data source."""

from collections.abc import Iterable
from datetime import date
from textwrap import shorten
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from dgl_gahne.config.addresses import Address
from dgl_gahne.config.base import DataSection, Section
from dgl_gahne.errors import suggest

MAX_FEATURE_WIDTH = 32_768
MAX_VOCABULARY, DENSE_VOCABULARY = 1_000_000, 1000
DATABASE = (
    "The database of the entries that have a `table` or a `query` and no `file`: a SQLite or "
    "DuckDB file under `root`, or `postgresql://user@host/name`."
)
_LIST_SEPARATOR = "The text between the items of a cell that holds several, as in `a|b|c`."
_ARRAY_SUFFIXES = (".npy", ".npz")

# YAML reads 2021-03-04 as a date, and the reader of `time` columns takes text.
Date = Annotated[str, BeforeValidator(lambda v: v.isoformat() if isinstance(v, date) else v)]
FeatureKind = Literal["number", "category", "date", "text", "vector"]


class TableFile(Section):
    """How to read a table. Nodes, edges and labels share these settings."""

    file: Address | None = Field(
        None,
        min_length=1,
        description="A file in one of [these formats](tables.md#files), a folder of parts or a "
        "glob, under `root`; or a [database](databases.md).",
    )
    table: str | None = Field(
        None,
        min_length=1,
        description="A table or view of the database, a sheet of the workbook, or a file in the "
        "zip archive. Default: the only one.",
    )
    query: str | None = Field(
        None, min_length=1, description="In place of `table`: a SELECT statement for the database."
    )
    header: bool | None = Field(
        None,
        description="Whether a line names the columns. If false, columns go by position: 0, 1, "
        "... Default: true, but it must be set when all the columns are given as numbers.",
    )
    skip: int = Field(
        0, ge=0, description="Lines to pass over at the top of a text file or a sheet."
    )
    separator: str | None = Field(
        None,
        description="The character between cells. Default: whichever of comma, tab, semicolon, "
        "`|` and space the file uses.",
    )
    quoting: bool | None = Field(
        None,
        description="Whether double quotes enclose cells. If false, they are ordinary characters, "
        "as in a database's TSV dump. Default: true, but it must be set when the lines within a "
        "quoted cell look like rows of the table.",
    )
    pad_rows: bool = Field(
        False,
        description="Whether a row of a text file may lack its last cells, which are then empty.",
    )
    decimal: Literal[".", ","] | None = Field(
        None,
        description="The decimal mark of numbers. Default: the one that fits the column. It "
        "must be set when both do, as with 991 and 1.008.",
    )
    encoding: str = Field("utf-8", description="The text encoding, such as `cp1252` or `utf-16`.")
    unique_by: str | None = Field(
        None, description="A column: of the rows that share a value in it, only the first is read."
    )

    time_format: str | None = Field(
        None,
        description="A `strptime` pattern for the `time` column, such as `%d/%m/%Y`. Default: what "
        "fits the column.",
    )

    @property
    def title(self) -> str:
        """What messages call the table. It is empty if the entry names none."""
        if self.query:
            return f"the query '{shorten(self.query, 50, placeholder=' ...')}'"
        if self.file and self.table:
            return f"{self.table} in {self.file}"
        return self.file or self.table or ""

    @property
    def is_ordered(self) -> bool:
        """Whether a query says in which order its rows come."""
        return "order by" in " ".join((self.query or "").lower().split())

    @property
    def location(self) -> tuple[str | None, ...]:
        """Equal for two entries that read the same table."""
        return self.file, self.table, self.query

    @model_validator(mode="after")
    def _names_one_table(self) -> "TableFile":
        if self.table and self.query:
            raise ValueError("give either `table` or `query`, not both")
        if not self.title and not isinstance(self, NodeTable):
            raise ValueError("give `file`, or a `table` or `query` of `data.database`")
        return self

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        separator = "\t" if separator == r"\t" else separator  # YAML unescapes only in "..."
        if separator and len(separator) == 1 and separator.isascii() and separator not in '"\r\n\0':
            return separator
        if separator is not None:
            raise ValueError(r"expected one character such as ';' or '\t'")
        return None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("expected a text encoding such as utf-8, cp1252 or utf-16") from None
        return encoding


class Feature(Section):
    """A column or an array file. A plain string stands for `column`, or for an array's `file`."""

    column: str | None = Field(None, description="A column of the node table.")
    file: str | None = Field(
        None,
        description="In place of `column`: a `.npy` or SciPy sparse `.npz` matrix with one row a "
        "node, in the order of the node table.",
    )
    kind: FeatureKind | None = Field(
        None, description="How the column is encoded. Default: inferred from its cells."
    )
    list_separator: str | None = Field(None, min_length=1, description=_LIST_SEPARATOR)
    date_format: str | None = Field(
        None,
        description="A `strptime` pattern such as `%d/%m/%Y`. Default: what fits the column.",
    )
    encoder: str | None = Field(
        None,
        min_length=1,
        description="A pretrained sentence encoder for this text: its name on Hugging Face, such "
        "as `sentence-transformers/all-MiniLM-L6-v2`, or its folder under `root`.",
    )
    vocabulary: int | None = Field(
        None,
        ge=1,
        le=MAX_VOCABULARY,
        description=f"How many of the most frequent categories or words are kept. Default: "
        f"{MAX_VOCABULARY:,}, or {DENSE_VOCABULARY:,} without `sparse_features`.",
    )

    @property
    def name(self) -> str:
        return self.column or self.file or ""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower().endswith(_ARRAY_SUFFIXES):
            return {"file": value}
        return {"column": value} if isinstance(value, str | int) else value

    @model_validator(mode="after")
    def _one_source(self) -> "Feature":
        if bool(self.column) == bool(self.file):
            raise ValueError("give either `column` or `file`")
        if self.file and self.kind not in (None, "vector"):
            raise ValueError("a feature `file` is always of kind vector")
        if self.encoder and (self.file or self.kind not in (None, "text") or self.vocabulary):
            raise ValueError("an `encoder` reads a `column` of kind text, with no `vocabulary`")
        return self


class NodeTable(TableFile):
    """Without a `file`, the nodes are the rows of the feature files, with ids 0, 1, ..."""

    id: str | None = Field(None, description="The column of ids. Required with `file`.")
    features: list[Feature] = Field(
        [], description="Column names, `.npy` or `.npz` files, or entries with settings."
    )
    time: str | None = Field(
        None, description="A column of [dates](time.md): a node and its edges exist from then on."
    )

    @model_validator(mode="after")
    def _complete(self) -> "NodeTable":
        if self.title and self.id is None:
            raise ValueError("give `id`, the column of `file` that holds the node ids")
        arrays_only = self.features and all(feature.file for feature in self.features)
        if not self.title and (self.id is not None or self.time or not arrays_only):
            raise ValueError("give `file`, the table of these nodes")
        names = [feature.name for feature in self.features]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the feature '{repeated[0]}' is listed twice")
        return self


class EdgeEnd(Section):
    """The column that names one end of a relation's edges."""

    type: str = Field(min_length=1, description="The node type.")
    column: str = Field(description="The column of ids. An empty cell makes no edge.")
    list_separator: str | None = Field(None, min_length=1, description=_LIST_SEPARATOR)


class FromColumn(Section):
    """A value that each row gives for itself."""

    column: str = Field(description="The column that gives it for each row.")


class EdgeTable(TableFile):
    """A table with a row for each edge."""

    name: Annotated[str, Field(min_length=1)] | FromColumn = Field(
        description="The relation. Entries with the same name and types add to one relation.",
    )
    src: EdgeEnd = Field(description="Where the edges start.")
    dst: EdgeEnd = Field(description="Where the edges end.")
    weight: str | None = Field(None, description="A column of edge weights, each above 0.")
    split: Literal["train", "valid", "test"] | FromColumn = Field(
        "train",
        description="For a given link split. Edges of `valid` and `test` are scored, and are no "
        "part of the graph.",
    )
    time: str | None = Field(
        None, description="A column of [dates](time.md): an edge exists from then on."
    )
    adjacency_list: bool = Field(
        False,
        description="Whether each line of the text file is a source followed by all its "
        "destinations, between spaces. Their columns are then 0 and 1.",
    )

    @property
    def relation_title(self) -> str:
        return self.name if isinstance(self.name, str) else f"{{column: {self.name.column}}}"

    @property
    def columns(self) -> list[str | None]:
        """All that are read."""
        given = (each.column for each in (self.name, self.split) if isinstance(each, FromColumn))
        return [self.src.column, self.dst.column, self.weight, self.time, *given]

    @model_validator(mode="after")
    def _adjacency_has_two_columns(self) -> "EdgeTable":
        if self.adjacency_list and self.columns != ["0", "1", None, None]:
            raise ValueError("an `adjacency_list` has only the columns 0, for `src`, and 1")
        return self


class LabelTable(TableFile):
    """A table of one node type's labels."""

    type: str = Field(min_length=1, description="The labelled node type.")
    id: str | None = Field(
        None,
        description="The column of ids. Default: one row a node, in the order of the node table.",
    )
    column: str = Field(description="The column of labels. An empty cell means no label.")
    list_separator: str | None = Field(None, min_length=1, description=_LIST_SEPARATOR)
    multi_label: bool | None = Field(
        None,
        description="Whether a node may have several classes. If false, a list cell gives its "
        "first item. Default: true for list cells.",
    )
    classes: list[str] | None = Field(
        None, min_length=1, description="Use only these classes. Default: all."
    )
    time: str | None = Field(
        None,
        description="A column of [dates](time.md): each row is predicted from what is known by "
        "then, and a node may have many. Default: the node's own `time`, if it has one.",
    )
    horizon: float | None = Field(
        None,
        ge=0,
        le=36_500,
        description="The days after its time by which a dated label is known. From then on it is "
        "an input to later predictions. Default: labels are no inputs.",
    )


class IdFile(Section):
    """A plain string stands for `file`."""

    file: str = Field(min_length=1, description="A text file of one id a line, or a `.npy` file.")
    line: int | None = Field(
        None,
        ge=1,
        description="Read only this line, counted from 1, as ids between spaces or commas.",
    )

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value


class Split(Section):
    """Drawn class by class from the labelled nodes, or given by a column or by id files."""

    train: float = Field(
        0.6, gt=0, le=1, description="Share for training in a drawn split. The rest is for testing."
    )
    valid: float = Field(
        0.2,
        ge=0,
        lt=1,
        description="Share for validation. In a given split that has no validation nodes: the "
        "share of its training nodes that is held out.",
    )
    test: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="Share for testing in a drawn split. If given, the three must add up to 1. "
        "Default: the rest.",
    )
    seed: int = Field(0, ge=0, description="Seed of the draw, apart from the training seed.")
    column: str | None = Field(
        None,
        description="A column of the label table, or else of the node table, holding train, valid "
        "or test.",
    )
    train_ids: IdFile | None = Field(None, description="The training nodes.")
    valid_ids: IdFile | None = Field(None, description="The validation nodes.")
    test_ids: IdFile | None = Field(
        None, description="The test nodes. Default with `train_ids`: all other labelled nodes."
    )

    valid_from: Date | None = Field(
        None,
        description="The [date](time.md#splits) from which dated labels, or without labels dated "
        "links, are for validation. Default: the latest share before `test_from`.",
    )
    test_from: Date | None = Field(
        None,
        description="Likewise for the test. Default: the latest share, or none after `valid_from`.",
    )

    @property
    def has_dates(self) -> bool:
        return self.valid_from is not None or self.test_from is not None

    @property
    def id_files(self) -> tuple[IdFile | None, ...]:
        return self.train_ids, self.valid_ids, self.test_ids

    @model_validator(mode="after")
    def _one_way(self) -> "Split":
        if any(self.id_files) and self.column is not None:
            raise ValueError("give either `column` or id files, not both")
        if any(self.id_files) and not self.train_ids:
            raise ValueError("`valid_ids` and `test_ids` need `train_ids`")
        drawn = self.column is None and not self.train_ids
        if self.has_dates and not drawn:
            raise ValueError("give either dates, a `column` or id files")
        if self.test is not None and not drawn:
            raise ValueError(
                "`test` is a share of a drawn split: drop it with `column` or id files"
            )
        if self.test is not None and abs(self.train + self.valid + self.test - 1) > 1e-6:
            raise ValueError(
                f"train ({self.train}), valid ({self.valid}) and test ({self.test}) must add up "
                "to 1. Without `test`, the test share is the rest"
            )
        if drawn and self.train + self.valid > 1 + 1e-9:
            raise ValueError(f"train ({self.train}) and valid ({self.valid}) add up to more than 1")
        return self


class Download(Section):
    """A file to fetch and check."""

    url: str = Field(
        pattern=r"^https?://[^/]+/", description="The file keeps the last part as its name."
    )
    sha256: str = Field(pattern=r"^[0-9a-fA-F]{64}$", description="The file's checksum.")
    folder: str = Field(
        ".", description="A `.zip` or `.tar.gz` file is unpacked: the folder in it with the tables."
    )


class TablesData(DataSection):
    """A graph in the user's own tables."""

    source: Literal["tables"] = Field("tables", description="Read the graph from your own files.")
    database: Address | None = Field(None, min_length=1, description=DATABASE)
    nodes: dict[str, NodeTable] = Field(
        {}, description="Node tables by type. A type that only edges name needs no entry."
    )
    edges: list[EdgeTable] = Field(min_length=1, description="An entry a relation.")
    labels: LabelTable | None = Field(None, description="The classes or numbers to predict.")
    split: Split = Field(Split.model_validate({}), description="How labelled nodes are divided.")
    unknown_ids: Literal["error", "drop", "add"] = Field(
        "error",
        description="What becomes of an edge, label or split entry whose id the node table lacks. "
        "`add` keeps the id as a node without features.",
    )
    frames: list[str] = Field(
        [], description="Set by the Python API: the `file` names that stand for pandas frames."
    )
    download: list[Download] = Field([], description="Files to fetch when `root` is not set.")
    as_of: Date | None = Field(
        None, description="Set by `gahne embed --as-of`: what is dated later is left out."
    )

    @property
    def is_dated(self) -> bool:
        tables = [*self.nodes.values(), *self.edges, self.labels]
        return any(getattr(table, "time", None) for table in tables)

    @property
    def has_dated_labels(self) -> bool:
        table = self.labels and self.nodes.get(self.labels.type)
        return bool(self.labels and (self.labels.time or (table and table.time)))

    @model_validator(mode="after")
    def _has_times(self) -> "TablesData":
        labels, needs = self.labels, "need a `time` on the labels or on the labelled nodes"
        if self.as_of is not None and not self.is_dated:
            raise ValueError("`as_of` needs dates, and no table has a `time`")
        if labels and labels.horizon is not None and not self.has_dated_labels:
            raise ValueError(f"labels with a `horizon` {needs}")
        if self.split.has_dates and labels and not self.has_dated_labels:
            raise ValueError(f"the dates of `split` {needs}")
        if self.split.has_dates and not self.is_dated:
            raise ValueError("the dates of `split` need a `time` on the edges or on the nodes")
        if self.split.has_dates and not labels and any(e.split != "train" for e in self.edges):
            raise ValueError("give either the dates of `split`, or a `split` of the edges")
        return self

    @property
    def node_types(self) -> list[str]:
        return _node_types(self.nodes, self.edges)

    @property
    def entries(self) -> list[TableFile]:
        """The tables of the graph itself, without those of the labels."""
        return [*self.nodes.values(), *self.edges]

    @model_validator(mode="after")
    def _has_database(self) -> "TablesData":
        require_database(self.database, [*self.entries, self.labels])
        return self

    def relations_among_features(self) -> list[tuple[EdgeTable, str]]:
        """Edge tables that a node's features spell out, each with the column that does."""
        found = []
        for edge in self.edges:
            for end, other in ((edge.src, edge.dst), (edge.dst, edge.src)):
                table = self.nodes.get(end.type)
                features = table.features if table and table.location == edge.location else []
                if other.column.casefold() in [feature.name.casefold() for feature in features]:
                    found.append((edge, other.column))
        return found

    @field_validator("labels")
    @classmethod
    def _labels_fit_the_graph(
        cls, labels: LabelTable | None, info: ValidationInfo
    ) -> LabelTable | None:
        if labels is None or not {"nodes", "edges"} <= info.data.keys():
            return labels
        types = _node_types(info.data["nodes"], info.data["edges"])
        if labels.type not in types:
            raise ValueError(
                f"no node type is named '{labels.type}'. {suggest(labels.type, types)}"
            )
        if labels.id is None and labels.type not in info.data["nodes"]:
            raise ValueError("give `id`, the column of `file` that holds the node ids")
        return labels


def require_database(database: str | None, entries: Iterable[TableFile | None]) -> None:
    for entry in entries:
        if entry and entry.title and not (entry.file or database):
            raise ValueError(f"give `database`, or a `file`, to say where {entry.title} is")


def _node_types(nodes: dict[str, NodeTable], edges: list[EdgeTable]) -> list[str]:
    ends = [end.type for edge in edges for end in (edge.src, edge.dst)]
    return list(dict.fromkeys([*nodes, *ends]))
