"""What the three kinds of database share: naming a table or query, and reading its columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import pyarrow as pa

from dgl_gahne.config.tables import TableFile
from dgl_gahne.data.tables.formats.cells import Cells, Request, choose, from_python, joined
from dgl_gahne.errors import GahneError

_BATCH_ROWS = 1 << 14


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def driver(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise GahneError(
            f"This database needs the package {module}. In the clone, run: pip install '.[{extra}]'"
        ) from error


class ForeignKey(NamedTuple):
    """Columns of one table that name a row of another."""

    columns: list[str]
    table: str
    referred: list[str]


@dataclass
class Database:
    """A read-only connection."""

    name: str  # for messages
    connection: Any
    failure: type[Exception]  # what its driver raises

    def tables(self, views: bool = True) -> dict[str, str]:
        """By name, how SQL spells each."""
        raise NotImplementedError

    def primary_key(self, table: str) -> list[str]:
        raise NotImplementedError

    def foreign_keys(self, table: str) -> list[ForeignKey]:
        raise NotImplementedError

    def order(self, table: str) -> list[str]:
        """The terms that sort by the primary key, in the same way in every database."""
        return [quoted(column) for column in self.primary_key(table)]

    @contextmanager
    def cursor(self, sql: str) -> Iterator[Any]:
        yield self.connection.execute(sql)

    def rows(self, sql: str, *values: Any) -> list[Any]:
        return list(self.connection.execute(sql, values or ()).fetchall())

    def fetch(self, sql: str) -> list[pa.Array | pa.ChunkedArray]:
        with self.cursor(sql) as cursor:
            batches: list[list[pa.Array]] = [[] for _ in cursor.description]
            while rows := cursor.fetchmany(_BATCH_ROWS):
                for position, column in enumerate(batches):
                    column.append(from_python([row[position] for row in rows]))
        return list(map(joined, batches))

    @contextmanager
    def explaining(self, what: str) -> Iterator[None]:
        try:
            yield
        except self.failure as error:
            cause = str(error).strip().partition("\n")[0]
            raise GahneError(
                f"Cannot read {what}: {cause}. The database is opened read-only, and a `query` "
                "must be a single SELECT."
            ) from error

    def source(self, entry: TableFile) -> tuple[str, Sequence[str]]:
        """What follows FROM, and the terms of its order."""
        if entry.query:  # on lines of its own, as it may end in a comment
            return f"(\n{entry.query.strip().rstrip(';')}\n) AS entry", ()
        tables = self.tables()
        table = choose(entry.table, list(tables), "table", self.name)
        return tables[table], self.order(table)

    def column_names(self, source: str) -> list[str]:
        with self.cursor(f"SELECT * FROM {source} LIMIT 0") as cursor:
            return [column[0] for column in cursor.description]

    def read(self, request: Request, most_rows: int | None = None) -> Cells:
        with self.explaining(request.name):
            source, order = self.source(request.options)
            names = self.column_names(source)
            positions = request.locate(names)
            sql = f"SELECT {', '.join(quoted(names[n]) for n in positions)} FROM {source}"
            sql += f" ORDER BY {', '.join(order)}" * bool(order)
            sql += f" LIMIT {most_rows}" * bool(most_rows)
            return Cells(names, positions, self.fetch(sql))
