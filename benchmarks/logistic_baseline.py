"""Logistic regression on normalised neighbour rows, on the splits of a config.

    python benchmarks/logistic_baseline.py --config configs/dblp.yaml [key.path=value ...]

A node's inputs are a block for each path of one or two relations that leads to it, and a block for
its own features. The blocks' scaling, their weights and C are all chosen on validation.
"""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from dgl_gahne.config.loading import load_config
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import SPLITS, TEST, TRAIN, VALID
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.runtime import failures

STRENGTHS = (0.1, 0.3, 1, 3, 10, 30, 100, 1000)
WEIGHTS = (0, 0.25, 0.5, 1, 2)
# A path through a hub, such as a star rating, reaches most of the graph and says nothing new.
MOST_ENTRIES_A_ROW = 500


@dataclass(frozen=True)
class Choice:
    norm: str
    idf: bool
    weights: tuple[float, ...]  # of the blocks
    strength: float  # C


def _etype_matrix(graph: PreparedGraph, number: int) -> sparse.csr_matrix:
    """[nodes that the edge type leads into, nodes that it comes from]"""
    etype, edges = graph.schema.etypes[number], graph.adjacency[number]
    weights = np.ones(len(edges.sources)) if edges.weights is None else edges.weights
    shape = graph.counts[etype.dst], graph.counts[etype.src]
    matrix = sparse.csr_matrix((weights, edges.sources, edges.indptr), shape, copy=True)
    matrix.sum_duplicates()
    return matrix


def path_blocks(
    graph: PreparedGraph, node_type: int, nodes: np.ndarray
) -> dict[tuple[str, ...], sparse.csr_matrix]:
    """By the relations of a path, how often it leads from each node to each of `nodes`."""
    schema, blocks = graph.schema, {}

    def name(number: int) -> str:
        return str(schema.channels[schema.etypes[number].channel])

    for first, near in enumerate(schema.etypes):
        if near.dst == node_type:
            one_hop = blocks[name(first),] = _etype_matrix(graph, first)[nodes]
            for second, far in enumerate(schema.etypes):
                if far.dst == near.src:
                    two_hops = one_hop @ _etype_matrix(graph, second)
                    if two_hops.nnz <= MOST_ENTRIES_A_ROW * len(nodes):
                        blocks[name(first), name(second)] = two_hops
    if graph.widths[node_type]:
        space = graph.spaces[node_type]
        features = space.table[space.starts[node_type] + nodes].astype(float)
        for name, matrix in graph.sparse[node_type].items():  # in place of its projection
            features[:, slice(*graph.feature_spans[schema.node_types[node_type]][name])] = 0
            blocks[name,] = matrix[nodes]
        if features.any():
            blocks["own features",] = sparse.csr_matrix(features)
    return blocks


class Baseline:
    def __init__(self, graph: PreparedGraph) -> None:
        labels = graph.labels
        if labels is None or labels.multi_label or not np.isin(range(3), labels.split).all():
            raise GahneError(
                f"The baseline needs one class a node, in each of {', '.join(SPLITS)}."
            )
        nodes = np.flatnonzero(labels.split >= 0)
        self._split, self._targets = labels.split[nodes], labels.values[nodes]
        blocks = path_blocks(graph, graph.schema.type_number(labels.node_type), nodes)
        self.paths = list(blocks)
        # A column that no training node has gets no weight, but still counts in a row's norm.
        self._scaled = {
            (norm, idf): [
                TfidfTransformer(norm=norm, use_idf=idf).fit_transform(block)[
                    :, np.unique(block[self._split == TRAIN].indices)
                ]
                for block in blocks.values()
            ]
            for norm, idf in product(("l1", "l2"), (False, True))
        }
        self._ranks: dict[Choice, tuple[float, float]] = {}

    def score(self, choice: Choice, split: int) -> tuple[float, float]:
        """Accuracy and log loss, after fitting on the training nodes alone."""
        blocks = zip(choice.weights, self._scaled[choice.norm, choice.idf], strict=True)
        inputs = sparse.hstack([weight * block for weight, block in blocks if weight], "csr")
        fitted, scored = self._split == TRAIN, self._split == split
        model = LogisticRegression(C=choice.strength, max_iter=2000)
        model.fit(inputs[fitted], self._targets[fitted])
        chances, truth = model.predict_proba(inputs[scored]), self._targets[scored]
        known = np.isin(truth, model.classes_)
        loss = log_loss(truth[known], chances[known], labels=model.classes_)
        return float(np.mean(model.classes_[chances.argmax(axis=1)] == truth)), loss

    def _best(self, choices: Iterable[Choice]) -> Choice:
        def rank(choice: Choice) -> tuple[float, float]:
            if choice not in self._ranks:
                accuracy, loss = self.score(choice, VALID)
                self._ranks[choice] = -accuracy, loss
            return self._ranks[choice]

        return min((choice for choice in choices if any(choice.weights)), key=rank)

    def with_equal_weights(self) -> Choice:
        """The best scaling, number of hops and C."""
        by_hops = [tuple(float(len(path) <= hops) for path in self.paths) for hops in (1, 2)]
        grid = product(self._scaled, by_hops, STRENGTHS)
        return self._best(Choice(*scaling, weights, c) for scaling, weights, c in grid)

    def with_tuned_weights(self, choice: Choice) -> Choice:
        """One pass over the blocks, choosing each one's weight together with C."""
        for block in range(len(self.paths)):
            before, after = choice.weights[:block], choice.weights[block + 1 :]
            place = STRENGTHS.index(choice.strength)
            choice = self._best(
                replace(choice, weights=(*before, weight, *after), strength=strength)
                for weight, strength in product(WEIGHTS, STRENGTHS[max(place - 1, 0) : place + 2])
            )
        return choice


def report(graph: PreparedGraph) -> None:
    baseline = Baseline(graph)
    equal = baseline.with_equal_weights()
    for title, choice in {"equal": equal, "tuned": baseline.with_tuned_weights(equal)}.items():
        valid, test = (100 * baseline.score(choice, split)[0] for split in (VALID, TEST))
        print(f"{title} block weights: valid accuracy {valid:.2f}, test accuracy {test:.2f}")
        print(f"  C = {choice.strength}, {choice.norm} rows, {'with' if choice.idf else 'no'} IDF")
        for path, weight in zip(baseline.paths, choice.weights, strict=True):
            if weight:
                print(f"  {weight:<4g} {', then '.join(path)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")
    parser.add_argument("overrides", nargs="*", metavar="key.path=value")
    arguments = parser.parse_args()
    try:
        report(prepare(load_config(arguments.config, arguments.overrides).data))
    except GahneError as error:
        return failures.report(error)
    return 0


if __name__ == "__main__":
    sys.exit(main())
