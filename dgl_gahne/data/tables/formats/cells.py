"""What every format's reader is asked for, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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


def from_python(values: Sequence[Any]) -> pa.Array:
    """Numbers mixed with text, integers beyond 64 bits and UUIDs become text."""
    try:
        cells = pa.array(values)
        if cells.type == pa.string():  # now, while it is small
            return cells.cast(TEXT)
        if not isinstance(cells.type, pa.BaseExtensionType):
            return cells
    except (OverflowError, TypeError, pa.ArrowException):
        pass
    return pa.array([None if value is None else as_text(value) for value in values], TEXT)


def joined(batches: list[pa.Array]) -> pa.Array | pa.ChunkedArray:
    """One column from batches of Python values, whose types may differ."""
    kinds = {batch.type for batch in batches} - {pa.null()}
    if len(kinds) > 1:
        return from_python([value for batch in batches for value in batch.to_pylist()])
    kind = kinds.pop() if kinds else TEXT
    return pa.chunked_array([batch.cast(kind) for batch in batches], kind)
