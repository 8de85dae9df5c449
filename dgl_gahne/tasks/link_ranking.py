"""Filtered ranks of held-out edges, in both directions, among all nodes of the right type."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from dgl_gahne.graph.data import HeldOutEdges
from dgl_gahne.graph.link_scores import queries_of
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.ops.indices import distinct, positions_in, sample_rows, spans, starts_of
from dgl_gahne.ops.jit import kernel
from dgl_gahne.ops.row_pairs import row_dots
from dgl_gahne.runtime.ranks import World
from dgl_gahne.tasks.score_names import EDGE_SCORES, HITS, LINK_SCORES, LIST_LENGTHS

_QUERIES_IN_TILE, _ANSWERS_IN_TILE = 512, 2048  # a tile of scores stays in the cache
_TIE = 1e-5  # equal vectors get unequal last digits in a matrix product

# From an edge type and nodes that ask along it, to their queries and all the answers' vectors.
Asking = Callable[[int, np.ndarray], tuple[Tensor, Tensor]]


def by_vectors(graph: PreparedGraph, vectors: Mapping[str, np.ndarray], matrices: Tensor) -> Asking:
    """`vectors` are each type's embeddings, and `matrices` [edge types, 2, width]."""
    names, etypes = graph.schema.node_types, graph.schema.etypes
    tables = {name: torch.from_numpy(rows).to(matrices.device) for name, rows in vectors.items()}

    def ask(etype: int, nodes: np.ndarray) -> tuple[Tensor, Tensor]:
        asking = tables[names[etypes[etype].dst]][nodes]
        return queries_of(asking, matrices[etype]), tables[names[etypes[etype].src]]

    return ask


def by_popularity(graph: PreparedGraph) -> Asking:
    """An answer's score is its number of training edges in that relation and direction."""

    def ask(etype: int, nodes: np.ndarray) -> tuple[Tensor, Tensor]:
        edges = np.diff(graph.adjacency[graph.schema.opposite(etype)].indptr)
        return torch.ones(len(nodes), 1), torch.from_numpy(edges).float()[:, None]

    return ask


@kernel
def _count(
    scores: np.ndarray, rows: np.ndarray, low: np.ndarray, high: np.ndarray, ahead: np.ndarray
) -> None:
    for edge in range(len(rows)):
        row, lowest, highest, halves = scores[rows[edge]], low[edge], high[edge], np.int32(0)
        for column in range(len(row)):
            halves = np.int32(halves + (row[column] >= lowest) + (row[column] > highest))
        ahead[edge] += halves / 2


def _count_rivals(
    queries: Tensor, answers: Tensor, rows: np.ndarray, right: np.ndarray, linked: Any
) -> np.ndarray:
    """[edges]: the answers that its row of `queries` puts above the right one. Ties are halves."""
    index = torch.from_numpy(rows).to(queries.device)
    correct = answers[right]
    each = torch.arange(len(rows), device=queries.device)
    true = row_dots(queries, index, correct, each).cpu().numpy()
    margin = _TIE * row_dots(queries.abs(), index, correct.abs(), each).cpu().numpy()
    ahead = np.zeros(len(rows))
    # One for all tiles, since touching fresh memory takes longer than the product.
    space = queries.new_empty(len(queries) * min(len(answers), _ANSWERS_IN_TILE))
    for start in range(0, len(answers), _ANSWERS_IN_TILE):
        tile = answers[start : start + _ANSWERS_IN_TILE]
        out = space[: len(queries) * len(tile)].view(len(queries), len(tile))
        scores = torch.mm(queries, tile.T, out=out).cpu().numpy()
        indptr = linked.indptr[start : start + _ANSWERS_IN_TILE + 1]
        columns = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
        scores[linked.indices[indptr[0] : indptr[-1]], columns] = -np.inf
        _count(scores, rows, true - margin, true + margin, ahead)
    return ahead


class _Tile(NamedTuple):
    """Some nodes that ask along one edge type, and their held-out edges."""

    etype: int
    nodes: np.ndarray
    rows: np.ndarray  # [edges]: positions in `nodes`
    right: np.ndarray  # [edges]
    linked: Any  # as `LinkScorer._linked`


