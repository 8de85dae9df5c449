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


def _new_links(edges: Relation, start: int, stop: int, ordered: bool) -> Relation:
    """Those that first appear in [start, stop). One that the graph has is nothing to predict."""
    if edges.time is None:
        return edges.take(slice(0))
    ends = (edges.src, edges.dst) if ordered else np.sort([edges.src, edges.dst], axis=0)
    keys = ends[0].astype(np.int64) << 32 | ends[1]
    within = np.flatnonzero((edges.time >= start) & (edges.time < stop))
    return edges.take(within[~np.isin(keys[within], keys[edges.time < start])])


def split_links(
    data: GraphData, dates: tuple[int, int], directed: Collection[str], listed: list[str]
) -> GraphData:
    """Without the nodes that come later, since even as wrong answers they would steer training."""
    held_out = {}
    for split, start, stop in (("valid", *dates), ("test", dates[1], NEVER + 1)):
        if split == "test" or start < stop:  # without a period, validation links are drawn
            held_out[split] = HeldOutEdges.joined(
                [
                    _new_links(
                        r, start, stop, r.src_type != r.dst_type or is_directed(r.name, directed)
                    )
                    for r in data.relations
                ]
            )
    return up_to(replace(data, held_out=held_out), dates[0] - 1, listed)
