"""The file formats of tables. Each is read by one library, and none is ever unpickled."""

import io
import re
from pathlib import Path

from dgl_gahne.data.tables.formats.cells import Cells, Request
from dgl_gahne.data.tables.formats.columnar import read_feather, read_npy, read_parquet
from dgl_gahne.data.tables.formats.delimited import read_delimited
from dgl_gahne.data.tables.formats.json_lines import read_json_lines
from dgl_gahne.data.tables.formats.streams import open_bytes
from dgl_gahne.data.tables.formats.text import text_blocks
from dgl_gahne.data.tables.formats.workbooks import read_workbook
from dgl_gahne.errors import GahneError

# For each format, how its files start, and the suffixes that stand for it otherwise.
_FORMATS = {
    "parquet": (rb"PAR1\x15", ".parquet .pq"),
    "feather": (rb"ARROW1\0", ".feather .arrow .ipc"),
    "npy": (rb"\x93NUMPY", ".npy"),
    "other": (rb"SQLite format 3\0|.{8}DUCK.{4}\0", ".npz .mat .pkl .pickle .pt .h5 .orc .avro"),
    "workbook": (rb"PK\x03\x04|\xd0\xcf\x11\xe0", ".xlsx .xlsm .xlsb .xls .ods"),
    "json": (rb'(\xef\xbb\xbf)?\{\s*"', ".jsonl .ndjson .json"),
}


def format_of(stream: io.BufferedReader, suffix: str) -> str:
    start = stream.peek(32)
    found = (
        name
        for name, (signature, suffixes) in _FORMATS.items()
        if re.match(signature, start, re.DOTALL) or suffix in suffixes.split()
    )
    return next(found, "text")


def read_file(path: Path, request: Request) -> Cells:
    options, in_zip = request.options, path.suffix.lower() == ".zip"
    with open_bytes(path, options.table) as (stream, suffix):
        kind = format_of(stream, suffix)
        if options.query or (options.table and kind != "workbook" and not in_zip):
            setting = "query" if options.query else "table"
            raise GahneError(f"{path} is no SQLite or DuckDB database, so it takes no `{setting}`.")
        match kind:
            case "parquet":
                return read_parquet(stream, request)
            case "feather":
                return read_feather(stream, request)
            case "npy":
                return read_npy(path, request)
            case "workbook":
                return read_workbook(stream, request.without_table() if in_zip else request)
            case "json":
                return read_json_lines(text_blocks(stream, options.encoding, request.name), request)
            case "text":
                return read_delimited(text_blocks(stream, options.encoding, request.name), request)
    raise GahneError(
        f"{path} is not in a table format read here. Save it as CSV or Parquet, or unpack it if it "
        "is a database."
    )
