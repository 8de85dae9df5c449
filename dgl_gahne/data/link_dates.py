"""A link split by date: the graph ends at a time, and the links that come after it are scored."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from dgl_gahne.data.periods import start_of_latest, up_to
from dgl_gahne.graph.data import GraphData, HeldOutEdges, Relation
from dgl_gahne.graph.schema import is_directed
from dgl_gahne.graph.timeline import ALWAYS, NEVER

_SHARE = 0.05  # of the dated edges, for validation and again for the test


def link_dates(data: GraphData, valid_from: int | None, test_from: int | None) -> tuple[int, int]:
    """When validation and the test start, unless that is given."""
    times = np.concatenate([[ALWAYS], *(r.time for r in data.relations if r.time is not None)])
    times = times[times > ALWAYS].astype(np.int64)
    if test_from is None:
        test_from = start_of_latest(times, _SHARE) if valid_from is None else NEVER
    if valid_from is None:
        valid_from = start_of_latest(times[times < test_from], _SHARE / (1 - _SHARE))
    return min(valid_from, test_from), test_from


def with_later_links(data: GraphData, valid_from: int, test_from: int) -> GraphData:
    """Its `held_out` has the edges of each period. Without a period, validation links are drawn."""

    def within(edges: Relation, start: int, stop: int) -> Relation:
        times = np.full(len(edges.src), ALWAYS) if edges.time is None else edges.time
        return edges.take((times >= start) & (times < stop))

    periods = {"valid": (valid_from, test_from), "test": (test_from, NEVER + 1)}
    held_out = {
        split: HeldOutEdges.joined([within(edges, start, stop) for edges in data.relations])
        for split, (start, stop) in periods.items()
        if start < stop
    }
    return replace(data, held_out=held_out)


def _keys(edges: Relation, directed: Collection[str]) -> np.ndarray:
    ordered = edges.src_type != edges.dst_type or is_directed(edges.name, directed)
    ends = (edges.src, edges.dst) if ordered else np.sort([edges.src, edges.dst], axis=0)
    return ends[0].astype(np.int64) << 32 | ends[1]


def end_graph(data: GraphData, end: int, directed: Collection[str], listed: list[str]) -> GraphData:
    """The graph up to `end`, with the held-out links that are new and join two of its nodes.

    Later nodes would steer training even as wrong answers. And to score a repeated link, training
    would have to lose the earlier one.
    """
    data, held_out = up_to(data, end, listed), {}
    seen = [_keys(edges, directed) for edges in data.relations]
    for split, edges in data.held_out.items():  # validation comes first
        new = []
        for number, relation in enumerate(data.relations):
            keys = _keys(own := edges.of(number, relation), directed)
            new.append(own.take(~np.isin(keys, seen[number])))
            seen[number] = np.append(seen[number], keys)
        held_out[split] = HeldOutEdges.joined(new)
    return replace(data, held_out=held_out)
