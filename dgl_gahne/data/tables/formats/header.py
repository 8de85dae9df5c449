"""Which of the first rows of a sheet or a text file names the columns."""

from collections import Counter

from dgl_gahne.data.tables.column_names import matches
from dgl_gahne.data.tables.formats.cells import Request
from dgl_gahne.errors import GahneError

HEAD_ROWS = 50  # how far down a header is looked for


def likeliest_header(rows: list[list[str]], columns: list[str] | None) -> tuple[int, int]:
    """A score, and the first row that names most of `columns`, or else that spans the table."""
    if columns is not None:
        scores = [sum(map(bool, matches(columns, row))) for row in rows]
    else:
        widths = Counter(len(row) for row in rows if len(row) > 1)
        filled = [len([cell for cell in row if cell.strip()]) for row in rows]
        least = min(max(filled), max(filled) // 2 + 1)
        scores = [widths[len(row)] * (n >= least) for row, n in zip(rows, filled, strict=True)]
    return max(scores), max(range(len(rows)), key=lambda row: (scores[row], any(rows[row])))


def locate_columns(rows: list[list[str]], request: Request) -> tuple[int, list[str], list[int]]:
    """The table's first row among `rows`, its columns' names, and the wanted columns' positions."""
    options = request.options
    first = next((n for n, row in enumerate(rows) if "".join(row).strip()), len(rows) - 1)
    if options.header is False:
        width = len(rows[first])
        return first, list(map(str, range(width))), request.locate_by_position(width)
    if options.header is None and request.columns and all(map(str.isdigit, request.columns)):
        raise GahneError(
            f"The columns of {request.name} are given as numbers. Set `header: false` if these are "
            "positions (with `skip: 1` to pass over a line of names), or `header: true` if they "
            "are names."
        )
    named, row = likeliest_header(rows, request.columns)
    hint = "If no line names the columns, set `header: false` and give positions, from 0."
    if row > first:
        name, line = request.name.rpartition("/")[2], options.skip + row + 1
        request.notes.append(f"{name}: the header is line {line}; all above is unread")
    return row, rows[row], request.locate(rows[row], "" if named else hint)
