"""Excel and OpenDocument workbooks, through calamine."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

from dgl_gahne.data.tables.formats.cells import Cells, Request, as_text, choose, mixed
from dgl_gahne.data.tables.formats.header import HEAD_ROWS, locate_columns
from dgl_gahne.errors import GahneError


@contextmanager
def _opened(stream: IO[bytes], name: str) -> Iterator[CalamineWorkbook]:
    try:
        with CalamineWorkbook.from_filelike(stream) as book:
            yield book
    except CalamineError as error:
        raise GahneError(
            f"Cannot read {name} as a workbook: {error}. Save it again, without a password."
        ) from error


def _filled_sheets(book: CalamineWorkbook) -> list[str]:
    names = book.sheet_names
    if len(names) == 1:
        return names
    return [n for n in names if book.get_sheet_by_name(n, load_merged_cells=False).height]


def _rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A cell that is merged over several rows is a value of each. ODS does not tell of those."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def sheet_names(stream: IO[bytes], name: str) -> list[str]:
    with _opened(stream, name) as book:
        return _filled_sheets(book)


def read_workbook(stream: IO[bytes], request: Request) -> Cells:
    """Each cell has a type of its own, so the columns are `mixed`."""
    options = request.options
    with _opened(stream, request.name) as book:
        sheets = book.sheet_names if options.table else _filled_sheets(book)
        rows = _rows(book, choose(options.table, sheets, "sheet", request.name))[options.skip :]
    filled = [n for n, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    if not filled:
        return Cells.none(request)
    head = [list(map(as_text, row)) for row in rows[: filled[0] + HEAD_ROWS]]
    start, names, positions = locate_columns(head, request)
    kept = [n for n in filled if n >= start + (options.header is not False)]
    columns = [mixed([rows[n][p] for n in kept]) for p in positions]
    return Cells(names, positions, columns, np.array(kept, int) + options.skip + 1)
