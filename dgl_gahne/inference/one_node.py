"""The vector of one new or changed node, from a bilinear model's file. It needs no torch."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import DamagedFileError, GahneError, suggest
from dgl_gahne.graph.schema import Schema
from dgl_gahne.inputs.fold_in import Evidence, FoldIn
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.storage.vector_files import positions_among

# By a relation's name, or by its name and the other end's type: the ids at that end.
Edges = Mapping[str | tuple[str, str], Iterable[str | int]]


def _listed(edges: Edges) -> Edges:
    """With each relation's ids in a list."""
    rule = "Give edges as a dict from a relation's name to a list of ids."
    if not isinstance(edges, Mapping):
        raise GahneError(rule)
    listed = {}
    for key, ids in edges.items():
        if not isinstance(key, str) and not (isinstance(key, tuple) and key):
            raise GahneError(f"{rule} {key!r} is no name.")
        with suppress(TypeError):  # one number, also as an array of no dimension, or None
            if not isinstance(ids, str | bytes):
                listed[key] = list(ids)
        if key not in listed:
            raise GahneError(f"{rule} {key!r} has {ids!r}.")
    return listed


class NodeEmbedder:
    """Keeps the model's file open, and reads only the rows that a node needs."""

    def __init__(self, run: RunFolder, config: Config) -> None:
        if config.model.name != "bilinear":
            raise GahneError(
                f"Only the bilinear link model embeds single nodes. For {config.model.name}, pass "
                "the changed data to `run.embed`."
            )
        try:
            self._file: Any = safe_open(run.model, "np")
            spec = json.loads(self._file.metadata()["dgl-gahne"])["description"]
            owners = pq.read_table(run.learned_ids, columns=["type", "id"])
        except (OSError, SafetensorError, pa.ArrowException) as error:
            raise DamagedFileError(f"Cannot read the model in {run.path}: {error}") from error
        self._schema = TypeAdapter(Schema).validate_python(spec["schema"])
        self._config, self._encoders, self._widths = (
            config,
            spec["encoders"],
            spec["plan"]["widths"],
        )
        self._ids = owners["id"]
        self._asking, self._kinds = map(self._file.get_tensor, ("asking", "kinds"))
        self._offsets = owners["type"].to_numpy().searchsorted(range(len(self._widths) + 1))

    def _rows(self, node_type: int, ids: Iterable[str | int]) -> tuple[np.ndarray, list[str]]:
        """Those of the known nodes, and the other ids."""
        wanted = pa.array(list(dict.fromkeys(str(id_) for id_ in ids)), pa.large_string())
        first, stop = self._offsets[node_type : node_type + 2]
        places = positions_among(self._ids[first:stop], wanted)
        unknown = np.setdiff1d(np.arange(len(wanted)), places[places >= 0])
        return first + np.flatnonzero(places >= 0), wanted.take(unknown).to_pylist()

    def _read(self, name: str, rows: np.ndarray) -> np.ndarray:
        table = self._file.get_slice(name)
        empty = np.empty((0, self._asking.shape[-1]), np.float32)
        return np.concatenate([empty, *(table[row : row + 1] for row in rows.tolist())])

    def _etype(self, node_type: int, key: str | tuple[str, str], incoming: bool) -> int:
        """The edge type that leads into the node. A forward channel has its incoming edges."""
        schema, (name, *other) = self._schema, [key] if isinstance(key, str) else key
        unwanted = "backward" if incoming else "forward"
        own = {
            number: (schema.channels[etype.channel].relation, schema.node_types[etype.src])
            for number, etype in enumerate(schema.etypes)
            if etype.dst == node_type and schema.channels[etype.channel].direction != unwanted
        }
        found = [n for n, names in own.items() if names[: 1 + len(other)] == (name, *other)]
        if not found:
            hint = suggest(name, [relation for relation, _ in own.values()])
            raise GahneError(f"'{schema.node_types[node_type]}' has no relation {key!r}. {hint}")
        if len(found) > 1:
            raise GahneError(f"'{name}' is ambiguous. Use a key such as {own[found[0]]}.")
        return found[0]

    def _features(self, node_type: int, given: Any) -> np.ndarray:
        """[1, a width], projected."""
        name, data, width = (
            self._schema.node_types[node_type],
            self._config.data,
            self._widths[node_type],
        )
        if not width:
            if given is not None:
                raise GahneError(f"'{name}' had no features in training, so give none.")
            return np.zeros((1, 0), np.float32)
        try:
            if data.source == "tables":
                from dgl_gahne.data.tables.one_node import encode_node

                fitted = self._encoders[name]
                given = encode_node(given, data.nodes[name].features, fitted, data.sparse_features)
            row = np.asarray(given, np.float32).reshape(1, width)
        except (ValueError, TypeError, pa.ArrowException) as error:
            raise GahneError(
                f"features: they do not fit the {width} of '{name}': {error}"
            ) from error
        if not np.isfinite(row).all():
            raise GahneError(f"features: expected {width} finite numbers for '{name}'.")
        return np.asarray(row @ self._file.get_tensor(f"network.projections.{node_type}"))

    def embed(
        self, name: str, edges: Edges, incoming: Edges, features: Any, node_id: str | int | None
    ) -> np.ndarray:
        """[width] float32"""
        node_type, neighbours = self._schema.type_number(name), dict[int, list[str | int]]()
        for given, is_incoming in ((edges, False), (incoming, True)):
            for key, ids in _listed(given).items():
                neighbours.setdefault(self._etype(node_type, key, is_incoming), []).extend(ids)
        parts = []
        for etype, ids in neighbours.items():
            rows, unknown = self._rows(other := self._schema.etypes[etype].src, ids)
            if unknown:
                raise GahneError(
                    f"The model knows no {self._schema.node_types[other]} {unknown[0]!r}. Leave "
                    f"out the {len(unknown):,} edge(s) to such nodes, or use `run.embed`."
                )
            linked = scipy.sparse.csr_matrix(np.ones((1, len(rows)), np.float32))
            vectors = self._read("learned_table", rows)
            parts.append((linked, vectors, self._asking[etype], self._kinds[etype]))
        sizes = self._asking.shape[-1], self._kinds.shape[1]
        evidence = Evidence.of(self._features(node_type, features), *sizes, parts)
        if not evidence.links[0] and not evidence.features.size:
            raise GahneError(f"A {name} with no edge has nothing to be embedded from.")
        maps = (self._file.get_tensor(f"{kind}/{node_type}") for kind in ("linked", "alone"))
        outer = int(self._file.get_tensor("outer")[0])
        own = self._rows(node_type, [] if node_id is None else [node_id])[0]
        return np.asarray(
            FoldIn(*maps).predict(evidence, outer)[0] + self._read("residuals", own).sum(axis=0)
        )
