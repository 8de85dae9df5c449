"""Reads a folder of exported embeddings, without torch."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.link_scores import queries_of
from dgl_gahne.inference.searches import Search, asking_matrix, link_searches
from dgl_gahne.inference.top import Top, top_k
from dgl_gahne.storage import files
from dgl_gahne.storage.export_folder import EMBEDDINGS_FORMAT, LINKS, MANIFEST, PREDICTIONS
from dgl_gahne.storage.link_file import LinkFile, open_links
from dgl_gahne.storage.vector_files import ENDINGS, Chunk, positions_among, read_chunks, reading

if TYPE_CHECKING:
    import pandas as pd

_REPAIR = "Export it again."


NodeId = str | int


class Neighbor(NamedTuple):
    """A node that is similar to another."""

    id: NodeId
    similarity: float  # the cosine


class Link(NamedTuple):
    """The other end of a likely missing link."""

    relation: str
    node_type: str
    id: NodeId
    score: float  # comparable within one node and relation


class Embeddings:
    """An export's folder, or that of a run, in any format. Each call streams from the files.

    An id is matched as text, so 7 finds "7" and "7" finds 7, but neither finds "007".
    """

    def __init__(self, path: str | Path) -> None:
        given = Path(path).expanduser().absolute()
        folders = [
            folder for folder in (given, given / "embeddings") if (folder / MANIFEST).is_file()
        ]
        if not folders:
            inside = sorted(given.glob(f"*/embeddings/{MANIFEST}"))
            hint = f"Did you mean {inside[0].parents[1]}?" if inside else ""
            raise GahneError(
                f"{path} holds no embeddings. "
                + (hint or "Name the folder of a finished run, or of `gahne embed --out`.")
            )
        self.path = folders[0]
        manifest = files.read_json(self.path / MANIFEST)
        if not isinstance(manifest, dict) or "format_version" not in manifest:
            raise GahneError(f"{self.path / MANIFEST} was not written by dgl-gahne.")
        files.check_format(manifest["format_version"], EMBEDDINGS_FORMAT, self.path / MANIFEST)
        with reading(self.path / MANIFEST, _REPAIR):
            self.width: int = manifest["width"]
            self.counts: dict[str, int] = manifest["counts"]  # of each exported type
            self.generated: bool = manifest["generated"]
            self._files: dict[str, list[str]] = manifest["files"]
            self._labelled_type: str | None = manifest["labelled_type"]

    def __repr__(self) -> str:
        return f"Embeddings({str(self.path)!r}, width={self.width}, counts={self.counts})"

    def _count(self, node_type: str) -> int:
        if node_type not in self.counts:
            raise GahneError(
                f"{self.path} has no node type '{node_type}'. {suggest(node_type, self.counts)}"
            )
        return self.counts[node_type]

    def _chunks(self, node_type: str) -> Iterator[Chunk]:
        expected, found = self._count(node_type), 0
        names = [name for name in self._files[node_type] if not name.endswith(".ids.parquet")]
        path = self.path / next(name for end in ENDINGS for name in names if name.endswith(end))

        def checked(read: Callable[[], np.ndarray]) -> np.ndarray:
            with reading(path, _REPAIR):
                if (vectors := read()).shape[1] != self.width:
                    raise ValueError(f"its vectors are not {self.width} wide, as {MANIFEST} says")
            return vectors

        with reading(path, _REPAIR):
            for ids, read in read_chunks(path, _REPAIR):
                found += len(ids)
                if found > expected:
                    break
                yield ids, partial(checked, read)
            if found != expected:
                raise ValueError(f"it does not hold the {expected:,} nodes that {MANIFEST} counts")

    def id_array(self, node_type: str) -> pa.ChunkedArray:
        """`ids`, as Arrow holds them."""
        chunks = [ids for ids, _ in self._chunks(node_type)]
        return pa.chunked_array(chunks, None if chunks else pa.string())

    def ids(self, node_type: str) -> list[NodeId]:
        """In the order of the rows of `array`."""
        return list(self.id_array(node_type).to_pylist())

    def array(self, node_type: str, ids: Iterable[NodeId] | None = None) -> np.ndarray:
        """[nodes, width] float32, for all nodes or for `ids` in their order."""
        if ids is not None:
            return self._look_up(node_type, ids)
        vectors, start = np.empty((self._count(node_type), self.width), np.float32), 0
        for chunk, read in self._chunks(node_type):
            vectors[start : start + len(chunk)] = read()
            start += len(chunk)
        return vectors

    def _look_up(self, node_type: str, ids: Iterable[NodeId]) -> np.ndarray:
        if isinstance(ids, str | int):
            raise GahneError(f"Expected a list of ids, found {ids!r}. For one node, use `vector`.")
        wanted = pa.array([str(id_) for id_ in ids], pa.string())
        distinct = wanted.dictionary_encode()
        vectors = np.empty((len(distinct.dictionary), self.width), np.float32)
        missing = np.ones(len(vectors), bool)
        examples: list[NodeId] = []
        for chunk, read in self._chunks(node_type):
            places = positions_among(chunk, distinct.dictionary)
            rows = np.flatnonzero(places >= 0)
            if len(rows):
                vectors[places[rows]], missing[places[rows]] = read()[rows], False
            if not missing.any():
                break
            examples += chunk[: 3 - len(examples)].to_pylist()
        if missing.any():
            first, others = distinct.dictionary[missing.argmax()].as_py(), missing.sum() - 1
            raise GahneError(
                f"No {node_type} has the id {first!r}"
                + (f", nor {others:,} more of those asked for" if others else "")
                + f". The {node_type} ids look like: {', '.join(map(repr, examples)) or '(none)'}."
            )
        return vectors[distinct.indices.to_numpy()]

    def vector(self, node_type: str, node_id: NodeId) -> np.ndarray:
        """[width] float32"""
        return self._look_up(node_type, [node_id])[0]

    def frame(self, node_type: str, ids: Iterable[NodeId] | None = None) -> "pd.DataFrame":
        """Indexed by id, with the columns e0, e1, ..."""
        import pandas as pd

        chosen = ids if ids is None or isinstance(ids, str | int) else list(ids)
        vectors = self.array(node_type, chosen)
        index = pd.Index(self.ids(node_type) if chosen is None else chosen, name="id")
        return pd.DataFrame(vectors, index, [f"e{i}" for i in range(self.width)], copy=False)

    def predictions(self) -> "pd.DataFrame":
        """Indexed by id: prediction, probability, label and split of the labelled type."""
        import pandas as pd

        path = self.path / PREDICTIONS
        if self.path.name == "embeddings" and not path.exists():  # a run keeps them one level up
            path = self.path.parent / PREDICTIONS
        if not path.exists() and self._labelled_type is None:
            raise GahneError(f"{self.path} has no predictions, since its data has no labels.")
        with reading(path, _REPAIR):
            table = pq.read_table(path)
        # Integer classes would turn into floats beside a node without a label.
        frame = table.drop_columns("id").to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        return frame.set_axis(pd.Index(table["id"].to_pandas(), name="id"))

    @contextmanager
    def link_file(self) -> Iterator[LinkFile]:
        if not (self.path / LINKS).exists():
            raise GahneError(f"{self.path} has no link scores. Train with task=link or joint.")
        with reading(self.path / LINKS, _REPAIR), open_links(self.path / LINKS) as file:
            yield file

    def queries(
        self,
        node_type: str,
        relation: str,
        ids: Iterable[NodeId] | None = None,
        reverse: bool = False,
        *,
        among: str | None = None,
        vectors: np.ndarray | None = None,
    ) -> np.ndarray:
        """[nodes, width] float32, whose dot product with the other end's `array` is the score.

        Args:
            reverse: The nodes are destinations, and ask for sources.
            among: The other end's type, where the relation's name leads to several.
            vectors: In place of `ids`: such as those of `run.embed_node`.
        """
        self._count(node_type)
        with self.link_file() as file:
            matrix = asking_matrix(file, node_type, relation, reverse, among)
        if vectors is None:
            vectors = self.array(node_type, ids)
        elif ids is not None or np.shape(vectors)[-1:] != (self.width,):
            raise GahneError(f"Give either `ids`, or `vectors` that are {self.width} wide.")
        return np.ascontiguousarray(queries_of(np.asarray(vectors, np.float32), matrix))

    def blocks(self, node_type: str, size: int) -> Iterator[np.ndarray]:
        """All rows of `array`, at most `size` at a time."""
        for _, read in self._chunks(node_type):
            vectors = read()
            yield from np.split(vectors, range(size, len(vectors), size))

    def search(self, search: Search, vectors: np.ndarray, first: int, k: int) -> Top:
        """For consecutive nodes, from the row `first`."""
        if k < 1:
            raise GahneError(f"k: expected 1 or more, found {k}.")
        if search.relation and search.among not in self.counts:
            raise GahneError(
                f"'{search.relation}' leads to '{search.among}', which export.types left out. "
                "`gahne embed RUN --out DIR export.types=null` exports every type."
            )
        omitted = search.omitted_among(first, (len(vectors), self._count(search.among)))
        answers = (search.answers(read()) for _, read in self._chunks(search.among))
        return top_k(search.queries(vectors), answers, omitted, k)

    def _best(
        self, search: Search, vector: np.ndarray, row: int, k: int
    ) -> Iterator[tuple[NodeId, float]]:
        top = self.search(search, vector[None], row, k)
        ids = self.id_array(search.among).take(top.answers)
        return zip(ids.to_pylist(), top.scores.tolist(), strict=True)

    def neighbors(
        self, node_type: str, node_id: NodeId, k: int = 10, among: str | None = None
    ) -> list[Neighbor]:
        """The `k` other nodes of the type `among` (default: the node's own), most similar first."""
        search = Search.of_neighbors(node_type, node_type if among is None else among)
        self._count(search.among)
        vector = self.vector(node_type, node_id)
        if not vector.any():
            raise GahneError(
                f"The embedding of {node_type} {node_id!r} is zero: it has no direction."
            )
        row = self._row(node_type, node_id)
        return [Neighbor(id_, min(max(s, -1), 1)) for id_, s in self._best(search, vector, row, k)]

    def links(
        self, node_type: str, node_id: NodeId, k: int = 10, relation: str | None = None
    ) -> list[Link]:
        """For each of the type's relations, the `k` unlinked nodes that score highest."""
        vector = self.vector(node_type, node_id)
        row = self._row(node_type, node_id)
        with self.link_file() as file:
            if row in file.unplaced(node_type):
                warnings.warn(
                    f"{node_type} {node_id!r} has no edge and no features, so these links say "
                    "nothing about it.",
                    stacklevel=2,
                )
            return [
                Link(search.relation, search.among, *found)
                for search in link_searches(file, node_type, relation)
                for found in self._best(search, vector, row, k)
            ]

    def _row(self, node_type: str, node_id: NodeId) -> int:
        return int(pc.index(self.id_array(node_type).cast(pa.string()), str(node_id)).as_py())
