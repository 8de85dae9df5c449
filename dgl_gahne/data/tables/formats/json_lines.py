"""JSON Lines. Arrow's reader would turn ids that look like dates, or long ones, into others."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dgl_gahne.data.tables.column_names import fold
from dgl_gahne.data.tables.formats.cells import Cells, Request, from_python, joined
from dgl_gahne.errors import GahneError


def _record(text: str, line: int, name: str) -> dict[str, Any]:
    try:
        record, problem = json.loads(text), "this is another kind of value"
    except (ValueError, RecursionError) as error:
        record, problem = None, getattr(error, "msg", str(error))
    if not isinstance(record, dict):
        raise GahneError(
            f"{name}, line {line}: expected one JSON object on each line ({problem}). In pandas, "
            "write the file with to_json(orient='records', lines=True)."
        )
    return record


def _cells(records: dict[int, dict[str, Any]], key: str, name: str) -> pa.Array:
    try:
        return from_python([record.get(key) for record in records.values()])
    except UnicodeEncodeError as error:
        texts = {n: json.dumps(each.get(key), ensure_ascii=False) for n, each in records.items()}
        line = next(n for n, text in texts.items() if re.search("[\ud800-\udfff]", text))
        raise GahneError(
            f"{name}, line {line}, column {key!r}: {error.object[error.start]!a} is half of a "
            "character, as when a text is cut within an emoji. Delete it, or add the other half."
        ) from error


def read_json_lines(blocks: Iterator[str], request: Request) -> Cells:
    wanted = None if request.columns is None else set(map(fold, request.columns))
    batches: dict[str, list[pa.Array]] = {}  # by key: a key may be absent from any line
    first, count, lines = 1, 0, []
    for block in blocks:
        texts = enumerate(block.split("\n"), first)
        records = {
            line: _record(text, line, request.name)
            for line, text in texts
            if text.strip() and line > request.options.skip
        }
        for key in dict.fromkeys(key for record in records.values() for key in record):
            batches.setdefault(key, [pa.nulls(count)])
        for key, column in batches.items():
            if wanted is None or fold(key) in wanted:
                column.append(_cells(records, key, request.name))
        lines.append(np.fromiter(records, int))
        first, count = first + block.count("\n"), count + len(records)
    if not count:
        return Cells.none(request)
    names = list(batches)
    positions = request.locate(names)
    columns = [joined(batches[names[position]]) for position in positions]
    return Cells(names, positions, columns, np.concatenate(lines))
