"""Reads ids and vectors from an embedding file, an export's or any tool's, a chunk at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from unicodedata import category
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dgl_gahne.errors import GahneError
from dgl_gahne.storage import files

ENDINGS = (".npy", ".parquet", ".txt")  # of an export's files, the fastest to read first
_VALUES_IN_CHUNK = 1 << 20
_ID_ENDINGS = (".ids.parquet", ".ids.npy", ".ids.txt")
# What an export percent-encodes in an id: %, control characters and all that splits words or lines.
ESCAPED = "%" + "".join(c for c in map(chr, range(0x3001)) if c.isspace() or category(c) == "Cc")
_ESCAPE = re.compile("|".join(map(quote, ESCAPED)))
_ANY_FORMAT = "Expected a .parquet file, a .npy file of numbers, or word2vec text."

# Some ids, and a function that reads their vectors [ids, width]: a search by id skips most.
Chunk = tuple[pa.Array, Callable[[], np.ndarray]]


@contextmanager
def reading(path: Path, advice: str) -> Iterator[None]:
    """Blame `path` for what a parser raises."""
    try:
        yield
    except (OSError, ValueError, TypeError, EOFError, KeyError, pa.ArrowException) as error:
        cause = str(getattr(error, "strerror", None) or error)[:300].rstrip(".")
        raise GahneError(f"Cannot read {path}: {cause}. {advice}") from error


def _open_parquet(path: Path, *columns: str) -> pq.ParquetFile:
    file = pq.ParquetFile(path)
    if not set(columns) <= set(found := file.schema_arrow.names):
        raise GahneError(
            f"{path}: expected the column(s) {' and '.join(columns)}, found {', '.join(found[:8])}."
        )
    return file


def _as_matrix(lists: pa.Array) -> np.ndarray:
    if not isinstance(lists, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        raise ValueError(f"expected lists of numbers in embedding, found {lists.type}")
    if lists.null_count or len(pc.list_value_length(lists).unique()) > 1:
        raise ValueError("some embeddings are empty or differ in length")
    return lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), -1)


def _parquet_chunks(path: Path) -> Iterator[Chunk]:
    with _open_parquet(path, "id", "embedding") as file:

        def column(group: int, name: str) -> pa.Array:
            return file.read_row_group(group, [name])[name].combine_chunks()

        def vectors(group: int) -> np.ndarray:
            return _as_matrix(column(group, "embedding"))

        for group in range(file.num_row_groups):
            if file.metadata.row_group(group).num_rows:
                yield column(group, "id"), partial(vectors, group)


def _map_npy(path: Path, dimensions: int) -> np.ndarray:
    array = np.lib.format.open_memmap(path, "r")  # which refuses pickled objects
    if array.ndim != dimensions:
        raise GahneError(f"{path}: expected {dimensions} dimension(s), found shape {array.shape}.")
    return np.asarray(array)


def _ids_beside(path: Path, rows: int, step: int) -> Iterator[pa.Array]:
    places = [path.with_name(path.stem + ending) for ending in _ID_ENDINGS]
    place = next(filter(Path.is_file, places), None)
    if place is None:
        raise GahneError(
            f"Rows are matched by id, and {path} holds none. Put them beside it, one for each "
            f"row, in {' or '.join(place.name for place in places)}."
        )
    with reading(place, f"It must hold an id for each row of {path.name}."):
        if place.suffix == ".parquet":
            file = _open_parquet(place, "id")
            count = file.metadata.num_rows
            parts = (batch["id"] for batch in file.iter_batches(step, columns=["id"]))
        else:
            if place.suffix == ".npy":
                ids = pa.array(_map_npy(place, 1))
            else:
                ids = pa.array(place.read_text("utf-8-sig").rstrip("\n").split("\n"))
            count, parts = len(ids), (ids[at : at + step] for at in range(0, len(ids), step))
        if count != rows:
            raise GahneError(f"{path} has {rows:,} rows, and {count:,} ids are beside it.")
        yield from parts


def _npy_chunks(path: Path) -> Iterator[Chunk]:
    vectors, start = _map_npy(path, 2), 0
    for ids in _ids_beside(path, len(vectors), 1 + _VALUES_IN_CHUNK // (1 + vectors.shape[1])):
        yield ids, partial(np.array, vectors[start : start + len(ids)])
        start += len(ids)
        files.release(vectors)


def _parse_numbers(lines: Sequence[bytes]) -> np.ndarray:
    try:
        return np.loadtxt(lines, np.float32, comments=None, ndmin=2)
    except ValueError:
        if len({len(line.split()) for line in lines}) > 1:
            raise ValueError("its lines differ in length") from None
        raise


def _word2vec_chunks(path: Path) -> Iterator[Chunk]:
    with path.open("rb") as file:  # as bytes, only ASCII white space ends an id
        rows: Iterator[list[bytes]] = filter(None, (line.split(None, 1) for line in file))
        first = next(rows, None)
        if first and not (len(first) == 2 and b"".join(first).strip().isdigit()):
            rows = chain([first], rows)  # no line of count and width
        for row in rows:
            chunk = [row, *islice(rows, _VALUES_IN_CHUNK // len(row[-1].split()))]
            if min(map(len, chunk)) < 2:
                raise ValueError("it has an id and no numbers on a line")
            words, numbers = zip(*chunk, strict=True)
            ids = [_ESCAPE.sub(lambda code: unquote(code[0]), w.decode()) for w in words]
            yield pa.array(ids), partial(_parse_numbers, numbers)


def read_chunks(path: Path, advice: str) -> Iterator[Chunk]:
    """With float32 vectors. `advice` ends the message about a file that cannot be read."""

    def checked(read: Callable[[], np.ndarray]) -> np.ndarray:
        with reading(path, advice):
            vectors = read()
            if not vectors.shape[1]:
                raise ValueError("it has ids and no numbers")
            return vectors.astype(np.float32, copy=False)

    readers = {".parquet": _parquet_chunks, ".npy": _npy_chunks}
    with reading(path, advice):
        for ids, read in readers.get(path.suffix.lower(), _word2vec_chunks)(path):
            yield ids, partial(checked, read)


def positions_among(ids: pa.Array, wanted: pa.Array) -> np.ndarray:
    """Where each of `ids` is among the `wanted` texts, or -1."""
    return pc.index_in(ids.cast(wanted.type), wanted).fill_null(-1).to_numpy()


def read_vectors(path: Path, ids: pa.Array) -> np.ndarray:
    """[ids, width]. Ids are compared as text, and the file's other rows are passed over."""
    wanted = ids.cast(pa.large_string())
    positions, rows = [np.zeros(0, np.int32)], []
    examples: list[str] = []
    for own_ids, read in read_chunks(path, _ANY_FORMAT):
        with reading(path, _ANY_FORMAT):
            found = positions_among(own_ids, wanted)
        examples = examples or list(map(str, own_ids[:3].to_pylist()))
        if (found >= 0).any():
            positions.append(found[found >= 0])
            rows.append(read()[found >= 0])

    def refuse(faulty: np.ndarray, fault: str, advice: str = "") -> None:
        if faulty.any():
            raise GahneError(
                f"{path} has {fault} for {faulty.sum():,} of the {len(ids):,} nodes to score, such "
                f"as {wanted.filter(faulty)[:3].to_pylist()}.{advice}"
            )

    position = np.concatenate(positions)
    counts = np.bincount(position, minlength=len(ids))
    refuse(counts == 0, "no vector", f" Its ids start with {examples}.")
    refuse(counts > 1, "several vectors", " Give a file of the labelled node type alone.")
    if len({part.shape[1] for part in rows}) > 1:
        raise GahneError(f"{path}: its vectors differ in length.")
    matched = np.concatenate(rows)[np.argsort(position)]
    refuse(~np.isfinite(matched).all(axis=1), "NaN or infinite values")
    return matched


def write_tables(path: Path, tables: Iterator[pa.Table], **options: object) -> None:
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, **options) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