def _together(asked: list[tuple[_Tile, Tensor, Tensor]]) -> Iterator[tuple[_Tile, np.ndarray]]:
    tiles, queries, answers = zip(*asked, strict=True)
    firsts = starts_of([len(tile.nodes) for tile in tiles])
    rows = [tile.rows + first for tile, first in zip(tiles, firsts, strict=False)]
    right = np.concatenate([tile.right for tile in tiles])
    linked = scipy.sparse.vstack([tile.linked for tile in tiles]).tocsc()
    ahead = _count_rivals(torch.cat(queries), answers[0], np.concatenate(rows), right, linked)
    return zip(tiles, np.split(ahead, starts_of([*map(len, rows)])[1:-1]), strict=True)


def _list_sums(rows: np.ndarray, ahead: np.ndarray) -> list[float]:
    """Recall and NDCG, summed over queries. A list holds all of its query's held-out answers."""
    order = np.lexsort((ahead, rows))
    rows, sizes = rows[order], np.bincount(rows)
    ideal = 1 + np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows]
    rank = ahead[order] + ideal

    def gains(ranks: np.ndarray, k: int) -> np.ndarray:
        return np.bincount(rows, (ranks <= k) / np.log2(1 + ranks))

    recalls = [(np.bincount(rows, rank <= k) / sizes).sum() for k in LIST_LENGTHS]
    return [*recalls, *((gains(rank, k) / gains(ideal, k)).sum() for k in LIST_LENGTHS)]


def _means(sums: np.ndarray) -> dict[str, float]:
    """From the sums of LINK_SCORES, and after them the counts of edges and of lists."""
    counts = {name: sums[-2 if name in EDGE_SCORES else -1] for name in LINK_SCORES}
    return {n: float(sums[i] / count) for i, (n, count) in enumerate(counts.items()) if count}


def rivals_itself(graph: PreparedGraph, etype: int) -> bool:
    """The usual protocol of knowledge graphs does not leave out the node that asks."""
    channel = graph.schema.channels[graph.schema.etypes[etype].channel]
    return bool(graph.held_out) and channel.direction != "both"


