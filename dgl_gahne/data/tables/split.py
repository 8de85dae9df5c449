"""The split of the labelled nodes: drawn, or given by a column or by id files."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa

from dgl_gahne.config.tables import IdFile, LabelTable, NodeTable, Split, TableFile
from dgl_gahne.data.splits import has_label, strata_of, stratified_split
from dgl_gahne.data.tables.column import TEXT, Column, Items, Origin
from dgl_gahne.data.tables.column_names import MissingColumnError
from dgl_gahne.data.tables.formats.streams import open_bytes
from dgl_gahne.data.tables.formats.text import text_blocks
from dgl_gahne.data.tables.ids import NodeIndex
from dgl_gahne.data.tables.node_column import NodeColumn, one_each
from dgl_gahne.data.tables.patterns import matching
from dgl_gahne.data.tables.sources import MissingFileError
from dgl_gahne.data.tables.table import TableLoader
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import NO_SPLIT, SPLITS, TEST, TRAIN, VALID

_WORDS = {TRAIN: "train(ing)?", VALID: "val(id(ation)?)?|dev", TEST: "test(ing)?"}
Tables = tuple[LabelTable, NodeTable | None]  # where a split column is looked for


def read_split(
    options: Split,
    tables: Tables,
    values: np.ndarray,
    index: NodeIndex,
    loader: TableLoader,
    optional: bool,
) -> np.ndarray:
    """[nodes] as `Labels.split`, for the label `values`.

    If it is `optional` and a file or column of it is missing, no node is in any part: a guess could
    pass test labels off as training labels.
    """
    try:
        return _read_split(options, tables, values, index, loader)
    except (MissingFileError, MissingColumnError) as error:
        if not optional:
            raise
        loader.notes.append(f"split: left out. {error}")
        return np.full(len(index), NO_SPLIT, np.int8)


def _read_split(
    options: Split, tables: Tables, values: np.ndarray, index: NodeIndex, loader: TableLoader
) -> np.ndarray:
    labelled = has_label(values)

    def draw(among: np.ndarray, train: float) -> np.ndarray:
        ids = index.ids.filter(among).to_pylist()
        return stratified_split(ids, strata_of(values[among]), train, options.valid, options.seed)

    if (split := given_split(options, tables, index, loader, labelled)) is None:
        split = np.full(len(index), NO_SPLIT, np.int8)
        split[labelled] = draw(labelled, options.train)
        return split

    if count := np.count_nonzero(~labelled & (split != NO_SPLIT)):
        loader.notes.append(f"split: {count:,} of its nodes have no label and are left out of it")
    if count := np.count_nonzero(labelled & (split == NO_SPLIT)):
        loader.notes.append(f"split: {count:,} labelled nodes are in no part of it")
    split[~labelled] = NO_SPLIT
    if VALID not in split:
        split[split == TRAIN] = draw(split == TRAIN, 1 - options.valid)
        if count := np.count_nonzero(split == VALID):
            loader.notes.append(f"split: {count:,} training nodes are held out for validation")
    return split.astype(np.int8)


def given_split(
    options: Split,
    tables: Tables,
    index: NodeIndex,
    loader: TableLoader,
    labelled: np.ndarray | bool = True,
) -> np.ndarray | None:
    """[nodes], from a column or from id files, if the config names either."""
    if options.column is not None:
        source = _load_column(tables, options.column, loader)
        return parts_of(source.column, source.nodes(index), index)
    if options.train_ids:
        split = _from_id_files(options, index, loader)
        return split if options.test_ids else np.where(labelled & (split == NO_SPLIT), TEST, split)
    return None


def _load_column(tables: Tables, name: str, loader: TableLoader) -> NodeColumn:
    label_table, node_table = tables
    try:
        return NodeColumn.load(label_table, name, loader)
    except MissingColumnError:
        if node_table and node_table.title:
            with suppress(MissingColumnError):
                return NodeColumn.load(node_table, name, loader)
        raise


def parts_in(column: Column) -> np.ndarray:
    """[rows]: TRAIN, VALID or TEST, and NO_SPLIT for an empty cell."""
    parts = np.full(len(column), NO_SPLIT)
    for part, words in _WORDS.items():
        parts[matching(column.text, f"(?i)^({words})$")] = part
    column.require(
        (parts != NO_SPLIT) | matching(column.text, "^$"),
        "is not a split. Write train, valid or test, or leave the cell empty.",
    )
    return parts


def parts_of(column: Column, nodes: np.ndarray, index: NodeIndex) -> np.ndarray:
    """A part for each of `index`. `nodes` has an entry a row."""
    parts = parts_in(column)
    rows = np.flatnonzero((parts != NO_SPLIT) & (nodes >= 0))
    return _one_part_each(nodes[rows], parts[rows], index, lambda at: column.origin.of(rows[at]))


def _from_id_files(options: Split, index: NodeIndex, loader: TableLoader) -> np.ndarray:
    files = {part: entry for part, entry in enumerate(options.id_files) if entry}
    found = [index.find(_read_ids(entry, loader), entry.file) for entry in files.values()]
    members = [nodes[nodes >= 0] for nodes in found]
    parts = np.repeat(list(files), [len(nodes) for nodes in members])
    return _one_part_each(np.concatenate(members), parts, index, lambda at: files[parts[at]].file)


def _one_part_each(
    nodes: np.ndarray, parts: np.ndarray, index: NodeIndex, place: Callable[[int], str]
) -> np.ndarray:
    def complaint(*entries: int) -> str:
        both = [f"{SPLITS[parts[entry]]} ({place(entry)})" for entry in entries]
        return f"is in two splits: {' and '.join(both)}. Keep it in one."

    return one_each(nodes, parts, index, complaint)


def _read_ids(entry: IdFile, loader: TableLoader) -> Items:
    path = loader.sources.find_one(entry.file)
    if path.suffix.lower() == ".npy":
        return loader.load(TableFile.model_validate({"file": entry.file}), ["0"])["0"].items()
    with open_bytes(path) as (stream, _):
        ids = "".join(text_blocks(stream, "utf-8", str(path))).split("\n")[:-1]
    lines = np.arange(1, len(ids) + 1)
    if entry.line is not None:
        if entry.line > len(ids):
            raise GahneError(f"{path} has {len(ids)} lines, so `line` cannot be {entry.line}.")
        ids = re.split(r"[\s,]+", ids[entry.line - 1])
        lines = np.full(len(ids), entry.line)
    origin = Origin([f"{path}, line"], np.zeros(1, int), lines)
    return Column("id", pa.array(ids, TEXT), origin).items()
