"""Parquet, Feather and NumPy files, whose columns have types."""

from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from dgl_gahne.data.tables.arrays import load_npy
from dgl_gahne.data.tables.formats.cells import Cells, Request
from dgl_gahne.errors import GahneError


def _cells(schema: pa.Schema, positions: list[int], table: pa.Table) -> Cells:
    described = (schema.pandas_metadata or {}).get("columns", [])
    marked = [each["name"] for each in described if each["pandas_type"] == "categorical"]
    columns = [table[schema.names[position]] for position in positions]
    return Cells(schema.names, positions, columns, categorical=marked)


def read_parquet(stream: IO[bytes], request: Request) -> Cells:
    try:
        file = pq.ParquetFile(stream)
        schema = file.schema_arrow
        if not schema.names:  # as a job with no rows writes
            return Cells.none(request)
        positions = request.locate(schema.names)
        return _cells(schema, positions, file.read([schema.names[n] for n in set(positions)]))
    except (OSError, pa.ArrowException) as error:
        raise GahneError(
            f"Cannot read {request.name} as Parquet: {error} Export it again."
        ) from error


def read_feather(stream: IO[bytes], request: Request) -> Cells:
    try:
        schema = pa.ipc.open_file(stream).schema
        positions = request.locate(schema.names)
        options = pa.ipc.IpcReadOptions(included_fields=sorted(set(positions)))
        table = pa.ipc.open_file(stream, options=options).read_all()
        table.validate(full=True)  # the reader trusts the file's offsets
        return _cells(schema, positions, table)
    except (OSError, pa.ArrowException) as error:
        raise GahneError(
            f"Cannot read {request.name} as Feather: {error}. Export it again, as version 2."
        ) from error


def read_npy(path: Path, request: Request) -> Cells:
    array = load_npy(path)
    positions, native = request.locate_by_position(array.shape[1]), array.dtype.newbyteorder("=")
    columns = [pa.array(array[:, position].astype(native)) for position in positions]
    return Cells(list(map(str, range(array.shape[1]))), positions, columns)
