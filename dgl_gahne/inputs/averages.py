"""Means of labels over a node's surroundings. A result's last column is the summed weight."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.merged import Merged, degrees, sums_along

_HOPS = (1, 2, 3, 4)
_MOST_RELATIONS = 8


class Averages:
    """For the nodes of one type."""

    def __init__(self, graph: PreparedGraph, node_type: int) -> None:
        self._graph, self._type, etypes = graph, node_type, graph.schema.etypes
        self._into = [n for n, etype in enumerate(etypes) if etype.dst == node_type]
        within = [n for n in self._into if etypes[n].src == node_type]
        self._hops = [hops for hops in _HOPS if within or hops % 2 == 0]
        self._into = self._into[:_MOST_RELATIONS]
        self.blocks = len(self._hops) + len(self._into) + len({*within} & {*self._into})

    @cached_property
    def _merged(self) -> Merged:
        return Merged(self._graph)

    def over_hops(self, nodes: np.ndarray, targets: Tensor) -> Iterator[Tensor]:
        """[the type's nodes, width + 1]: the `targets` of `nodes`, at the end of random walks."""
        graph, own = self._graph, slice(*self._graph.offsets[self._type : self._type + 2].tolist())
        rows, degree = torch.zeros(graph.num_nodes, targets.shape[1] + 1), degrees(graph)
        # D^-½ A D^-½, up to a last factor that the mean divides out.
        inverse, index = (1 / degree).nan_to_num(posinf=0), torch.from_numpy(nodes)
        rows[own][index] = functional.pad(targets, (0, 1), value=1) * inverse[own][index].sqrt()
        spare = torch.empty_like(rows)
        for hops in range(1, self._hops[-1] + 1):
            last = hops == self._hops[-1]
            for part, sums in self._merged.in_chunks(rows, own if last else None):
                spare[part] = sums
            rows, spare = spare, rows
            if hops in self._hops:
                yield rows[own]
            if not last:
                rows *= inverse

    def over_relations(self, guesses: Tensor) -> Iterator[Tensor]:
        """Likewise for a row of every node of the type, along each relation and back.

        A relation within the type also gives the mean after one step.
        """
        schema, rows = self._graph.schema, functional.pad(guesses, (0, 1), value=1)
        for number in self._into:
            within = schema.etypes[number].src == self._type
            between = sums_along(self._graph, number if within else schema.opposite(number), rows)
            between /= between[:, -1:].clamp_min(1e-30)
            yield from [between] * within
            yield sums_along(self._graph, number, between)
