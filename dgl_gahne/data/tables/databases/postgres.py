"""PostgreSQL, through psycopg. libpq takes the password from PGPASSWORD or a password file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dgl_gahne.config.tables import TableFile
from dgl_gahne.data.tables.column_names import matches
from dgl_gahne.data.tables.databases.base import Database, ForeignKey, driver, quoted
from dgl_gahne.errors import GahneError

_CONNECT_SECONDS = 20
_NAME = "CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END"
_RELATIONS = "pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
_COLUMNS = (
    "ARRAY(SELECT attname::text FROM unnest({0}) WITH ORDINALITY AS part(number, place) "
    "JOIN pg_attribute ON attrelid = {1} AND attnum = number ORDER BY place)"
)


class Postgres(Database):
    """One read-only transaction, so that all tables are read as they were at one moment."""

    def __init__(self, address: str) -> None:
        psycopg = driver("psycopg", "postgres")
        try:
            settings = psycopg.conninfo.conninfo_to_dict(address)
            defaults = {"connect_timeout": _CONNECT_SECONDS, "client_encoding": "utf8"}
            connection = psycopg.connect(**defaults | settings)
        except psycopg.Error as error:
            cause = str(error).strip().partition("\n")[0]
            raise GahneError(
                f"Cannot connect to PostgreSQL: {cause}. Check the address. A password comes from "
                "the environment variable PGPASSWORD, or from ~/.pgpass."
            ) from None  # the driver's error holds the connection, and so the password
        connection.read_only = True
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        # Otherwise the scan of a large table may start in its middle.
        connection.execute("SET LOCAL synchronize_seqscans = off")
        connection.execute("SET LOCAL cursor_tuple_fraction = 1")  # every row will be fetched
        super().__init__(address, connection, psycopg.Error)

    def rows(self, sql: str, *values: Any) -> list[Any]:
        return list(self.connection.execute(sql, values or None).fetchall())

    @contextmanager
    def cursor(self, sql: str) -> Iterator[Any]:
        """A server's cursor takes only one statement, so a query cannot end the transaction."""
        with self.connection.transaction(), self.connection.cursor("gahne") as cursor:
            yield cursor.execute(sql)

    def tables(self, views: bool = True) -> dict[str, str]:
        found = self.rows(
            f"SELECT {_NAME}, nspname, relname FROM {_RELATIONS} "
            "WHERE nspname !~ '^pg_|^information_schema$' AND has_schema_privilege(n.oid, 'USAGE') "
            "AND (relkind IN ('r', 'p') AND NOT relispartition "
            "OR %s AND relkind IN ('r', 'p', 'v', 'm', 'f'))",
            views,
        )
        return {name: f"{quoted(schema)}.{quoted(table)}" for name, schema, table in found}

    def primary_key(self, table: str) -> list[str]:
        found = self.rows(
            f"SELECT {_COLUMNS.format('conkey', 'conrelid')} FROM pg_constraint "
            "WHERE conrelid = %s::regclass AND contype = 'p'",
            self.tables()[table],
        )
        return found[0][0] if found else []

    def order(self, table: str) -> list[str]:
        """Text by its bytes, and not by the server's language."""
        texts = self.rows(
            "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attcollation <> 0",
            self.tables()[table],
        )
        return [quoted(n) + ' COLLATE "C"' * ((n,) in texts) for n in self.primary_key(table)]

    def foreign_keys(self, table: str) -> list[ForeignKey]:
        own, other = _COLUMNS.format("conkey", "conrelid"), _COLUMNS.format("confkey", "confrelid")
        found = self.rows(
            f"SELECT {own}, {_NAME}, {other} FROM {_RELATIONS} JOIN pg_constraint ON "
            "confrelid = c.oid WHERE conrelid = %s::regclass AND contype = 'f' AND conparentid = 0",
            self.tables()[table],
        )
        return [ForeignKey(*row) for row in found]

    def content_hash(self, entry: TableFile, columns: list[str]) -> str:
        """Of those of `columns` that the table has. The server sums its rows' hashes."""
        with self.explaining(f"{entry.title} in {self.name}"):
            source, _ = self.source(entry)
            names = self.column_names(source)
            used = sorted({names[n] for found in matches(columns, names) for n in found})
            row = f"md5(ROW({', '.join(map(quoted, used))})::text)"
            number = f"('x' || left({row}, 16))::bit(64)::bigint"
            # A query's order may be what matches its rows to those of an array.
            number += "::numeric * row_number() OVER ()" * entry.is_ordered
            sql = f"SELECT count(*), sum(n) FROM (SELECT {number} AS n FROM {source}) AS hashes"
            with self.cursor(sql) as cursor:
                return repr([used, *map(str, cursor.fetchone())])
