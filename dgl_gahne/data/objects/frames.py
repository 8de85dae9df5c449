"""A `tables` config whose `file` names stand for pandas frames.

The frames pass through Parquet files, so they are read and checked exactly as any table is.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dgl_gahne.config.schema import DataConfig
from dgl_gahne.config.tables import TableFile, TablesData
from dgl_gahne.data import tables
from dgl_gahne.data.prepare import (
    content_hashes,
    home_of,
    identify,
    open_or_build,
    require_frames,
    settings_of,
)
from dgl_gahne.data.tables.column_names import matches
from dgl_gahne.data.tables.databases import snapshot
from dgl_gahne.data.tables.databases.content import server_hashes, texts_in
from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.data import GraphData
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.storage import cache, files


def _tuples_as_text(cell: Any) -> Any:
    """A tuple can be a key, as NetworkX's grids and pandas' groups have them, so it is one id."""
    if isinstance(cell, tuple):
        return str(tuple(each.item() if isinstance(each, np.generic) else each for each in cell))
    return list(map(_tuples_as_text, cell)) if isinstance(cell, list) else cell


def _is_coded(column: pd.Series) -> bool:
    """Whether it is a Categorical whose values would pass for numbers or vectors."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return bool(column.dtype.categories.astype(str).str.fullmatch(r"[-+\d.,()\[\] ]+").any())


