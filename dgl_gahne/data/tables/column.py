"""One column of a table, and its cells as text, numbers, dates or list items."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.data.tables.dates import parse_days
from dgl_gahne.data.tables.numbers import Habits, parse_numbers
from dgl_gahne.data.tables.patterns import NO_VALUE, matching
from dgl_gahne.errors import GahneError

TEXT = pa.large_string()


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


@dataclass(frozen=True)
class Origin:
    """Where each row came from, for messages."""

    places: list[str]  # for each file, such as "a.csv, line"
    starts: np.ndarray  # [files] the first row of each
    numbers: np.ndarray  # [rows] line or row numbers

    def of(self, row: int) -> str:
        return f"{self.places[np.searchsorted(self.starts, row, 'right') - 1]} {self.numbers[row]}"

    def take(self, rows: np.ndarray) -> "Origin":
        """`rows` are ascending."""
        return Origin(self.places, np.searchsorted(rows, self.starts), self.numbers[rows])


@dataclass(frozen=True)
class Items:
    """The values that a column's cells hold: none for an empty cell, several for a list."""

    values: pa.Array  # [distinct] text, in order of first appearance
    codes: np.ndarray  # [items] positions in `values`
    rows: np.ndarray  # [items] ascending
    origin: Origin

    @classmethod
    def of(cls, texts: pa.Array, rows: np.ndarray, origin: Origin) -> "Items":
        filled = pc.binary_length(texts).to_numpy() > 0
        if not filled.all():
            texts, rows = texts.filter(filled), rows[filled]
        encoded = texts.dictionary_encode()
        return cls(encoded.dictionary, encoded.indices.to_numpy(), rows, origin)

    def value(self, item: int) -> str:
        return self.values[self.codes[item]].as_py()

    def place(self, item: int) -> str:
        return self.origin.of(self.rows[item])


