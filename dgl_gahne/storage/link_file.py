"""`links.safetensors`: each predicted relation's weights and known edges. It needs no torch."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.storage import files

LINKS_FORMAT = 1


class ScoredRelation(NamedTuple):
    """What it takes to score a relation's missing links."""

    names: tuple[str, str, str]  # source type, relation, destination type
    directed: bool
    weights: np.ndarray  # [width]
    edges: np.ndarray  # [2, edges] int32: rows of the source's and the destination's embeddings


def write_relations(path: Path, relations: Sequence[ScoredRelation]) -> None:
    arrays: dict[str, np.ndarray] = {}
    for index, relation in enumerate(relations):
        arrays |= {f"weights/{index}": relation.weights, f"edges/{index}": relation.edges}
    described = [[*relation.names, relation.directed] for relation in relations]
    header = json.dumps({"format_version": LINKS_FORMAT, "relations": described})
    path.write_bytes(save(arrays, {"dgl-gahne": header}))


def holds_links(path: Path) -> bool:
    try:
        with safe_open(path, "np") as file:
            return "dgl-gahne" in (file.metadata() or {})
    except (OSError, SafetensorError):
        return False


def known_links(
    path: Path, node_type: str, row: int, only: str | None
) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """For each relation of a node: its name, the other type, its weights, and the rows that are
    no missing links. In a directed relation those are the node's destinations.
    """
    try:
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()["dgl-gahne"])
            files.check_format(header["format_version"], LINKS_FORMAT, path)
            own = {i: r for i, r in enumerate(header["relations"]) if node_type in (r[0], r[2])}
            names = [name for _, name, _, _ in own.values()]
            if not own or only not in (None, *names):
                raise GahneError(
                    f"No relation{f' {only!r}' * bool(only)} of '{node_type}' was trained on. "
                    + suggest(only or "", names)
                )
            for index, (src, name, dst, directed) in own.items():
                if only in (None, name):
                    edges = file.get_tensor(f"edges/{index}")
                    linked = [edges[1, edges[0] == row]] * (src == node_type)
                    linked += [edges[0, edges[1] == row]] * (dst == node_type and not directed)
                    linked += [np.array([row])] * (src == dst)
                    other = dst if src == node_type else src
                    yield name, other, file.get_tensor(f"weights/{index}"), np.concatenate(linked)
    except (SafetensorError, TypeError) as error:
        raise ValueError(error) from error
