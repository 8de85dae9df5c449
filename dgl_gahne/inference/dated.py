"""Embeddings for dated labels. Rows of different times share no state, so they go in batches."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.runtime.transfer import to_device
from dgl_gahne.sampling.dated import DatedSampler, label_moments
from dgl_gahne.sampling.history import EXACT_EDGES

_ROWS_AT_ONCE = 512  # each may read thousands of edges


class DatedModel(NetworkModel):
    """A network on a graph with a timeline."""

    sampler: DatedSampler

    def embedder(self, nodes: np.ndarray, batch_size: int) -> Callable[[], NodeVectors]:
        return partial(self._embed_rows, nodes, batch_size)

    def embed(self, types: Sequence[int], batch_size: int) -> NodeVectors:
        """The nodes at the end of the timeline, and after them the rows that get a prediction."""
        rows = self._embed_rows(self.graph.predicted_nodes(), batch_size)
        nodes = super().embed(types, batch_size)
        numbers, array = np.append(nodes.nodes, rows.nodes), np.vstack([nodes.array, rows.array])
        return NodeVectors(self.graph, numbers, array)

    def history_rows(self, rows: np.ndarray) -> np.ndarray:
        """[label rows, a width]: what a simpler model can read in place of the graph."""
        chunks = np.array_split(rows, len(rows) // (8 * _ROWS_AT_ONCE) + 1)
        history = self.sampler.history
        return np.vstack([history.rows(label_moments(self.graph, c), EXACT_EDGES) for c in chunks])

    @torch.no_grad()
    def _embed_rows(self, rows: np.ndarray, batch_size: int) -> NodeVectors:
        self.module.eval()
        network, world, size = self.network, self.task.world, min(batch_size, _ROWS_AT_ONCE)
        # Rows of one time share their neighbours' moments.
        order = np.argsort(label_moments(self.graph, rows).times, kind="stable")
        chunks = [order[start : start + size] for start in range(0, len(order), size)]
        vectors = np.zeros((len(rows), self.spec.config.hidden), np.float32)
        for chunk in chunks[world.rank :: world.size]:
            batch = self.sampler.batch(rows[chunk], [None] * network.depth)
            used = batch.inputs.learned_rows
            learned = None if used is None else self.table[torch.from_numpy(used)].to(world.device)
            embeddings = network(to_device(batch, world.device), learned)
            vectors[chunk] = self.task.finish(embeddings).cpu().numpy()
        world.wait()  # a rank may be done long before the time-out of the sum
        return NodeVectors(self.graph, rows, world.sum_(torch.from_numpy(vectors)).numpy())