@dataclass(frozen=True)
class Column:
    """One column's cells, which knows the file and line of each for its messages."""

    name: str
    cells: pa.Array  # as stored: text in a text file, any type in Parquet
    origin: Origin
    decimal: str | None = "."  # None: the mark that fits all cells
    slots: frozenset[object] = frozenset()  # table and position: what makes two the same
    habits: Habits = field(default_factory=Habits)
    categorical: bool = False  # as pandas marks it
    typed: np.ndarray | None = None  # [rows] of text: whether the file stores the cell as a number

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def holds_lists(self) -> bool:
        kind = self.cells.type
        return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)

    @property
    def holds_numbers(self) -> bool:
        """As its cells, or as the entries of its lists."""
        kind = self.cells.type.value_type if self.holds_lists else self.cells.type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)

    def take(self, rows: np.ndarray) -> "Column":
        typed = None if self.typed is None else self.typed[rows]
        return replace(
            self, cells=self.cells.take(rows), origin=self.origin.take(rows), typed=typed
        )

    def require(self, sound: np.ndarray, complaint: str) -> None:
        """Raise for the first row that is not `sound`. The complaint follows the cell's value."""
        if sound.all():
            return
        row, others = int(sound.argmin()), np.count_nonzero(~sound) - 1
        value = self.cells[row].as_py()
        shown = "an empty cell" if value in (None, "") else repr(str(value)[:80])
        raise GahneError(
            f"{self.origin.of(row)}, column '{self.name}': {shown} {complaint}"
            + (f" Other cells like it: {others:,}." if others else "")
        )

    @cached_property
    def text(self) -> pa.Array:
        """Without surrounding spaces, and "" for an empty cell."""
        cells = (
            self._whole_floats_as_text() if pa.types.is_floating(self.cells.type) else self.cells
        )
        try:
            return pc.utf8_trim_whitespace(cells.cast(TEXT)).fill_null("")
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise GahneError(
                f"{self.origin.of(0)}, column '{self.name}': cannot read {cells.type} as single "
                "values. Store the column as text or numbers."
            ) from error

    def _whole_floats_as_text(self) -> pa.Array:
        """pandas stores integer ids as floats once a cell is empty: 7.0 must meet "7"."""
        values = self.cells.to_numpy(zero_copy_only=False)
        empty = np.isnan(values)
        self.require(
            empty | (np.abs(values) < 2 ** (np.finfo(values.dtype).nmant + 1)),
            "is too large for a floating-point column to hold exactly. Store the column as "
            "integers or text.",
        )
        whole = values == np.floor(values)
        integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(TEXT)
        if (whole | empty).all():
            return pc.if_else(whole, integers, None)
        return pc.if_else(whole, integers, pa.array(values, mask=empty).cast(TEXT))

    def flatten(self, lists: pa.Array) -> tuple["Column", np.ndarray]:
        """The entries of `lists`, a list a row, as a column; and the row of each."""
        rows = np.repeat(np.arange(len(lists)), _lengths(lists))
        typed = None if self.typed is None else self.typed[rows]
        origin, decimal = self.origin.take(rows), self.decimal or "."
        return Column(self.name, lists.flatten(), origin, decimal, typed=typed), rows

    def items(self, list_separator: str | None = None) -> Items:
        if self.cells.type == TEXT and not (list_separator or self.cells.null_count):
            # Ids repeat, so it is cheaper to look for spaces among the distinct ones.
            items = Items.of(self.cells, np.arange(len(self)), self.origin)
            if pc.utf8_trim_whitespace(items.values).equals(items.values):
                return items
        if self.holds_lists:
            entries, rows = self.flatten(self.cells)
        elif list_separator:
            entries, rows = self.flatten(pc.split_pattern(self.text, list_separator))
        else:
            entries, rows = self, np.arange(len(self))
        return Items.of(entries.text, rows, self.origin)

    def numbers(self, advice: str = "", inferred: bool = False) -> np.ndarray:
        """[rows] float64, NaN where a cell has no finite value.

        `inferred` tells that only the cells suggest numbers, so that `3,7` could also be a list.
        """
        cells = self.cells
        if self.holds_lists or not self.holds_numbers:
            texts = self.text if self.typed is None else pc.if_else(self.typed, "", self.text)
            cells = parse_numbers(texts, self.decimal, self.habits, self.require, advice, inferred)
            if self.typed is not None:
                cells = pc.if_else(self.typed, self.text, cells)
        elif pa.types.is_decimal(cells.type):  # Arrow's direct cast is off in the last digit
            cells = cells.cast(TEXT)
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return np.where(np.isfinite(values), values, np.nan)

    def days(self, date_format: str | None, day_first: bool | None = None) -> np.ndarray:
        """[rows] float64 days since 1970 in UTC, NaN where a cell has no value.

        `day_first` is the order of dates like 01/02/2024 where the column itself does not tell.
        """
        pattern = None if pa.types.is_temporal(self.cells.type) else date_format
        try:
            return parse_days(self.text, pattern, day_first, self.require)
        except ValueError as error:
            raise GahneError(f"The `date_format` of '{self.name}' is wrong: {error}") from error

    def vectors(self, list_separator: str | None) -> np.ndarray:
        """[rows, width] floats from lists, or from text like `[1, 2]`; NaN in an empty row."""
        lists = self.cells
        if not self.holds_lists:
            texts = pc.utf8_trim(self.text, "[](){} ")
            texts = pc.if_else(matching(texts, NO_VALUE), None, texts)
            marks = ";|" if self.decimal == "," else ",;|"
            lists = (
                pc.split_pattern(texts, list_separator)
                if list_separator
                else pc.split_pattern_regex(texts, rf"\s*[{marks}]\s*|\s+")
            )
        lengths = _lengths(lists)
        filled = lengths > 0
        width = int(lengths[filled][0]) if filled.any() else 0
        self.require(
            ~filled | (lengths == width),
            f"is not a vector of {width} numbers, as the first one is. Give all one length, or "
            "set the feature's `kind` to category.",
        )
        if pa.types.is_floating(lists.type.value_type):  # embeddings: large, and kept as stored
            entries = lists.flatten().to_numpy(zero_copy_only=False)
        else:
            entries = self.flatten(lists)[0].numbers()
        if filled.all():
            return entries.reshape(len(self), width)
        matrix = np.full((len(self), width), np.nan, entries.dtype)
        matrix[filled] = entries.reshape(np.count_nonzero(filled), width)
        return matrix
