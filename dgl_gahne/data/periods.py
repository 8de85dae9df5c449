"""Cuts dated data at a time: what exists by then, and where the latest share of it starts."""

from dataclasses import replace

import numpy as np

from dgl_gahne.graph.data import GraphData, HeldOutEdges, Labels, NodeSet, Relation
from dgl_gahne.graph.timeline import ALWAYS, NEVER


def start_of_latest(times: np.ndarray, share: float) -> int:
    """The time from which about this share follows. One time is never parted, and the earliest
    always stays before it. NEVER if there is no such time.
    """
    distinct, counts = np.unique(times, return_counts=True)
    if share <= 1e-9 or len(distinct) < 2:
        return NEVER
    later = len(times) - counts.cumsum()[:-1]
    return int(distinct[1 + np.abs(later - share * len(times)).argmin()])


def with_node_times(edges: Relation, nodes: dict[str, NodeSet]) -> Relation:
    """An edge exists once both of its ends do."""
    ends = (nodes[edges.src_type].time, edges.src), (nodes[edges.dst_type].time, edges.dst)
    times = [own[numbers] for own, numbers in ends if own is not None]
    times += [] if edges.time is None else [edges.time]
    return replace(edges, time=np.maximum.reduce(times)) if times else edges


def latest_time(data: GraphData) -> int:
    times = [each.time for each in data.nodes.values()] + [each.time for each in data.relations]
    times.append(data.labels.times if data.labels else None)
    return max(
        (int(each.max(initial=ALWAYS)) for each in times if each is not None), default=ALWAYS
    )


def first_edges(data: GraphData, name: str) -> np.ndarray:
    """[the type's nodes]: the time of each one's first edge, or NEVER."""
    first = np.full(data.nodes[name].count, NEVER)
    for edges in data.relations:
        for end, nodes in ((edges.src_type, edges.src), (edges.dst_type, edges.dst)):
            if end == name:
                np.minimum.at(first, nodes, ALWAYS if edges.time is None else edges.time)
    return first


def first_seen(data: GraphData, name: str) -> np.ndarray:
    """[the type's nodes]: their own times, or else those of their first edges or labels."""
    if (own := data.nodes[name].time) is not None:
        return own
    first = first_edges(data, name)
    labels = data.labels
    if labels and labels.node_type == name and labels.nodes is not None:
        assert labels.times is not None
        np.minimum.at(first, labels.nodes, labels.times)
    return first


def edges_up_to(edges: Relation, end: int) -> Relation:
    return edges if edges.time is None else edges.take(edges.time <= end)


def _some_nodes(nodes: NodeSet, kept: np.ndarray) -> NodeSet:
    return (
        nodes
        if kept.all()
        else replace(
            nodes,
            count=int(kept.sum()),
            ids=None if nodes.ids is None else nodes.ids.filter(kept),
            features=None if nodes.features is None else nodes.features[kept],
            sparse={name: matrix[kept] for name, matrix in nodes.sparse.items()},
            time=None if nodes.time is None else nodes.time[kept],
        )
    )


def _labels_up_to(labels: Labels, end: int, numbers: np.ndarray) -> Labels:
    if labels.nodes is None or labels.times is None:
        return labels.take(numbers >= 0)
    nodes = numbers[labels.nodes]
    return replace(labels, nodes=nodes).take((nodes >= 0) & (labels.times <= end))


def up_to(data: GraphData, end: int, listed: list[str]) -> GraphData:
    """The data as it was at `end`. The undated nodes of the `listed` types have always been there.

    Held-out edges stay if both of their ends do.
    """
    nodes, numbers = {}, {}
    for name, own in data.nodes.items():
        stays = own.time is None and name in listed
        kept = np.ones(own.count, bool) if stays else first_seen(data, name) <= end
        nodes[name] = _some_nodes(own, kept)
        numbers[name] = np.where(kept, kept.cumsum(dtype=np.int32) - 1, -1)

    def renumbered(edges: Relation) -> Relation:
        src, dst = numbers[edges.src_type][edges.src], numbers[edges.dst_type][edges.dst]
        return replace(edges, src=src, dst=dst).take((src >= 0) & (dst >= 0))

    held_out = {
        split: HeldOutEdges.joined(
            [renumbered(edges.of(*each)) for each in enumerate(data.relations)]
        )
        for split, edges in data.held_out.items()
    }
    relations = [renumbered(edges_up_to(edges, end)) for edges in data.relations]
    labels = data.labels and _labels_up_to(data.labels, end, numbers[data.labels.node_type])
    return replace(data, nodes=nodes, relations=relations, labels=labels, held_out=held_out)
