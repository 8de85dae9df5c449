"""The top k of every node of a type, as a Parquet file that is written a block at a time."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dgl_gahne.errors import GahneError
from dgl_gahne.inference.embeddings import Embeddings
from dgl_gahne.inference.searches import Search, link_searches
from dgl_gahne.inference.top import Top
from dgl_gahne.runtime.console import Progress, say
from dgl_gahne.storage import files

_FOUND_IN_BLOCK = 1 << 19
_MARK = {b"written_by": b"dgl-gahne top"}


def _require_replaceable(path: Path) -> None:
    try:
        ours = not path.exists() or _MARK.items() <= (pq.read_schema(path).metadata or {}).items()
    except (OSError, pa.ArrowException):
        ours = False
    if not ours:
        raise GahneError(
            f"{path} exists, and is no list of links or neighbours. Name another file."
        )
    if not path.parent.is_dir():
        raise GahneError(f"--out: there is no folder {path.parent}.")


def _write(
    export: Embeddings,
    node_type: str,
    searches: Iterable[Search],
    k: int,
    path: Path,
    names: list[str],
) -> int:
    """`names` are the columns. Returns the number of rows."""
    _require_replaceable(path)
    ids, rows = export.id_array(node_type), 0
    # Other types' ids share one column, which is text unless all are of one kind.
    kinds = {export.id_array(name).type for name in export.counts}
    types = [
        ids.type,
        pa.string(),
        pa.int32(),
        pa.string(),
        kinds.pop() if len(kinds) == 1 else pa.string(),
        pa.float32(),
    ]
    every = ["id", "relation", "rank", "other_type", "other_id", names[-1]]
    schema = pa.schema([f for f in zip(every, types, strict=True) if f[0] in names], _MARK)
    with files.atomic(path) as partial, pq.ParquetWriter(partial, schema) as writer:
        for search in searches:
            first = 0
            with Progress(f"nodes, {search.relation or 'neighbours'}", len(ids)) as progress:
                for vectors in export.blocks(node_type, max(_FOUND_IN_BLOCK // max(k, 1), 1)):
                    top = export.search(search, vectors, first, k)
                    if not search.relation:  # a zero has no direction, and so no neighbours
                        top = Top(*(each[vectors.any(axis=1)[top.queries]] for each in top))
                    count = len(top.scores)
                    columns = [
                        ids.take(top.queries + first),
                        pa.repeat(search.relation, count),
                        top.ranks,
                        pa.repeat(search.among, count),
                        export.id_array(search.among).take(top.answers),
                        top.scores if search.relation else np.clip(top.scores, -1, 1),
                    ]
                    table = pa.table(columns, every).select(names)
                    writer.write_table(table.cast(schema))
                    first, rows = first + len(vectors), rows + count
                    progress.advance(len(vectors))
    return rows


def write_links(
    export: Embeddings, node_type: str, k: int, relation: str | None, path: Path
) -> int:
    names = ["id", "relation", "rank", "other_type", "other_id", "score"]
    export.id_array(node_type)  # refuses an unknown type
    with export.link_file() as file:
        if count := len(file.unplaced(node_type)):
            say(f"{count:,} node(s) have no edge or features: their links say nothing of them.")
        searches = list(link_searches(file, node_type, relation))
    return _write(export, node_type, searches, k, path, names)


def write_neighbors(
    export: Embeddings, node_type: str, k: int, among: str | None, path: Path
) -> int:
    names = ["id", "rank", "other_type", "other_id", "similarity"]
    return _write(
        export, node_type, [Search.of_neighbors(node_type, among or node_type)], k, path, names
    )
