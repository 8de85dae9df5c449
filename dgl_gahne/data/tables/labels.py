"""A label column to classes and each node's values."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from dgl_gahne.config.tables import LabelTable
from dgl_gahne.data.tables.column import TEXT, Column
from dgl_gahne.data.tables.ids import NodeIndex
from dgl_gahne.data.tables.node_column import one_each
from dgl_gahne.data.tables.patterns import NO_VALUE, matching
from dgl_gahne.data.tables.spelling import doubts, examples, normalise
from dgl_gahne.errors import GahneError, suggest

MAX_CLASSES = 50_000
_LARGEST = 1e100  # squares of larger labels would overflow


def _two_labels(config: LabelTable, both: list[str]) -> str:
    if config.time:
        return f"has two labels for one time: {' and '.join(both)}. Delete one"
    return f"has two labels: {' and '.join(both)}. Delete one, or date them with `time`"


def read_labels(
    config: LabelTable, column: Column, nodes: np.ndarray, index: NodeIndex, notes: list[str]
) -> tuple[list[str] | list[int], np.ndarray]:
    """The classes, and values as `Labels` holds them. `nodes` has an entry a row."""
    items = column.items(config.list_separator)
    spellings = normalise(items.values).to_pylist()
    used = np.flatnonzero(nodes[items.rows] >= 0)
    names = _class_names(config, {spellings[code] for code in np.unique(items.codes[used])}, notes)
    positions = {name: position for position, name in enumerate(names)}
    codes = np.array([positions.get(spelling, -1) for spelling in spellings], int)[items.codes]
    if ignored := np.count_nonzero(codes[used] < 0):
        notes.append(f"labels: {ignored:,} are not among `classes` and are left out")
    used = used[codes[used] >= 0]

    listed = bool(config.list_separator) or column.holds_lists
    if listed if config.multi_label is None else config.multi_label:
        values = np.zeros((len(index), len(names)), bool)
        values[nodes[items.rows[used]], codes[used]] = True
    else:
        used = used[np.unique(items.rows[used], return_index=True)[1]]  # the first of each cell

        def complaint(*entries: int) -> str:
            both = [f"{items.value(used[each])!r} ({items.place(used[each])})" for each in entries]
            return f"{_two_labels(config, both)}, or set `data.labels.multi_label: true`."

        values = one_each(nodes[items.rows[used]], codes[used], index, complaint)

    members = values.sum(0) if values.ndim == 2 else np.bincount(values[values >= 0])
    if lone := [names[position] for position in np.flatnonzero(members == 1)]:
        notes.append(f"labels: classes with only one member: {examples(lone)}")
    return [int(name) for name in names] if _are_integers(names) else names, values


def read_numbers(
    config: LabelTable, column: Column, nodes: np.ndarray, index: NodeIndex
) -> np.ndarray:
    """[nodes] as `Labels.numbers`. `nodes` has an entry a row."""
    if config.classes or config.multi_label or config.list_separator or column.holds_lists:
        raise GahneError(
            "Regression takes one number a node, so its labels cannot be lists, or have `classes`, "
            "`multi_label` or `list_separator`."
        )
    numbers = column.numbers(" If the labels are classes, set `task: classification`.")
    column.require(~(np.abs(numbers) > _LARGEST), f"is beyond ±{_LARGEST:g}. Correct it.")
    lost = column.cells.filter((nodes >= 0) & np.isnan(numbers)).cast(TEXT).drop_null()
    if len(lost := lost.filter(~matching(lost, r"^\s*(nan)?\s*$"))):  # NaN is pandas' empty cell
        index.notes.append(
            f"labels: {len(lost):,} are no finite number and are left out: "
            + examples(lost.unique())
        )
    rows = np.flatnonzero((nodes >= 0) & ~np.isnan(numbers))
    distinct, codes = np.unique(numbers[rows], return_inverse=True)

    def complaint(*entries: int) -> str:
        both = [f"{numbers[rows[each]]:g} ({column.origin.of(rows[each])})" for each in entries]
        return f"{_two_labels(config, both)}."

    return np.append(distinct, np.nan)[one_each(nodes[rows], codes, index, complaint)]


def _are_integers(names: Iterable[str]) -> bool:
    """Only where nothing is lost: 007 stays text."""
    return all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)


def _class_names(config: LabelTable, present: set[str], notes: list[str]) -> list[str]:
    if config.classes is not None:
        names = list(dict.fromkeys(normalise(pa.array(config.classes)).to_pylist()))
        for name in names:
            if name not in present:
                offer = suggest(name, sorted(present)[:50])
                notes.append(f"labels: no node has the class '{name}'. {offer}")
        return names
    if len(present) > MAX_CLASSES:
        raise GahneError(
            f"The column '{config.column}' of {config.title} has {len(present):,} different "
            f"values, and the limit is {MAX_CLASSES:,} classes. Check `data.labels.column`."
        )
    names = sorted(present, key=int) if _are_integers(present) else sorted(present)
    texts = pa.array(names, TEXT)
    notes += doubts(texts, "classes")
    if len(blanks := texts.filter(matching(texts, NO_VALUE))):
        notes.append(f"labels: {examples(blanks)} is read as a class; an empty cell means no label")
    if _are_integers(names) and (negative := [name for name in names if name.startswith("-")]):
        notes.append(
            f"labels: {examples(negative)} is read as a class. If it means no label, leave those "
            "cells empty, or list the real ones in `data.labels.classes`"
        )
    return names
