"""What every format's reader is asked for, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.config.tables import TableFile
from dgl_gahne.data.tables.column import TEXT
from dgl_gahne.data.tables.column_names import (
    MissingColumnError,
    locate,
    locate_by_position,
    matches,
)
from dgl_gahne.errors import GahneError, suggest

# Cells of several types: each as text, and whether the file stores it as a number.
MIXED = pa.struct([("cell as text", TEXT), ("is a number", pa.bool_())])


@dataclass(frozen=True)
class Request:
    """The columns that are wanted from one file or one table of a database."""

    name: str  # of that, for messages
    options: TableFile
    columns: list[str] | None  # None: all
    notes: list[str]

    def without_table(self) -> "Request":
        return replace(self, options=self.options.model_copy(update={"table": None}))

    def locate(self, stored: Sequence[str], hint: str = "") -> list[int]:
        if self.columns is None:
            return list(range(len(stored)))
        return locate(self.columns, stored, self.name, hint)

    def locate_by_position(self, width: int) -> list[int]:
        if self.columns is None:
            return list(range(width))
        return locate_by_position(self.columns, width, self.name)


@dataclass(frozen=True)
class Cells:
    """The wanted columns, with their cells as they are stored."""

    names: Sequence[str]  # of all columns
    positions: list[int]  # of the wanted ones among those
    columns: list[pa.Array | pa.ChunkedArray]
    lines: np.ndarray | None = None  # [rows] of a file in which people see numbered lines
    separator: str | None = None  # of delimited text
    categorical: Sequence[str] = ()  # the names of the columns that pandas marks so

    @classmethod
    def none(cls, request: Request) -> "Cells":
        """For a file with nothing in it."""
        names = request.columns or []
        return cls(names, list(range(len(names))), [pa.array([], TEXT) for _ in names])


def choose(wanted: str | None, present: list[str], what: str, name: str) -> str:
    """The table, sheet or file that an entry's `table` names, or else the only one."""
    found = range(len(present)) if wanted is None else matches([wanted], present)[0]
    if len(found) == 1:
        return present[found[0]]
    if wanted is None:
        raise GahneError(
            f"{name} has {len(present)} {what}s. Set `table` to one. {suggest('', present[:50])}"
        )
    raise MissingColumnError(f"{name} has no {what} '{wanted}'. {suggest(wanted, present[:200])}")


def filled_rows(rows: pa.Table) -> np.ndarray:
    """[rows] whether any cell has text."""
    filled = np.zeros(len(rows), bool)
    for cells in rows.columns:
        unknown = np.flatnonzero(~filled)
        texts = cells.take(unknown) if filled.any() else cells
        filled[unknown] = pc.binary_length(pc.utf8_trim_whitespace(texts)).to_numpy() > 0
    return filled


def as_text(value: Any) -> str:
    """As a CSV file would hold it. 7.0 must meet "7", unless it may have been rounded."""
    if isinstance(value, float):
        if abs(value) >= 1e15:
            return np.format_float_scientific(value, trim="-")
        return str(int(value)) if value.is_integer() else str(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def mixed(values: Sequence[Any]) -> pa.Array:
    """As `MIXED`, so that no decimal mark is guessed for a number. Without any, as text."""
    texts = pa.array([None if value is None else as_text(value) for value in values], TEXT)
    typed = pa.array([type(value) in (int, float, Decimal) for value in values], pa.bool_())
    if not typed.true_count:
        return texts
    return pa.StructArray.from_arrays([texts, typed], fields=list(MIXED))


def _marked(cells: pa.Array) -> pa.Array:
    cells = cells if cells.type == MIXED else mixed(cells.to_pylist())
    if cells.type == MIXED:
        return cells
    return pa.StructArray.from_arrays([cells, pa.repeat(False, len(cells))], fields=list(MIXED))


def _unmarked(cells: pa.Array) -> pa.Array:
    return cells.field(0) if cells.type == MIXED else cells


def _as_lists(values: Sequence[Any]) -> pa.Array:
    """A single value among lists is a list of one."""
    lists = [each if isinstance(each, list) else [each] * (each is not None) for each in values]
    entries = _unmarked(from_python([entry for each in lists for entry in each]))
    return pa.LargeListArray.from_arrays(np.cumsum([0, *map(len, lists)]), entries)


def from_python(values: Sequence[Any]) -> pa.Array:
    """Numbers mixed with text, integers beyond 64 bits and UUIDs become `mixed`."""
    try:
        cells = pa.array(values)
        if cells.type == pa.string():  # now, while it is small
            return cells.cast(TEXT)
        if not isinstance(cells.type, pa.BaseExtensionType):
            return cells
    except (OverflowError, TypeError, pa.ArrowException):
        pass
    if any(isinstance(value, list) for value in values):
        return _as_lists(values)
    if any(isinstance(value, dict) for value in values):  # refused if the column is used
        return pa.nulls(len(values), pa.struct([("objects", TEXT)]))
    return mixed(values)


def joined(batches: list[pa.Array]) -> pa.Array | pa.ChunkedArray:
    """One column from batches of Python values, whose types may differ."""
    kinds = {batch.type for batch in batches} - {pa.null()}
    if MIXED in kinds and not any(map(pa.types.is_nested, kinds - {MIXED})):
        return pa.chunked_array(list(map(_marked, batches)), MIXED)
    if len(kinds) > 1:
        if objects := [kind for kind in kinds - {MIXED} if pa.types.is_struct(kind)]:
            return pa.nulls(sum(map(len, batches)), objects[0])
        return from_python([value for batch in batches for value in _unmarked(batch).to_pylist()])
    kind = kinds.pop() if kinds else TEXT
    return pa.chunked_array([batch.cast(kind) for batch in batches], kind)
