"""Finds a feature or a relation that gives the label away, from training labels alone.

An input gives a class away when one simple rule tells that class from all others almost without
error. There are two rules. Some values or neighbours *mark* the class: the other nodes that share
them are of it. Or the class fills one range of a number.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from dgl_gahne.graph.data import TRAIN, Labels
from dgl_gahne.graph.prepared import Adjacency, PreparedGraph
from dgl_gahne.ops.indices import spans

_MOST_NODES, _FEWEST_NODES = 10_000, 500
_MOST_CELLS, _MOST_EDGES = 4_000_000, 4_000_000  # over all features, over all relations
_SMALLEST_CLASS = 10  # a smaller one is told apart by chance too often
_TOLERANCE = 0.03  # errors, as a share of the class or of the rest, whichever is smaller
_PURITY = 0.95
_LEAST_SHARE = 0.2  # of the classes or nodes. Among many classes, a few are honestly easy to tell
_RANGE = (0.01, 0.99)  # quantiles, so that a few strays do not stretch it


@dataclass(frozen=True)
class Leak:
    """An input that gives some classes away."""

    kind: str  # "feature" or "relation"
    name: str
    classes: list[str | int]  # those that it gives away


def _draw(labels: Labels, most: int) -> tuple[np.ndarray, sparse.csc_array]:
    """Training nodes, and [nodes, classes] with 1 where a node is of a class."""
    nodes = np.flatnonzero(labels.split == TRAIN)
    nodes = np.sort(np.random.default_rng(0).choice(nodes, min(most, len(nodes)), replace=False))
    values = labels.values[nodes]
    rows, classes = np.nonzero(values) if labels.multi_label else (np.arange(len(nodes)), values)
    return nodes, _indicator(rows, classes, (len(nodes), len(labels.classes))).tocsc()


def _indicator(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape).sign()


def _has_values(rows: np.ndarray, values: np.ndarray, nodes: int) -> sparse.csr_array:
    distinct, columns = np.unique(values, return_inverse=True)
    return _indicator(rows, columns, (nodes, len(distinct)))


def _marking_errors(has: sparse.csr_array, truth: sparse.csc_array) -> np.ndarray:
    """[classes]; `has` is [nodes, values]. Each node is judged by the others, never by itself."""
    sizes, shared = truth.sum(axis=0), (has.T @ truth).tocoo()  # [values, classes]
    others = has.sum(axis=0)[shared.row] - 1

    def marked(alike: np.ndarray, least: np.ndarray | int) -> sparse.csr_array:
        marks = (others >= least) & (alike >= _PURITY * others)
        return (has @ _indicator(shared.row[marks], shared.col[marks], shared.shape)).sign()

    errors = []
    # Many small groups may cover a class; or one large group, amid small ones pure by chance.
    for least in (2, sizes[shared.col] / 4):
        inside, outside = marked(shared.data - 1, least), marked(shared.data, least)
        missed = sizes - (inside * truth).sum(axis=0)
        errors.append(missed + outside.sum(axis=0) - (outside * truth).sum(axis=0))
    return np.minimum(*errors)


def _feature_errors(cells: np.ndarray, truth: sparse.csc_array) -> np.ndarray:
    """[classes]; `cells` is [nodes, the columns that one feature became]."""
    frame = pd.DataFrame(cells, dtype=np.float32)  # SciPy's ranks take half a second to import
    first, last = (frame.rank(method=method).to_numpy(np.int32) for method in ("min", "max"))
    rows, columns = np.nonzero((cells != 0) & (last > first))
    values = columns * len(cells) + first[rows, columns]
    errors = _marking_errors(_has_values(rows, values, len(cells)), truth)
    for index, members in enumerate(np.split(truth.indices, truth.indptr[1:-1])):
        if len(members) >= _SMALLEST_CLASS:
            low = np.quantile(first[members], _RANGE[0], axis=0, method="lower")
            high = np.quantile(last[members], _RANGE[1], axis=0, method="higher")
            within = ((first[members] >= low) & (last[members] <= high)).sum(axis=0)
            wrong = (len(members) - within) + (high - low + 1 - within)
            errors[index] = min(errors[index], wrong.min())
    return errors


def _neighbours(adjacency: Adjacency, nodes: np.ndarray, most_each: int) -> sparse.csr_array:
    starts = adjacency.indptr[nodes]
    taken = np.minimum(adjacency.indptr[nodes + 1] - starts, most_each)
    edges = spans(starts, taken)
    rows = np.repeat(np.arange(len(nodes)), taken)
    return _has_values(rows, adjacency.sources[edges], len(nodes))


def _given_away(errors: np.ndarray, truth: sparse.csc_array, labels: Labels) -> list[str | int]:
    sizes = truth.sum(axis=0)
    smaller = np.minimum(sizes, truth.shape[0] - sizes)
    found = (smaller >= _SMALLEST_CLASS) & (errors <= _TOLERANCE * smaller)
    few = found.sum() < _LEAST_SHARE * (smaller >= _SMALLEST_CLASS).sum()
    if few and sizes[found].sum() < _LEAST_SHARE * sizes.sum() and not labels.multi_label:
        return []
    return [labels.classes[index] for index in np.flatnonzero(found)]


def _candidates(graph: PreparedGraph, labels: Labels) -> Iterator[Leak]:
    node_type = graph.schema.type_number(labels.node_type)
    if width := graph.widths[node_type]:
        nodes, truth = _draw(labels, min(_MOST_NODES, max(_FEWEST_NODES, _MOST_CELLS // width)))
        cells = graph.spaces[node_type].table[nodes].astype(np.float32)
        columns = graph.feature_spans.get(labels.node_type) or {"(all)": [0, width]}
        for name, (start, stop) in columns.items():
            if name in graph.sparse[node_type]:
                errors = _marking_errors(
                    sparse.csr_array(graph.sparse[node_type][name][nodes] != 0, dtype="f"), truth
                )
                yield Leak("feature", name, _given_away(errors, truth, labels))
            elif stop > start:
                errors = _feature_errors(cells[:, start:stop], truth)
                yield Leak("feature", name, _given_away(errors, truth, labels))

    nodes, truth = _draw(labels, _MOST_NODES)
    etypes = [
        (index, etype) for index, etype in enumerate(graph.schema.etypes) if etype.dst == node_type
    ]
    for index, etype in etypes:
        most_each = max(1, _MOST_EDGES // (len(etypes) * len(nodes)))
        errors = _marking_errors(_neighbours(graph.adjacency[index], nodes, most_each), truth)
        name = graph.schema.channels[etype.channel].relation
        yield Leak("relation", name, _given_away(errors, truth, labels))


def find_leaks(graph: PreparedGraph) -> list[Leak]:
    """Among the labelled type's own features and relations, on a bounded sample."""
    if graph.labels is None or not (graph.labels.split == TRAIN).any():
        return []
    rows, count = graph.labels.nodes, len(graph.labels.split)
    if rows is not None and not np.array_equal(rows, np.arange(count)):
        return []  # with several rows a node, its own inputs would seem to mark its class
    return [leak for leak in _candidates(graph, graph.labels) if leak.classes]
