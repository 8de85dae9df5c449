"""Tables and queries in SQLite, DuckDB and PostgreSQL, all opened read-only."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_OPEN: ContextVar[dict[str, Any] | None] = ContextVar("servers", default=None)


def engine_of(path: Path) -> str | None:
    """`sqlite` or `duckdb` by the file's first bytes, or None for any other file."""
    with path.open("rb") as file:
        start = file.read(20)
    if start[:16] == b"SQLite format 3\0":
        return "sqlite"
    return "duckdb" if start[8:12] == b"DUCK" and start[16:] == bytes(4) else None


def logs_of(path: Path) -> list[Path]:
    """The write-ahead log, which holds a database's latest changes while a program has it open."""
    logs = (path.with_name(path.name + ending) for ending in ("-wal", ".wal"))
    return [log for log in logs if log.is_file() and log.stat().st_size]


@contextmanager
def snapshot() -> Iterator[dict[str, Any]]:
    """Within it, a server is read as it was at one moment, whatever others write meanwhile."""
    if (servers := _OPEN.get()) is not None:
        yield servers
        return
    token = _OPEN.set(servers := {})
    try:
        yield servers
    finally:
        _OPEN.reset(token)
        for server in servers.values():
            server.connection.close()


@contextmanager
def connect(place: Path | str) -> Iterator[Any]:
    """The `Database` in a file, or at a server's address."""
    # Imported here because a run on a prepared graph of files needs none of them.
    from dgl_gahne.data.tables.databases import duck, postgres, sqlite

    if isinstance(place, str):
        with snapshot() as servers:
            if place not in servers:
                servers[place] = postgres.Postgres(place)
            yield servers[place]
    else:
        database = sqlite.Sqlite(place) if engine_of(place) == "sqlite" else duck.Duck(place)
        with closing(database.connection):
            yield database