def _as_arrow(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    try:
        cells = pa.array(column, from_pandas=True)
        if not isinstance(cells.type, pa.BaseExtensionType):
            return (
                cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
            )
    except (OverflowError, pa.ArrowException):
        pass
    # Numbers mixed with text, integers beyond 64 bits, UUIDs: as a CSV file would hold them.
    empty = column.isna().tolist()
    return pa.array([None if gap else str(cell) for cell, gap in zip(column, empty, strict=True)])


def _as_table(name: str, frame: Any, mentioned: list[str], config: TablesData) -> pa.Table:
    """Columns that the config never mentions are left empty: they neither fail nor count."""
    if not isinstance(frame, pd.DataFrame):
        raise GahneError(f"The frame '{name}' is a {type(frame).__name__}, not a pandas DataFrame.")
    columns = [(str(title), column) for title, column in frame.items()]
    for title in frame.index.names:
        if title is not None and title not in frame.columns:
            columns.append((str(title), frame.index.get_level_values(title).to_series()))
    titles = [title for title, _ in columns]
    used = {position for found in matches(mentioned, titles) for position in found}
    ends: list[tuple[TableFile, str | None]]
    ends = [(edge, end.column) for edge in config.edges for end in (edge.src, edge.dst)]
    ends += [(each, each.id) for each in [*config.nodes.values(), config.labels] if each]
    ids = [column for entry, column in ends if entry.file == name and column]
    for position in {position for found in matches(ids, titles) for position in found}:
        title, column = columns[position]
        values = getattr(column.dtype, "categories", column)
        if values.dtype == object and any(isinstance(cell, tuple | list) for cell in values):
            cells = list(map(_tuples_as_text, column.astype(object)))
            columns[position] = title, pd.Series(cells, dtype=object)
    tables_here = [table for table in config.nodes.values() if table.file == name]
    inferred = [each.name for table in tables_here for each in table.features if not each.kind]
    coded = [
        {"name": titles[position], "pandas_type": "categorical"}
        for found in matches(inferred, titles)
        for position in found
        if config.sparse_features and _is_coded(columns[position][1])
    ]
    return pa.table(
        [
            _as_arrow(column) if position in used else pa.nulls(len(frame))
            for position, (_, column) in enumerate(columns)
        ],
        titles,
        metadata={"pandas": json.dumps({"columns": coded})} if coded else None,
    )


def _write(table: pa.Table, path: Path) -> str:
    """Write the table, and return a name for its content."""
    marked = bool(table.schema.metadata)
    plain = {"compression": "none", "write_statistics": False, "store_schema": marked}
    used = [index for index, column in enumerate(table.columns) if column.type != pa.null()]
    pq.write_table(table.select(used).combine_chunks(), path, **plain)
    content = content_hashes([path], path.with_name("hashes.json"))[0]
    if len(used) < table.num_columns:  # their names let an error offer the column that was meant
        pq.write_table(table, path, **plain)
    return content


def _pointed_at(config: TablesData, paths: Mapping[str, Path]) -> TablesData:
    def pointed(entry: Any) -> Any:
        if entry is None or entry.file not in paths:
            return entry
        return entry.model_copy(update={"file": str(paths[entry.file])})

    nodes = {node_type: pointed(entry) for node_type, entry in config.nodes.items()}
    edges, labels = list(map(pointed, config.edges)), pointed(config.labels)
    return config.model_copy(update={"nodes": nodes, "edges": edges, "labels": labels})


def _id_columns(config: TablesData, node_type: str) -> list[tuple[TableFile, str | None]]:
    if node_type in config.nodes:
        return [(config.nodes[node_type], config.nodes[node_type].id)]
    ends = [(edge, end) for edge in config.edges for end in (edge.src, edge.dst)]
    found: list[tuple[TableFile, str | None]]
    found = [(edge, end.column) for edge, end in ends if end.type == node_type]
    if config.labels and config.labels.type == node_type:
        found.append((config.labels, config.labels.id))
    return found


def _as_given(ids: pa.Array, columns: list[pa.ChunkedArray]) -> pa.Array:
    """Tables give ids as trimmed text. Integers become integers again, and spaces come back."""
    cells = [pc.list_flatten(each) if pa.types.is_nested(each.type) else each for each in columns]
    if cells and all(pa.types.is_integer(c.type) or pa.types.is_floating(c.type) for c in cells):
        for integer in (pa.int64(), pa.uint64()):
            try:
                numbers = ids.cast(integer)
            except pa.ArrowInvalid:
                continue
            if numbers.cast(ids.type).equals(ids):  # a file beside the frames may hold "007"
                return numbers
    texts = [each.unique().cast(ids.type) for each in cells if "string" in str(each.type)]
    if not texts:
        return ids
    given = pa.concat_arrays(texts)
    return pc.coalesce(given.take(pc.index_in(ids, pc.utf8_trim_whitespace(given))), ids)


def _restore_ids(data: GraphData, config: TablesData, frames: Mapping[str, pa.Table]) -> None:
    for node_type, nodes in data.nodes.items():
        columns = [
            table[matches([column], table.column_names)[0][0]]
            for entry, column in _id_columns(config, node_type)
            if column is not None and (table := frames.get(entry.file or "")) is not None
        ]
        nodes.ids = _as_given(nodes.ids, columns)


def prepare_frames(
    config: DataConfig,
    frames: Mapping[str, pd.DataFrame],
    fitted_on: str | None = None,
    encoders: dict[str, Any] | None = None,
) -> PreparedGraph:
    """As `prepare`. A `file` that names no frame is a file under `data.root`."""
    if config.source != "tables":
        raise GahneError(f"Frames need `data.source: tables`, and the config has {config.source}.")
    if not isinstance(frames, Mapping):
        raise GahneError("Give `frames` as a dict from the config's `file` names to DataFrames.")
    entries = [*config.nodes.values(), *config.edges, config.labels]
    named = list(dict.fromkeys(entry.file for entry in entries if entry and entry.file))
    if unused := [name for name in frames if name not in named]:
        raise GahneError(
            f"No table of the config has `file: {unused[0]}`. {suggest(str(unused[0]), named)}"
        )
    require_frames(config.frames, frames)
    settings = settings_of(config)
    mentioned = list(set(texts_in(settings)))
    given = {
        name: _as_table(name, frames[name], mentioned, config) for name in named if name in frames
    }
    home = home_of(config, "frames", settings)
    paths = {name: home / "frames" / f"frame{number}.parquet" for number, name in enumerate(given)}
    pointed = _pointed_at(config, paths)

    def in_users_words(text: str) -> str:
        for name, path in paths.items():
            text = text.replace(str(path), f"frame '{name}'")
        return text

    def read(scratch: Path) -> GraphData:
        data = tables.read(pointed, scratch, encoders)
        _restore_ids(data, config, given)
        data.notes = list(map(in_users_words, data.notes))
        return data

    with cache.locked(home / "lock"), snapshot():
        (home / "frames").mkdir(exist_ok=True)
        try:
            hashes = [_write(table, paths[name]) for name, table in given.items()]
            found = tables.source_files(pointed, labels_optional=fitted_on is not None)
            others = [path for path in found if path not in paths.values()]
            hashes += content_hashes(others, home / "hashes.json") + server_hashes(pointed)
            fingerprint, encoders = identify(config, hashes, fitted_on, encoders)
            return open_or_build(home, fingerprint, config.directed, read, fitted_on)
        except GahneError as error:
            raise GahneError(in_users_words(str(error))) from error
        finally:
            files.tidy(home / "frames")
