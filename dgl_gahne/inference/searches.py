"""What `links` and `neighbors` search for, whether for one node or for all."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.link_scores import queries_of, transposed
from dgl_gahne.storage.link_file import LinkFile

Rows = Callable[[np.ndarray], np.ndarray]


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-30)[:, None]


@dataclass
class Search:
    """Nodes of one type ask for those of the type `among`."""

    relation: str  # empty in a search for neighbours
    among: str
    queries: Rows  # from the asking nodes' vectors
    answers: Rows  # likewise
    omitted: np.ndarray  # [2, pairs]: rows of a node and of another that is no answer to it
    omits_itself: bool

    @classmethod
    def of_neighbors(cls, node_type: str, among: str) -> "Search":
        return cls("", among, unit_rows, unit_rows, np.empty((2, 0), int), among == node_type)

    def omitted_among(self, first: int, shape: tuple[int, int]) -> Any:
        """SciPy CSR, for consecutive asking nodes."""
        rows, columns = self.omitted[
            :, (self.omitted[0] >= first) & (self.omitted[0] < first + shape[0])
        ]
        own = np.arange(first, first + shape[0] * self.omits_itself)
        entries = np.append(rows, own) - first, np.append(columns, own)
        return scipy.sparse.csr_matrix((np.ones(len(entries[0]), bool), entries), shape)


def _relations_of(file: LinkFile, node_type: str, only: str | None) -> list[int]:
    own = [index for index, names in enumerate(file.names) if node_type in names[::2]]
    names = [file.names[index][1] for index in own]
    if not own or only not in (None, *names):
        raise GahneError(
            f"No relation{f' {only!r}' * bool(only)} of '{node_type}' was trained on. "
            + suggest(only or "", names)
        )
    return [index for index, name in zip(own, names, strict=True) if only in (None, name)]


def link_searches(file: LinkFile, node_type: str, only: str | None) -> Iterator[Search]:
    """For each relation of a type. In a directed one, nodes ask for their destinations."""
    for relation in map(file.relation, _relations_of(file, node_type, only)):
        (src, name, dst), matrix, edges = relation.names, relation.matrix, relation.edges
        if src != node_type:
            matrix, edges = transposed(matrix), edges[::-1]
        elif src == dst and not relation.directed:
            edges = np.hstack([edges, edges[::-1]])
        other = dst if src == node_type else src
        yield Search(name, other, partial(queries_of, matrix=matrix), np.asarray, edges, src == dst)


def asking_matrix(
    file: LinkFile, node_type: str, relation: str, reverse: bool, among: str | None
) -> np.ndarray:
    """With which a type asks in a relation: as its source, or with `reverse` its destination."""
    own, other = (2, 0) if reverse else (0, 2)
    named = _relations_of(file, node_type, relation)
    found = [i for i in named if file.names[i][own] == node_type]
    if not found:
        end = "source" if reverse else "destination"
        raise GahneError(f"'{node_type}' is the {end} of '{relation}'. Pass reverse={not reverse}.")
    ends = [file.names[index][other] for index in found]
    found = [index for index, end in zip(found, ends, strict=True) if among in (None, end)]
    if len(found) != 1:
        raise GahneError(f"'{relation}' leads to: {', '.join(ends)}. Pass one of those as `among`.")
    return transposed(file.matrix(found[0])) if reverse else file.matrix(found[0])
