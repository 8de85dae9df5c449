"""One type's embeddings in each file format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.storage import files
from dgl_gahne.storage.vector_files import ESCAPED, write_tables

_VALUES_IN_CHUNK = 1 << 22


@dataclass
class TypeEmbeddings:
    """The vectors of all nodes of one type."""

    graph: PreparedGraph
    node_type: int
    vectors: np.ndarray  # [nodes, width]

    def chunks(self) -> Iterator[tuple[slice, pa.Array]]:
        """Ranges of nodes with their ids; at least one, so that an empty type still has columns."""
        count = len(self.vectors)
        step = max(1, _VALUES_IN_CHUNK // self.vectors.shape[1])
        for start in range(0, max(count, 1), step):
            stop = min(start + step, count)
            yield (
                slice(start, stop),
                self.graph.exported_ids(self.node_type, np.arange(start, stop)),
            )


def _as_lists(vectors: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(vectors.reshape(-1)), vectors.shape[1])


def _write_parquet(source: TypeEmbeddings, path: Path) -> None:
    tables = (
        pa.table({"id": ids, "embedding": _as_lists(source.vectors[rows])})
        for rows, ids in source.chunks()
    )
    # Trained floats neither repeat nor compress.
    write_tables(
        path, tables, use_dictionary=False, compression={"id": "snappy"}, write_statistics=["id"]
    )


def _write_npy(source: TypeEmbeddings, path: Path) -> None:
    with files.append_array(path, source.vectors.shape, np.float32) as append:
        for rows, _ in source.chunks():
            append(source.vectors[rows])


def _write_ids(source: TypeEmbeddings, path: Path) -> None:
    write_tables(path, (pa.table({"id": ids}) for _, ids in source.chunks()))


def _as_words(ids: pa.Array) -> pa.Array:
    """The format has no quoting, so white space, controls and % in an id are percent-encoded."""
    words = ids.cast(pa.string())
    if pc.match_substring_regex(words, r"[^!-$&-~]").true_count:
        for character in ESCAPED:
            words = pc.replace_substring(words, character, quote(character))
    return words


def _write_word2vec(source: TypeEmbeddings, path: Path) -> None:
    with path.open("wb") as file:
        file.write("{} {}\n".format(*source.vectors.shape).encode())
        for rows, ids in source.chunks():
            numbers = pc.binary_join(
                _as_lists(source.vectors[rows]).cast(pa.list_(pa.string())), " "
            )
            lines = pc.binary_join_element_wise(_as_words(ids), " ", numbers, "\n", "")
            file.write("".join(lines.to_pylist()).encode())


# For each format, its files' endings and writers.
FORMATS: dict[str, dict[str, Callable[[TypeEmbeddings, Path], None]]] = {
    "parquet": {".parquet": _write_parquet},
    "npy": {".npy": _write_npy, ".ids.parquet": _write_ids},
    "word2vec": {".txt": _write_word2vec},
}
