"""DuckDB, which hands over Arrow columns."""

from pathlib import Path

import pyarrow as pa

from dgl_gahne.data.tables.databases.base import Database, ForeignKey, driver, quoted
from dgl_gahne.errors import GahneError

# A query that read other files would go stale unnoticed, as only this file's content is watched.
_SETTINGS = {"enable_external_access": False, "autoinstall_known_extensions": False}
_PREFIX = "if(schema_name = 'main', '', schema_name || '.')"


class Duck(Database):
    """A DuckDB file."""

    def __init__(self, path: Path) -> None:
        duckdb = driver("duckdb", "duckdb")
        try:
            connection = duckdb.connect(str(path), read_only=True, config=_SETTINGS)
        except duckdb.Error as error:
            raise GahneError(
                f"Cannot open {path}: {error}. Close any other connection to it."
            ) from error
        super().__init__(str(path), connection, duckdb.Error)

    def tables(self, views: bool = True) -> dict[str, str]:
        found = self.rows(
            "SELECT table_catalog, table_schema, table_name FROM information_schema.tables "
            "WHERE ? OR table_type = 'BASE TABLE'",
            views,
        )
        return {
            name if schema == "main" else f"{schema}.{name}": ".".join(
                map(quoted, (catalog, schema, name) if schema != "main" else [name])
            )
            for catalog, schema, name in found
        }

    def _constraints(self, table: str, kind: str) -> list[ForeignKey]:
        found = self.rows(
            f"SELECT constraint_column_names, {_PREFIX} || referenced_table, "
            "referenced_column_names FROM duckdb_constraints() "
            f"WHERE {_PREFIX} || table_name = ? AND constraint_type = ?",
            table,
            kind,
        )
        return [ForeignKey(*row) for row in found]

    def primary_key(self, table: str) -> list[str]:
        return [name for key in self._constraints(table, "PRIMARY KEY") for name in key.columns]

    def foreign_keys(self, table: str) -> list[ForeignKey]:
        return self._constraints(table, "FOREIGN KEY")

    def fetch(self, sql: str) -> list[pa.Array | pa.ChunkedArray]:
        return list(pa.table(self.connection.sql(sql)).columns)
