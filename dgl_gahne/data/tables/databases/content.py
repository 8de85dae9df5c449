"""What tells that the tables on a server have changed, as a file's hash does for a file."""

from collections.abc import Iterator
from typing import Any

from dgl_gahne.config.addresses import is_server
from dgl_gahne.data.tables.column_names import MissingColumnError
from dgl_gahne.data.tables.databases import connect


def texts_in(settings: Any) -> Iterator[str]:
    """Every text among some settings, and so every column that they may name."""
    if isinstance(settings, str):
        yield settings
    elif isinstance(settings, dict | list):
        for value in settings.values() if isinstance(settings, dict) else settings:
            yield from texts_in(value)


def server_hashes(config: Any) -> list[str]:
    """For any data section. Columns that it never mentions do not count."""
    if not hasattr(config, "database"):
        return []
    entries = {each.location: each for each in [*config.entries, config.labels] if each}
    mentioned, hashes = list(set(texts_in(config.model_dump(exclude_defaults=True)))), []
    for entry in entries.values():
        if entry.title and is_server(address := entry.file or config.database):
            with connect(address) as server:
                try:
                    hashes.append(server.content_hash(entry, mentioned))
                except MissingColumnError:  # reading says so, unless it can do without the table
                    hashes.append("missing")
    return hashes
