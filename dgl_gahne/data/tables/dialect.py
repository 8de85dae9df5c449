"""Finding a text table's separator and header from the columns that the config asks for."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from dgl_gahne.config.tables import TableFile
from dgl_gahne.data.tables.column_names import locate, locate_by_position, matches
from dgl_gahne.data.tables.text_files import open_text
from dgl_gahne.errors import GahneError

_HEAD_LINES = 50  # how far down a header is looked for
# Those of an earlier group are less likely to occur inside a cell.
_SEPARATOR_GROUPS = ("\t", ",;", "| ")


@dataclass(frozen=True)
class Dialect:
    """How a text file is written: its separator, and where its header and rows start."""

    separator: str
    width: int  # cells a row
    positions: list[int]  # of the wanted columns
    lines_above: int  # of the first row of data
    quoting: bool | None


def records(
    lines: Iterable[str], separator: str, quoting: bool | None, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, with the number of its last line."""
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_NONE if quoting is False else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=strict,
    )
    # The default of 128 KB is less than a long text or vector cell.
    csv.field_size_limit(2**31 - 1)
    for cells in reader:
        if "".join(cells).strip():
            yield reader.line_num, cells


def find_dialect(
    path: Path, options: TableFile, columns: Sequence[str], notes: list[str]
) -> Dialect | None:
    """None for a file with nothing in it."""
    if options.header is None and all(column.isdigit() for column in columns):
        raise GahneError(
            f"The columns of {path} are given as numbers. Set `header: false` if these are "
            "positions (with `skip: 1` to pass over a line of names), or `header: true` if they "
            "are names."
        )
    with open_text(path, options.encoding) as text:
        head = list(islice(text, options.skip, options.skip + _HEAD_LINES))
        if not "".join(head).strip():
            if not any(line.strip() for line in text):
                return None
            raise GahneError(f"{path} starts with many blank lines. Pass over them with `skip`.")
    groups = [options.separator] if options.separator else _SEPARATOR_GROUPS
    quoting = options.quoting
    if options.header is False:
        separator, width = _separator_without_header(path, head, groups, quoting)
        return Dialect(
            separator, width, locate_by_position(columns, width, path), options.skip, quoting
        )

    separator, line, names = _likeliest_header(head, "".join(groups), columns, quoting)
    hint = "If no line names the columns, set `header: false` and give positions, from 0."
    named = any(matches(columns, names))
    positions = locate(columns, names, path, "" if named else hint)
    if next(records(head, separator, quoting))[0] < line:
        notes.append(f"{path.name}: the header is line {options.skip + line}; all above is unread")
    return Dialect(separator, len(names), positions, options.skip + line, quoting)


def _likeliest_header(
    head: list[str], separators: str, columns: Sequence[str], quoting: bool | None
) -> tuple[str, int, list[str]]:
    """The separator, line number and cells of the line that names most of `columns`."""
    best: tuple[str, int, list[str]] = (separators[0], 0, [])
    best_score = (-1, False, False)
    for separator in separators:
        for line, cells in records(head, separator, quoting):
            found = sum(map(bool, matches(columns, cells)))
            # A title's words may include a column's name, so spaces lose a tie.
            score = (found, separator != " ", len(cells) > 1)
            if score > best_score:
                best, best_score = (separator, line, cells), score
            if found == len(columns):
                break
    separator, line, cells = best
    if len(cells) == 1 and len(separators) > 1:
        # One column: a comma is safer than a tab, as a row with more cells is then an error.
        separator = ","
    return separator, line, cells


def _separator_without_header(
    path: Path, head: list[str], groups: Sequence[str], quoting: bool | None
) -> tuple[str, int]:
    for group in groups:
        widths = {each: len(next(records(head, each, quoting), (0, []))[1]) for each in group}
        fitting = [separator for separator, width in widths.items() if width > 1]
        if len(fitting) > 1:
            raise GahneError(
                f"The first row of {path} holds both {fitting[0]!r} and {fitting[1]!r}. Set "
                "`separator` to the one between its cells."
            )
        if fitting:
            return fitting[0], widths[fitting[0]]
    return groups[0][0], 1