class LinkScorer:
    """Ranks a graph's held-out edges. Ranks share the work."""

    def __init__(self, graph: PreparedGraph, world: World) -> None:
        assert graph.links is not None
        self._graph, self._links, self._world = graph, graph.links, world

    def _ends(self, edges: HeldOutEdges, rows: np.ndarray, etype: int) -> list[np.ndarray]:
        """Sorted: who asks along `etype`, and the answer, for those `rows` that are of it."""
        schema = self._graph.schema
        relation = schema.relation_of[schema.etypes[etype].channel]
        rows, forward = rows[edges.relation[rows] == relation], schema.etype_of(relation)
        ends = [np.stack([edges.dst[rows], edges.src[rows]])] * (etype == forward)
        ends += [np.stack([edges.src[rows], edges.dst[rows]])] * (etype == schema.opposite(forward))
        return list(np.unique(np.concatenate(ends, axis=1).astype(np.int64), axis=1))

    def _held_out_links(self, etype: int, split: str) -> Any:
        known = self._links.held_out
        if self._graph.links_by_date and split == "valid":  # or the test would help pick the epoch
            known = {split: known[split]}
        ends = [self._ends(e, np.arange(len(e.src)), etype) for e in known.values()]
        nodes, answers = np.concatenate(ends, axis=1)
        types = self._graph.schema.etypes[etype]
        shape = self._graph.counts[types.dst], self._graph.counts[types.src]
        return scipy.sparse.csr_matrix((np.ones(len(nodes), bool), (nodes, answers)), shape)

    def _linked(self, etype: int, nodes: np.ndarray, held_out: Any) -> Any:
        """CSR [nodes, answers]: what is no rival, being linked in any split, or the node itself."""
        edges, types = self._graph.adjacency[etype], self._graph.schema.etypes[etype]
        sizes = edges.indptr[nodes + 1] - edges.indptr[nodes]
        also = held_out[nodes].tocoo()
        rows = [np.repeat(np.arange(len(nodes)), sizes), also.row]
        columns = [edges.sources[spans(edges.indptr[nodes], sizes)], also.col]
        if types.src == types.dst and not rivals_itself(self._graph, etype):
            rows, columns = [*rows, np.arange(len(nodes))], [*columns, nodes]
        entries = np.concatenate(rows), np.concatenate(columns)
        return scipy.sparse.csr_matrix((np.ones(len(entries[0]), bool), entries), also.shape)

    def _tiles(self, split: str, most: int | None) -> Iterator[_Tile]:
        """This rank's. The edge types of one answer type follow each other."""
        schema, world, edges = self._graph.schema, self._world, self._links.held_out[split]
        scored = sample_rows(len(edges.src), most or len(edges.src))
        for etype in sorted(range(len(schema.etypes)), key=lambda e: schema.etypes[e].src):
            if schema.relation_of[schema.etypes[etype].channel] not in self._links.relations:
                continue
            nodes, right = self._ends(edges, scored, etype)
            asking = distinct(nodes)[world.rank :: world.size]
            held_out = self._held_out_links(etype, split) if len(asking) else None
            for start in range(0, len(asking), _QUERIES_IN_TILE):
                tile = asking[start : start + _QUERIES_IN_TILE]
                rows, linked = positions_in(nodes, tile), self._linked(etype, tile, held_out)
                yield _Tile(etype, tile, rows[rows >= 0], right[rows >= 0], linked)

    def _ranked(self, tiles: Iterable[_Tile], ask: Asking) -> Iterator[tuple[_Tile, np.ndarray]]:
        """With the rivals ahead of each edge. Small tiles share one pass over the answers."""
        waiting: list[tuple[_Tile, Tensor, Tensor]] = []
        for tile in tiles:
            queries, answers = ask(tile.etype, tile.nodes)
            is_full = sum(len(each.nodes) for each, _, _ in waiting) >= _QUERIES_IN_TILE
            if waiting and (is_full or answers is not waiting[0][2]):
                yield from _together(waiting)
                waiting = []
            waiting.append((tile, queries, answers))
        yield from _together(waiting) if waiting else ()

    @torch.no_grad()
    def score(
        self, split: str, ask: Asking, most: int | None = None
    ) -> tuple[dict[str, float], dict[int, dict[str, float]]]:
        """Of all the split's edges, or always the same `most`: together, and for each relation."""
        schema = self._graph.schema
        sums = np.zeros((len(schema.channels), len(LINK_SCORES) + 2))
        for tile, ahead in self._ranked(self._tiles(split, most), ask):
            relation = schema.relation_of[schema.etypes[tile.etype].channel]
            of_sources = tile.etype == schema.opposite(schema.etype_of(relation))
            rivals = tile.linked.shape[1] - tile.linked.getnnz(axis=1)[tile.rows]
            auc = np.where(rivals > 0, 1 - ahead / np.maximum(rivals, 1), 0.5)
            of_edges = map(np.sum, [1 / (ahead + 1), *(ahead + 1 <= k for k in HITS), auc])
            of_lists = of_sources * np.array(_list_sums(tile.rows, ahead))
            sums[relation] += [*of_edges, *of_lists, len(ahead), of_sources * len(tile.nodes)]
        self._world.sum_(torch.from_numpy(sums))
        return _means(sums.sum(axis=0)), {r: _means(own) for r, own in enumerate(sums) if own[-2]}

    @torch.no_grad()
    def against_given(self, split: str, ask: Asking) -> tuple[np.ndarray, np.ndarray]:
        """Scores of the edges [n], and of a benchmark's own wrong answers to them [n, a count]."""
        edges, done = self._links.held_out[split], 0
        assert edges.wrong_src is not None and edges.wrong_dst is not None
        # Filled in place: kept results between the tiles' buffers would fragment the heap.
        scores = np.empty((2 * len(edges.src), 1 + edges.wrong_src.shape[1]), np.float32)
        for relation in self._links.relations:
            rows, into = edges.relation == relation, self._graph.schema.etype_of(relation)
            sides = (
                (self._graph.schema.opposite(into), edges.src, edges.dst, edges.wrong_dst),
                (into, edges.dst, edges.src, edges.wrong_src),
            )
            for tile in np.array_split(np.flatnonzero(rows), rows.sum() // 32 + 1):
                for etype, nodes, right, wrong in sides:
                    queries, answers = ask(etype, nodes[tile])
                    chosen = torch.from_numpy(np.column_stack([right[tile], wrong[tile]]))
                    picked = torch.nn.functional.embedding(chosen.to(answers.device), answers)
                    found = torch.bmm(picked, queries[:, :, None])[:, :, 0].cpu().numpy()
                    scores[done : done + len(tile)], done = found, done + len(tile)
        return scores[:done, 0], scores[:done, 1:]
