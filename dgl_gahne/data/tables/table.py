"""Loading the wanted columns of a table, whatever its format and however many files it has."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.config.tables import TableFile
from dgl_gahne.data.tables.arrays import load_npy
from dgl_gahne.data.tables.column import NUMBER, TEXT, Column, Origin, matching
from dgl_gahne.data.tables.column_names import locate, locate_by_position
from dgl_gahne.data.tables.delimited import read_rows
from dgl_gahne.data.tables.dialect import find_dialect
from dgl_gahne.data.tables.sources import Sources
from dgl_gahne.data.tables.suspect_ids import refuse_rounded
from dgl_gahne.errors import GahneError

Table = dict[str, Column]  # by the names that the config uses

_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".npz", ".mat", ".pkl"}


@dataclass(frozen=True)
class TableLoader:
    """Reads the columns of table entries, and collects the notes for the summary."""

    sources: Sources
    notes: list[str]

    def load(self, options: TableFile, wanted: Iterable[str | None]) -> Table:
        assert options.file is not None
        names = list(dict.fromkeys(n for n in [*wanted, options.unique_by] if n is not None))
        parts = [self._load_file(path, options, names) for path in self.sources.find(options.file)]
        table = _stack(parts)
        if not len(table[names[0]]):
            self.notes.append(f"{options.file} has no rows")
        if options.unique_by is None:
            return table
        key = table[options.unique_by]
        kept = _first_rows(key)
        if repeats := len(key) - len(kept):
            self.notes.append(
                f"{options.file}: {repeats:,} rows repeat an earlier {key.name} and are left out"
            )
        return {name: column.take(kept) for name, column in table.items()}

    def _load_file(self, path: Path, options: TableFile, names: list[str]) -> Table:
        suffix = path.suffix.lower()
        if suffix in _OTHER_FORMATS:
            raise GahneError(
                f"{path} is not in a table format read here. Save it as CSV or Parquet."
            )
        lines = None
        if suffix in (".parquet", ".pq"):
            positions, cells = _read_parquet(path, names)
        elif suffix == ".npy":
            positions, cells = _read_npy(path, names)
        elif dialect := find_dialect(path, options, names, self.notes):
            positions, (cells, lines) = (
                dialect.positions,
                read_rows(path, options.encoding, dialect),
            )
        else:
            nowhere = Origin([str(path)], np.zeros(1, int), np.zeros(0, int))
            return {name: Column(name, pa.array([], TEXT), nowhere) for name in names}

        place = f"{path}, row" if lines is None else f"{path}, line"
        numbers = np.arange(1, len(cells[0]) + 1) if lines is None else lines
        origin = Origin([place], np.zeros(1, int), numbers)
        table = {
            name: Column(
                name,
                _plain(array),
                origin,
                options.decimal,
                frozenset({(path.resolve(), position)}),
            )
            for name, position, array in zip(names, positions, cells, strict=True)
        }
        if lines is not None and len(lines):
            in_file_order = [table[name] for _, name in sorted(zip(positions, names, strict=True))]
            _refuse_totals(in_file_order)
            if options.header is not False:
                _refuse_repeated_header(in_file_order)
        return table


def _read_parquet(path: Path, names: list[str]) -> tuple[list[int], list[pa.ChunkedArray]]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            stored = file.schema_arrow.names
            positions = locate(names, stored, path)
            table = file.read([stored[position] for position in set(positions)])
    except (OSError, pa.ArrowException) as error:
        raise GahneError(f"Cannot read {path} as Parquet: {error} Export it again.") from error
    return positions, [table[stored[position]] for position in positions]


def _read_npy(path: Path, names: list[str]) -> tuple[list[int], list[pa.Array]]:
    array = load_npy(path)
    positions = locate_by_position(names, array.shape[1], path)
    native = array.dtype.newbyteorder("=")
    return positions, [pa.array(array[:, position].astype(native)) for position in positions]


def _plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array, of a type that every Arrow function takes."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_string(cells.type) or pa.types.is_null(cells.type):
        cells = cells.cast(TEXT)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _stack(parts: list[Table]) -> Table:
    """The rows of several files, in order."""
    parts = [part for part in parts if len(next(iter(part.values())))] or parts[:1]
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
        table[name] = Column(name, cells, origin, first.decimal, slots)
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
        same = pc.equal(pc.ascii_lower(column.text), column.name.lower())
        repeats &= same.to_numpy(zero_copy_only=False)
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
