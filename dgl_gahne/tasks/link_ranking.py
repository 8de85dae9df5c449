"""Filtered ranks of held-out edges, in both directions, among all nodes of the right type."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from dgl_gahne.graph.data import HeldOutEdges
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.ops.indices import sample_rows, spans
from dgl_gahne.runtime.ranks import World
from dgl_gahne.tasks.score_names import HITS, LINK_SCORES

_QUERIES_IN_TILE, _ANSWERS_IN_TILE = 512, 4096  # a tile of scores stays in the cache
_TIE = 1e-5  # equal vectors get unequal last digits in a matrix product


def _count_rivals(queries: Tensor, right: Tensor, answers: Tensor, linked: Any) -> Tensor:
    """[queries]: the answers that score above the right one, with ties as halves."""
    # Scores are measured from the right one's, in units of the margin of a tie.
    margin = _TIE * (queries * right).abs().sum(dim=1, keepdim=True)
    queries = queries / margin.clamp_min(1e-12)
    true = (queries * right).sum(dim=1, keepdim=True)
    ahead = torch.zeros(len(queries), dtype=torch.float64, device=queries.device)
    for start in range(0, len(answers), _ANSWERS_IN_TILE):
        scores = (queries @ answers[start : start + _ANSWERS_IN_TILE].T).sub_(true)
        indptr = linked.indptr[start : start + _ANSWERS_IN_TILE + 1]
        columns = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
        scores[linked.indices[indptr[0] : indptr[-1]], columns] = -torch.inf
        signs = scores.clamp_(-1, 1).trunc_()  # 1 above the margin, -1 below it, and 0 within
        ahead += (signs.sum(dim=1) + scores.shape[1]) / 2
    return ahead.cpu()


class LinkScorer:
    """`vectors` are each type's embeddings, and `weights` DistMult's [channels, width]."""

    def __init__(self, graph: PreparedGraph, world: World) -> None:
        assert graph.links is not None
        self._graph, self._links, self._world = graph, graph.links, world

    def _ends(self, edges: HeldOutEdges, rows: np.ndarray, etype: int) -> list[np.ndarray]:
        """The node that asks along `etype` and its answer, for those `rows` that are of it."""
        schema = self._graph.schema
        relation = schema.relation_of[schema.etypes[etype].channel]
        rows, forward = rows[edges.relation[rows] == relation], schema.etype_of(relation)
        ends = [np.stack([edges.dst[rows], edges.src[rows]])] * (etype == forward)
        ends += [np.stack([edges.src[rows], edges.dst[rows]])] * (etype == schema.opposite(forward))
        return list(np.concatenate(ends, axis=1).astype(np.int64))

    def _held_out_links(self, etype: int) -> Any:
        ends = [self._ends(e, np.arange(len(e.src)), etype) for e in self._links.held_out.values()]
        nodes, answers = np.concatenate(ends, axis=1)
        types = self._graph.schema.etypes[etype]
        shape = self._graph.counts[types.dst], self._graph.counts[types.src]
        return scipy.sparse.csr_matrix((np.ones(len(nodes), bool), (nodes, answers)), shape)

    def _linked(self, etype: int, nodes: np.ndarray, held_out: Any) -> Any:
        """CSC [nodes, answers]: what is no rival, being linked in any split, or the node itself."""
        edges, types = self._graph.adjacency[etype], self._graph.schema.etypes[etype]
        sizes = edges.indptr[nodes + 1] - edges.indptr[nodes]
        also = held_out[nodes].tocoo()
        rows = [np.repeat(np.arange(len(nodes)), sizes), also.row]
        columns = [edges.sources[spans(edges.indptr[nodes], sizes)], also.col]
        if types.src == types.dst:
            rows, columns = [*rows, np.arange(len(nodes))], [*columns, nodes]
        entries = np.concatenate(rows), np.concatenate(columns)
        return scipy.sparse.csc_matrix((np.ones(len(entries[0]), bool), entries), also.shape)

    @torch.no_grad()
    def score(
        self,
        split: str,
        vectors: Mapping[str, np.ndarray],
        weights: Tensor,
        most: int | None = None,
    ) -> dict[str, float]:
        """Of all the split's edges, or always the same `most`. Ranks share the work."""
        world, schema, edges = self._world, self._graph.schema, self._links.held_out[split]
        rows = sample_rows(len(edges.src), most or len(edges.src))[world.rank :: world.size]
        names = list(LINK_SCORES)
        sums = torch.zeros(len(names) + 1, dtype=torch.float64)
        for index, etype in enumerate(schema.etypes):
            if (relation := schema.relation_of[etype.channel]) not in self._links.relations:
                continue
            nodes, right = self._ends(edges, rows, index)
            if not len(nodes):
                continue
            asking, held_out = vectors[schema.node_types[etype.dst]], self._held_out_links(index)
            answers = torch.from_numpy(vectors[schema.node_types[etype.src]]).to(weights.device)
            for start in range(0, len(nodes), _QUERIES_IN_TILE):
                tile = slice(start, start + _QUERIES_IN_TILE)
                queries = torch.from_numpy(asking[nodes[tile]]).to(weights.device)
                linked = self._linked(index, nodes[tile], held_out)
                ahead = _count_rivals(
                    queries * weights[relation], answers[right[tile]], answers, linked
                )
                rivals = torch.from_numpy(len(answers) - linked.getnnz(axis=1))
                auc = torch.where(rivals > 0, 1 - ahead / rivals, 0.5)
                values = [1 / (ahead + 1), *(ahead + 1 <= k for k in HITS), auc, ahead >= 0]
                sums += torch.stack([value.double().sum() for value in values])
        *totals, count = world.sum_(sums).tolist()
        return {name: total / count for name, total in zip(names, totals, strict=True) if count}

    @torch.no_grad()
    def against_given(
        self, split: str, vectors: Mapping[str, np.ndarray], weights: Tensor
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores of the edges [n], and of a benchmark's own wrong answers to them [n, a count]."""
        edges, done = self._links.held_out[split], 0
        assert edges.wrong_src is not None and edges.wrong_dst is not None
        # Filled in place: kept results between the tiles' buffers would fragment the heap.
        scores = np.empty((2 * len(edges.src), 1 + edges.wrong_src.shape[1]), np.float32)
        for relation in self._links.relations:
            channel, rows = self._graph.schema.channels[relation], edges.relation == relation
            src = torch.from_numpy(vectors[channel.src_type]), edges.src, edges.wrong_src
            dst = torch.from_numpy(vectors[channel.dst_type]), edges.dst, edges.wrong_dst
            for tile in np.array_split(np.flatnonzero(rows), rows.sum() // 32 + 1):
                for (asking, nodes, _), (answers, right, wrong) in ((src, dst), (dst, src)):
                    queries = asking[nodes[tile]] * weights[relation].cpu()
                    chosen = torch.from_numpy(np.column_stack([right[tile], wrong[tile]]))
                    picked = torch.nn.functional.embedding(chosen, answers)
                    found = torch.bmm(picked, queries[:, :, None])[:, :, 0].numpy()
                    scores[done : done + len(tile)], done = found, done + len(tile)
        return scores[:done, 0], scores[:done, 1:]
