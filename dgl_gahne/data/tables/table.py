"""Loading the wanted columns of a table, whatever its format and however many files it has."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from dgl_gahne.config.addresses import is_server
from dgl_gahne.config.tables import NodeTable, TableFile
from dgl_gahne.data.tables.column import TEXT, Column, Origin
from dgl_gahne.data.tables.column_names import MissingColumnError, matches
from dgl_gahne.data.tables.databases import connect, engine_of
from dgl_gahne.data.tables.formats import read_file
from dgl_gahne.data.tables.formats.cells import MIXED, Cells, Request
from dgl_gahne.data.tables.numbers import Habits
from dgl_gahne.data.tables.patterns import NUMBER, matching
from dgl_gahne.data.tables.sources import Sources
from dgl_gahne.data.tables.suspect_ids import refuse_rounded

Table = dict[str, Column]  # by the names that the config uses


@dataclass(frozen=True)
class TableLoader:
    """Reads the columns of table entries, and collects the notes for the summary."""

    sources: Sources
    notes: list[str]

    def load(self, options: TableFile, wanted: Iterable[str | None]) -> Table:
        names = list(dict.fromkeys(n for n in [*wanted, options.unique_by] if n is not None))
        table = self._load(options, names)
        if not len(table[names[0]]):
            self.notes.append(f"{options.title} has no rows")
        if options.unique_by is None:
            return table
        key = table[options.unique_by]
        kept = _first_rows(key)
        if repeats := len(key) - len(kept):
            self.notes.append(
                f"{options.title}: {repeats:,} rows repeat an earlier {key.name} and are left out"
            )
        return {name: column.take(kept) for name, column in table.items()}

    def load_all(self, options: TableFile, most_rows: int | None = None) -> Table:
        """Every column that has a name. Only a database stops at `most_rows`."""
        return self._load(options, None, most_rows)

    def _load(self, options: TableFile, names: list[str] | None, most: int | None = None) -> Table:
        address, parts = self.sources.address(options), []
        places: list[str] | list[Path] = (
            [address] if is_server(address) else self.sources.find(address)
        )
        for place in places:
            name = f"{options.title} in {place}" if not options.file else str(place)
            name += f", {options.table}" * bool(options.file and options.table)
            request = Request(name, options, names, self.notes)
            if isinstance(place, str) or engine_of(place):
                with connect(place) as database:
                    parts.append(_columns(database.read(request, most), request, place))
            elif len(places) > 1 and not place.stat().st_size:
                self.notes.append(f"{options.title}: the part {place.name} is empty")
                parts.append(_columns(Cells.none(request), request, place))
            else:
                parts.append(self._load_part(place, request))
            names = names or list(parts[-1]) or None
        return _stack(parts)

    def _load_part(self, path: Path, request: Request) -> Table:
        """A column that the file lacks may be in the name of a folder."""
        partition, wanted = self.sources.partition(path), request.columns
        try:
            table = _columns(read_file(path, request), request, path)
            added = {key: value for key, value in partition.items() if wanted is None}
        except MissingColumnError:
            values = list(partition.values())
            found = zip(wanted or (), matches(wanted or (), list(partition)), strict=True)
            if not (added := {name: values[places[-1]] for name, places in found if places}):
                raise
            request = replace(request, columns=[n for n in wanted or () if n not in added] or None)
            table = _columns(read_file(path, request), request, path)
        nowhere = Origin([str(path)], np.zeros(1, int), np.zeros(0, int))
        origin = next((column.origin for column in table.values()), nowhere)
        for name, value in added.items():
            cells = pa.repeat(pa.scalar(value, TEXT), len(origin.numbers))
            slots = frozenset({(path.resolve(), name.casefold())})
            table.setdefault(name, Column(name, cells, origin, request.options.decimal, slots))
        return {name: table[name] for name in wanted or table}


def _columns(cells: Cells, request: Request, place: Path | str) -> Table:
    options, lines = request.options, cells.lines
    names = request.columns or [cells.names[position].strip() for position in cells.positions]
    count = len(cells.columns[0]) if cells.columns else 0
    numbers = np.arange(1, count + 1) if lines is None else lines
    unit = "row" if lines is None else "line"
    origin = Origin([f"{request.name}, {unit}"], np.zeros(1, int), numbers)
    source = place.resolve() if isinstance(place, Path) else place
    within = (options.table or options.query or "").casefold()
    table = {}
    for name, position, array in zip(
        names, cells.positions, map(_plain, cells.columns), strict=True
    ):
        if not name:
            continue
        typed = None
        if array.type == MIXED:
            array, typed = array.field(0), array.field(1).to_numpy(zero_copy_only=False)
        slots = frozenset({(source, within, position)} if count else ())
        marked = cells.names[position] in cells.categorical
        table[name] = Column(
            name, array, origin, options.decimal, slots, categorical=marked, typed=typed
        )
    if cells.separator:
        table = _with_habits(table, cells.separator, request)
    in_file_order = [
        table[name] for _, name in sorted(zip(cells.positions, names, strict=True)) if name
    ]
    typed_by_hand = lines is not None and all(each.cells.type == TEXT for each in in_file_order)
    if typed_by_hand and count and table:
        _refuse_totals(in_file_order)
        if options.header is not False:
            _refuse_repeated_header(in_file_order)
    return table


def _with_habits(table: Table, separator: str, request: Request) -> Table:
    """Ids, labels, lists and categories say nothing about the decimal mark, whatever they hold."""
    options, numeric = request.options, list(table) if request.columns is None else []
    if isinstance(options, NodeTable):
        numeric = [
            each.name
            for each in options.features
            if each.name in table.keys() - {options.id}
            and each.kind in (None, "number")
            and not (each.list_separator or each.date_format or each.encoder)
        ]
    habits = Habits.of({name: table[name].cells for name in numeric}, separator)

    def note(name: str) -> None:
        request.notes.append(
            f"{options.title}: {name} is read with the decimal mark '{habits.decimal}', which "
            f"{habits.shown_by} has. Set `decimal` if that is wrong"
        )

    return {
        name: replace(column, habits=habits._replace(on_use=partial(note, name)))
        for name, column in table.items()
    }


def _typed(column: Column) -> np.ndarray:
    return np.full(len(column), column.holds_numbers) if column.typed is None else column.typed


def _plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array, of a type that every Arrow function takes."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type in (pa.string(), pa.string_view(), pa.null()):
        cells = cells.cast(TEXT)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _stack(parts: list[Table]) -> Table:
    """The rows of several files, in order."""
    parts = [part for part in parts if any(map(len, part.values()))] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    origins = [next(iter(part.values())).origin for part in parts]
    origin = Origin(
        [each.places[0] for each in origins],
        np.cumsum([0, *(len(each.numbers) for each in origins[:-1])]),
        np.concatenate([each.numbers for each in origins]),
    )
    table = {}
    for name, first in parts[0].items():
        columns = [part[name] for part in parts]
        alike = all(column.cells.type == first.cells.type for column in columns)
        cells = pa.concat_arrays([column.cells if alike else column.text for column in columns])
        slots = frozenset().union(*(column.slots for column in columns))
        plain = alike and all(column.typed is None for column in columns)
        typed = None if plain else np.concatenate(list(map(_typed, columns)))
        table[name] = replace(first, cells=cells, origin=origin, slots=slots, typed=typed)
    return table


def _first_rows(key: Column) -> np.ndarray:
    items = key.items()
    refuse_rounded([items])
    repeated = np.ones(len(items.rows), bool)
    repeated[np.unique(items.codes, return_index=True)[1]] = False
    return np.delete(np.arange(len(key)), items.rows[repeated])


def _refuse_repeated_header(columns: list[Column]) -> None:
    """Files joined with `cat` keep each one's header, which would become nodes and a class."""
    if len(columns) < 2:  # a single id may well equal its column's name
        return
    repeats = np.ones(len(columns[0]), bool)
    for column in columns:
        spelled = "".join(f"\\x{{{ord(letter):x}}}" for letter in column.name)
        repeats &= matching(column.cells.fill_null(""), rf"(?i)^[\s\pZ]*{spelled}[\s\pZ]*$")
        if not repeats.any():
            return
    columns[0].require(~repeats, "repeats the header. Delete the line.")


def _refuse_totals(columns: list[Column]) -> None:
    first, *others = (column.take(np.array([len(column) - 1])) for column in columns)
    if all(matching(cell.text, f"^({NUMBER})?$")[0] for cell in others):
        first.require(
            ~matching(first.text, r"^(Grand [Tt]otal|Totals?|TOTALS?):?$"),
            "looks like a line of totals. Delete the line, or move it up if it is data.",
        )
