"""SQLite, through Python's own driver, which takes each cell's type as it comes."""

import sqlite3
from itertools import groupby
from pathlib import Path

from dgl_gahne.data.tables.databases.base import Database, ForeignKey, quoted
from dgl_gahne.errors import GahneError


class Sqlite(Database):
    """A SQLite file."""

    def __init__(self, path: Path) -> None:
        try:
            connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
        except sqlite3.Error as error:
            raise GahneError(f"Cannot open {path}: {error}.") from error
        super().__init__(str(path), connection, sqlite3.Error)

    def tables(self, views: bool = True) -> dict[str, str]:
        found = self.rows(
            "SELECT name FROM sqlite_master WHERE type IN ('table', ?) "
            "AND name NOT GLOB 'sqlite_*'",
            "view" if views else "table",
        )
        return {name: quoted(name) for (name,) in found}

    def primary_key(self, table: str) -> list[str]:
        found = self.rows("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", table)
        return [name for (name,) in found]

    def order(self, table: str) -> list[str]:
        return [f"{term} COLLATE BINARY" for term in super().order(table)]

    def foreign_keys(self, table: str) -> list[ForeignKey]:
        found = self.rows(
            'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq',
            table,
        )
        # SQLite keeps names as the statement spelled them, and lets a key name a missing table.
        tables, keys = {name.lower(): name for name in self.tables()}, []
        for (_, spelled), parts in groupby(found, lambda row: row[:2]):
            columns, referred = zip(*(row[2:] for row in parts), strict=True)
            if other := tables.get(spelled.lower()):
                names = {name.lower(): name for name in self.column_names(quoted(other))}
                ends = [names.get(each.lower(), each) for each in referred if each]
                keys.append(ForeignKey(list(columns), other, ends or self.primary_key(other)))
        return [key for key in keys if len(key.columns) == len(key.referred)]
