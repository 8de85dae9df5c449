"""Delimited text. Arrow parses it, a block at a time, so that each row's line is known."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dgl_gahne.data.tables.column import TEXT
from dgl_gahne.data.tables.column_names import matches
from dgl_gahne.data.tables.formats.cells import Cells, Request, filled_rows
from dgl_gahne.data.tables.formats.header import HEAD_ROWS, likeliest_header, locate_columns
from dgl_gahne.data.tables.formats.text import MAX_LINE
from dgl_gahne.errors import GahneError

_PROSE_LINES = 4  # up to this many, a cell's commas may fall into the shape of rows by chance
_QUOTES = "set the table's `quoting: false` if its quotes are ordinary characters"


def _parse(text: str, mark: str, quoted: bool, names: list[str]) -> tuple[pa.Table, list]:
    """The rows as text, and those of another width. Without `names`, the first row gives them."""
    # Arrow would take the spaces before a quote for the cell's start, and two spaces for a cell.
    cell = rf'(?<![^{re.escape(mark)}\n]) *+("(?:[^"]++|"")*+"?)' if quoted else "((?!))"
    if any(each in f"\n{text}\n" for each in (["  ", " \n", "\n "] if mark == " " else [' "'])):
        text = re.sub(cell + r"|(?<![^ \n]) +| +(?=\n|$)" * (mark == " "), r"\1", text)
    data, odd = pa.py_buffer(f"{text}\n".encode()), list[csv.InvalidRow]()
    reading = csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names)
    parsing = csv.ParseOptions(delimiter=mark, quote_char=quoted and '"', newlines_in_values=True)
    parsing.ignore_empty_lines = False
    parsing.invalid_row_handler = lambda row: odd.append(row) or "skip"  # type: ignore[func-returns-value]
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT))
    return csv.read_csv(data, reading, parsing, as_text), odd


def _padded(text: str, odd: list[csv.InvalidRow], mark: str) -> str:
    gaps = {row.text: mark * (row.expected_columns - row.actual_columns) for row in odd}
    return "\n".join(line + gaps.get(line, "") for line in text.split("\n"))


def _first_row(lines: list[str], mark: str, quoted: bool) -> list[list[str]]:
    """No cells for each blank line at the top, and then the cells of the first row."""
    blank = {"", '""' * quoted}
    filled = (n for n, line in enumerate(lines) if set(map(str.strip, line.split(mark))) - blank)
    start = next(filled, 0)
    above: list[list[str]] = [[] for _ in range(start)]
    for end in (start + 1, start + HEAD_ROWS, len(lines)):
        with suppress(pa.ArrowInvalid):  # from an open quote
            return [*above, _parse("\n".join(lines[start:end]), mark, quoted, [])[0].column_names]
    # The quote never ends. If this is the separator, reading the rows reports that.
    return [*above, _parse(lines[start], mark, False, [])[0].column_names]


def _split_head(lines: list[str], request: Request) -> tuple[str, list[list[str]]]:
    """The separator, and the cells of the first lines."""
    options, wanted, head = request.options, request.columns, lines[:HEAD_ROWS]
    marks = options.separator or ("\t,;| " if wanted else "\t,;|")
    quoted = options.quoting is not False
    if options.header is not False:
        rows: dict[str, list[list[str]]] = {mark: [[] for _ in head] for mark in marks}
        for n, line in enumerate(head):
            text = "\n".join(head[n : n + 4]) if line.count('"') % 2 else line  # a wrapped name
            for mark in marks:
                with suppress(pa.ArrowInvalid):  # from an open quote
                    rows[mark][n] = _parse(text, mark, quoted, [])[0].column_names
            if wanted and any(all(matches(wanted, rows[m][n])) for m in marks if m != " "):
                break
        found = {mark: likeliest_header(rows[mark], wanted) for mark in marks}
        # A title's words may include a column's name, so spaces lose a tie. With one column, a
        # comma is safer than a tab, as a row with more cells is then an error.
        mark = max(
            marks, key=lambda m: (found[m][0], m != " ", len(rows[m][found[m][1]]), m == ",")
        )
        return mark, rows[mark]
    rows = {mark: _first_row(lines, mark, quoted) for mark in marks}
    needed = max((int(each) + 1 for each in wanted or () if each.isdecimal()), default=1)
    widths = {mark: len(rows[mark][-1]) for mark in marks}
    mark, *others = [m for m in marks if widths[m] >= max(needed, 2)] or [
        max(marks, key=widths.__getitem__)
    ]
    for other in others if mark != "\t" else ():
        # As in `0 1 {'a': 2, 'b': 3}`, the wanted cells may end before the first comma.
        starts = (re.split(f'[{mark}"]', line)[0].strip() for line in head if line.strip())
        if other == ";" or all(start.count(other) >= needed for start in starts):
            raise GahneError(f"{request.name} has both {mark!r} and {other!r}. Set `separator`.")
    return mark, rows[mark]


def _looks_like_rows(cell: str, mark: str, before: int, after: int, padded: bool) -> bool:
    """For a cell of several lines, with so many columns `before` and `after` its own."""
    first, *inner, last = cell.split("\n")
    # The first line would be the end of a row, and the last the start of one.
    fits = [first.count(mark) == after, last.count(mark) == before]
    fits += [each.count(mark) == before + after for each in inner if each.strip()]
    # Prose has a space after its commas, which tells it from rows unless those are `padded` too.
    spaced = 0 < cell.count(mark) == cell.count(f"{mark} ") and not padded
    prose = (spaced or mark == " ") and len(fits) <= _PROSE_LINES
    return not prose and sum(fits) >= 0.8 * len(fits)  # a swallowed row may also be ragged


def _refuse_swallowed(
    rows: pa.Table, lines: np.ndarray, mark: str, padded: bool, name: str
) -> None:
    """Two stray quotes, as in `"Heroes` and `vinyl 12"`, make one cell of the rows between."""
    gaps = rows.num_columns - 1
    for position, cells in enumerate(rows.columns):
        # Few cells have enough separators for their lines, so only those are looked at.
        breaks = pc.count_substring_regex(cells, r"\n[\s\pZ]*").to_numpy()
        enough = pc.count_substring(cells, mark).to_numpy() >= gaps * ((4 * breaks + 3) // 5)
        for row in np.flatnonzero((breaks > 0) & enough):
            if not _looks_like_rows(
                cell := cells[row].as_py(), mark, position, gaps - position, padded
            ):
                continue
            first, *more = cell.split("\n")
            raise GahneError(
                f"{name}, lines {lines[row]} to {lines[row] + len(more)}: the quote before "
                f"{first[:40]!r} makes one cell of lines that look like rows. Delete it, or "
                f"{_QUOTES}. If this is one cell, set `quoting: true`."
            )


def read_delimited(blocks: Iterator[str], request: Request) -> Cells:
    name, quoting, skip, text = request.name, request.options.quoting, request.options.skip, ""
    while text.count("\n") < skip + HEAD_ROWS and (more := next(blocks, "")):
        text += more
    if not text.split("\n", skip)[-1].strip() and not any(map(str.strip, blocks)):
        return Cells.none(request)
    head = text.split("\n", skip)[-1].split("\n")[:-1]
    mark, top = _split_head(head, request)
    start, names, positions = locate_columns(top, request)
    # The first row of data tells whether a space follows the separators, or else the header does.
    below = (each.partition('"')[0] for each in head[start + 1 : start + HEAD_ROWS] if each.strip())
    lead = head[start].partition('"')[0] if request.options.header is False else next(below, "")
    padded = f"{mark} " in (lead if mark in lead else head[start].partition('"')[0])
    line, header = skip + start + 1, 0 if request.options.header is False else skip + start + 1
    rest, parts, numbers = "", [], []
    for block in chain([text.split("\n", line - 1)[-1]], blocks):
        text, end = rest + block, line + rest.count("\n") + block.count("\n")
        rows, odd = _parse(text, mark, quoting is not False, list(map(str, range(len(names)))))
        if odd and request.options.pad_rows:
            rows, odd = _parse(
                _padded(text, odd, mark), mark, quoting is not False, rows.column_names
            )
        spans = np.ones(len(rows) + len(odd), int)  # the lines of each record
        regular = np.delete(np.arange(len(spans)), [row.number - 1 for row in odd])
        if wrapped := line + len(spans) <= end:
            spans[regular] += sum(pc.count_substring(each, "\n").to_numpy() for each in rows)
        lines = line + spans.cumsum() - spans
        for row in odd:
            if row.number < len(spans) and row.text.replace('""', "").replace(mark, "").strip():
                raise GahneError(
                    f"{name}, line {lines[row.number - 1]}: expected {len(names)} cells, found "
                    f"{row.actual_columns} in {row.text[:100]!r}. Mend the line: a cell that holds "
                    f"{mark!r} needs double quotes. Or set `skip` or `separator`, or `pad_rows` "
                    f"if only the last cells are missing, or {_QUOTES}."
                )
        # The last record is the empty line that `_parse` adds, or one whose quote is still open.
        kept = filled_rows(rows) & (regular < len(spans) - 1) & (lines[regular] > header)
        numbers.append(lines[regular[kept]])
        parts.append(rows.select(positions).filter(kept))
        if wrapped and quoting is None:
            _refuse_swallowed(rows.filter(kept), numbers[-1], mark, padded, name)
        rest, line = text.split("\n", lines[-1] - line)[-1] if lines[-1] < end else "", lines[-1]
        if len(rest) > MAX_LINE:
            break
    if rest:
        raise GahneError(
            f"{name}, line {line}: a quoted cell does not end. Close it, or {_QUOTES}."
        )
    return Cells(names, positions, pa.concat_tables(parts).columns, np.concatenate(numbers), mark)
