"""Rows of delimited text that end early, as when rows were appended without the last columns."""

import re
from typing import Any

from dgl_gahne.data.tables.formats.cells import Request


def padded_rows(text: str, odd: list[Any], mark: str, needed: int, request: Request) -> str | None:
    """`text` with empty cells after its short rows, or None if they may be damage.

    A short row among whole ones may have lost any cell, and rows of several widths may be one line
    in pieces. So they must be the last rows, several of one width, with the first `needed` cells.
    """
    rows = [row for row in odd if row.text.replace('""', "").replace(mark, "").strip()]
    if len(rows) < 2 or len(widths := {row.actual_columns for row in rows}) > 1:
        return None
    width, full = widths.pop(), rows[0].expected_columns
    if not max(needed, 2) <= width < full or 2 * width == full + 1:  # two halves of one line
        return None
    short = {row.text for row in rows}
    if not short.issuperset([line for line in text.split("\n") if line.strip()][-len(rows) :]):
        return None
    request.notes.append(
        f"{request.options.title}: {len(rows):,} rows end after {width} of {full} cells, and the "
        "rest count as empty"
    )
    cells = mark * (full - width)
    return re.sub("[^\n]+", lambda line: line[0] + cells * (line[0] in short), text)
