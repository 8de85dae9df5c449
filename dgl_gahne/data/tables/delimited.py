"""Reading the rows of a text table.

Arrow parses a regular file, one row a line, at some hundred megabytes a second. But it knows no
line numbers and lets an open quote swallow rows, so any other file goes through the `csv` module.
"""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from dgl_gahne.data.tables.column import TEXT
from dgl_gahne.data.tables.dialect import Dialect, records
from dgl_gahne.data.tables.text_files import open_bytes, open_text
from dgl_gahne.errors import GahneError

_BLOCK = 1 << 22  # bytes or characters
_BATCH_ROWS = 1 << 10  # short-lived lists spare the garbage collector
_PROSE_LINES = 4  # up to this many, a cell's commas may fall into the shape of rows by chance
_NO_QUOTING = "set the table's `quoting: false` if its quotes are ordinary characters"

Rows = tuple[list[pa.ChunkedArray], np.ndarray]  # the wanted columns, and each row's line number


def read_rows(path: Path, encoding: str, dialect: Dialect) -> Rows:
    """Every row that is not blank."""
    return _read_regular(path, encoding, dialect) or _read_line_by_line(path, encoding, dialect)


def _count_regular_lines(path: Path, encoding: str, separator: str) -> int | None:
    """None if the file has padding that Arrow would take for part of a cell."""
    paddings = [f'{separator} "', '  "', *(["  ", " \n", "\n "] if separator == " " else [])]
    count, tail = 0, "\n"
    with open_text(path, encoding) as text:
        while block := text.read(_BLOCK):
            joined = tail + block
            if " " in joined and any(padding in joined for padding in paddings):
                return None
            count, tail = count + block.count("\n"), joined[-2:]
    return count + (not tail.endswith("\n"))


def _read_regular(path: Path, encoding: str, dialect: Dialect) -> Rows | None:
    line_count = _count_regular_lines(path, encoding, dialect.separator)
    if line_count is None:
        return None
    names = [str(position) for position in range(dialect.width)]
    batches, line_numbers, lines_read = [], [], dialect.lines_above
    try:
        with open_bytes(path) as stream:
            for batch in arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(
                    column_names=names,
                    skip_rows=dialect.lines_above,
                    encoding=encoding,
                    block_size=_BLOCK,
                ),
                arrow_csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=False if dialect.quoting is False else '"',
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
            ):
                filled = _rows_with_content(batch)
                batches.append(batch.select(dialect.positions).filter(filled))
                line_numbers.append(np.flatnonzero(filled) + lines_read + 1)
                lines_read += batch.num_rows
    except pa.ArrowInvalid:
        return None
    if lines_read != line_count or not batches:
        return None
    return pa.Table.from_batches(batches).columns, np.concatenate(line_numbers)


def _rows_with_content(batch: pa.RecordBatch) -> np.ndarray:
    filled = np.zeros(batch.num_rows, bool)
    for cells in batch.columns:
        filled |= pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() > 0
        if filled.all():
            break
    return filled


def _read_line_by_line(path: Path, encoding: str, dialect: Dialect) -> Rows:
    chunks: list[list[pa.Array]] = [[] for _ in dialect.positions]
    line_numbers = [np.zeros(0, np.int64)]
    with open_text(path, encoding) as text:
        rows = _checked_rows(path, islice(text, dialect.lines_above, None), dialect)
        while batch := list(islice(rows, _BATCH_ROWS)):
            line_numbers.append(np.array([line for line, _ in batch]))
            for column, position in zip(chunks, dialect.positions, strict=True):
                column.append(pa.array([cells[position] for _, cells in batch], TEXT))
    return [pa.chunked_array(column, TEXT) for column in chunks], np.concatenate(line_numbers)


def _checked_rows(
    path: Path, lines: Iterator[str], dialect: Dialect
) -> Iterator[tuple[int, list[str]]]:
    line = dialect.lines_above
    first = next(lines, "")
    padded = f"{dialect.separator} " in first.partition('"')[0]
    try:
        for offset, cells in records(
            chain([first], lines), dialect.separator, dialect.quoting, strict=True
        ):
            previous, line = line, dialect.lines_above + offset
            if line > previous + 1 and dialect.quoting is None:
                _refuse_swallowed_rows(path, line, cells, dialect, padded)
            if len(cells) != dialect.width:
                raise GahneError(
                    f"{path}, line {line}: expected {dialect.width} cells, found {len(cells)} in "
                    f"{dialect.separator.join(cells)[:100]!r}. Mend or delete the line: a cell "
                    f"that holds {dialect.separator!r} needs double quotes round it. If the "
                    "table starts lower down or has another separator, set `skip` or `separator`."
                )
            yield line, cells
    except csv.Error as error:
        raise GahneError(
            f"{path}, line {line + 1}: a quoted cell does not end properly ({error}). Close it, "
            f'and write a quote inside it as "", or {_NO_QUOTING}.'
        ) from error


def _refuse_swallowed_rows(
    path: Path, last_line: int, cells: list[str], dialect: Dialect, padded: bool
) -> None:
    """Two stray quotes, as in `"Heroes` and `vinyl 12"`, make one valid cell of the rows between.

    `padded` tells that the table itself has a space after its separators, as prose does.
    """
    separator, gaps = dialect.separator, dialect.width - 1
    for position, cell in enumerate(cells):
        if "\n" not in cell:
            continue
        first, *inner, last = cell.split("\n")
        # The first line would be the end of a row, and the last the start of one.
        fits = [first.count(separator) == gaps - position, last.count(separator) == position]
        fits += [each.count(separator) == gaps for each in inner if each.strip()]
        spaced = 0 < cell.count(separator) == cell.count(f"{separator} ") and not padded
        prose = (spaced or separator == " ") and len(fits) <= _PROSE_LINES
        if not prose and sum(fits) >= 0.8 * len(fits):  # a swallowed row may also be ragged
            end = last_line - sum(later.count("\n") for later in cells[position + 1 :])
            raise GahneError(
                f"{path}, lines {end - len(inner) - 1} to {end}: the quote before {first[:40]!r} "
                f"and the one after {last[-40:]!r} make one cell of lines that look like rows of "
                f"the table. Delete the two quotes, or {_NO_QUOTING}. If this is one cell, set "
                "`quoting: true`."
            )
