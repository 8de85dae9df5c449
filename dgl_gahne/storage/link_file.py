"""`links.safetensors`: each predicted relation's weights and known edges. It needs no torch."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dgl_gahne.storage import files

LINKS_FORMAT = 2
Names = tuple[str, str, str]  # source type, relation, destination type


class ScoredRelation(NamedTuple):
    """What it takes to score a relation's missing links."""

    names: Names
    directed: bool
    matrix: np.ndarray  # [2, width], with which sources ask
    edges: np.ndarray  # [2, edges] int32: rows of the source's and the destination's embeddings
    in_graph: int  # so many of them come first; the others are those of a given split


def write_relations(
    path: Path, relations: Sequence[ScoredRelation], unplaced: Mapping[str, np.ndarray]
) -> None:
    """`unplaced` has, for some types, the rows of the nodes with neither an edge nor features."""
    arrays = {f"unplaced/{name}": rows for name, rows in unplaced.items()}
    for index, relation in enumerate(relations):
        own = {"weights": relation.matrix[0], "cross": relation.matrix[1], "edges": relation.edges}
        arrays |= {f"{name}/{index}": np.ascontiguousarray(array) for name, array in own.items()}
    described = [[*each.names, each.directed, each.in_graph] for each in relations]
    header = json.dumps({"format_version": LINKS_FORMAT, "relations": described})
    path.write_bytes(save(arrays, {"dgl-gahne": header}))


def holds_links(path: Path) -> bool:
    try:
        with safe_open(path, "np") as file:
            return "dgl-gahne" in (file.metadata() or {})
    except (OSError, SafetensorError):
        return False


class LinkFile:
    """An open file, whose relations are read one at a time."""

    def __init__(self, path: Path, file: Any) -> None:
        header = json.loads(file.metadata()["dgl-gahne"])
        files.check_format(header["format_version"], LINKS_FORMAT, path)
        self._file, self._described, self._keys = file, header["relations"], set(file.keys())
        self.names: list[Names] = [tuple(each[:3]) for each in self._described]

    def matrix(self, index: int) -> np.ndarray:
        weights, cross = self._file.get_tensor(f"weights/{index}"), f"cross/{index}"
        # Version 1 has only DistMult.
        return np.stack(
            [weights, self._file.get_tensor(cross) if cross in self._keys else 0 * weights]
        )

    def relation(self, index: int) -> ScoredRelation:
        edges, (directed, *counts) = (
            self._file.get_tensor(f"edges/{index}"),
            self._described[index][3:],
        )
        in_graph = counts[0] if counts else edges.shape[1]
        return ScoredRelation(self.names[index], directed, self.matrix(index), edges, in_graph)

    def unplaced(self, node_type: str) -> np.ndarray:
        key = f"unplaced/{node_type}"
        return self._file.get_tensor(key) if key in self._keys else np.empty(0, int)


@contextmanager
def open_links(path: Path) -> Iterator[LinkFile]:
    """A damaged file raises ValueError, KeyError or TypeError."""
    try:
        with safe_open(path, "np") as file:
            yield LinkFile(path, file)
    except SafetensorError as error:
        raise ValueError(error) from error
