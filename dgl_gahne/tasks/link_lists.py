"""The bilinear model's examples: a node that asks along one edge type, with all its answers.

The softmax's sum over the wrong nodes is the costly part, and a list's answers share it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.ops.indices import distinct, spans
from dgl_gahne.tasks.link_head import NEVER

_LONGEST_LIST = 4096  # a hub's answers are cut into several, or it would decide a whole step
_LISTS_IN_GROUP = 512  # that share their wrong nodes
_SHARE_FROM_ANSWERS = 0.5  # of those; the others are drawn uniformly
_PADDED_TO = 128  # wrong nodes, since a CPU compiles its product anew for each shape


@dataclass
class Group:
    """Lists whose answers are of one type. Nodes have their global numbers."""

    nodes: Tensor  # [lists]: who asks
    etypes: Tensor  # [lists]
    weights: Tensor  # [lists]: of each of its answers in the loss
    penalties: Tensor  # [lists]: of the asking node's row
    log_sizes: Tensor  # [lists]: of its number of answers
    lists: Tensor  # [answers]
    answers: Tensor  # [answers]
    drawn: Tensor  # [wrong nodes]
    offsets: Tensor  # [wrong nodes]: minus the logarithm of the chance to be drawn
    spared: Tensor  # places in the flat [lists, wrong nodes] of an answer, or of the node itself
    own_rivals: Tensor  # the lists in which the asking node is always a wrong one


def _balanced(graph: PreparedGraph, etypes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[lists]: √n, scaled so that the lists from one type to another add up to their links.

    √n lies between counting links alike, where hubs decide, and counting nodes alike. Unscaled,
    a few users with long lists would count for little beside their many items.
    """
    kinds = np.array([e.src * len(graph.counts) + e.dst for e in graph.schema.etypes])[etypes]
    links, roots = np.bincount(kinds, sizes), np.bincount(kinds, np.sqrt(sizes))
    return np.asarray(np.sqrt(sizes) * links[kinds] / roots[kinds])


def _cut(graph: PreparedGraph, linked: Sequence[Any], etypes: Sequence[int]) -> np.ndarray:
    """[3, lists]: who asks, along which edge type, and for how many answers."""
    columns = [np.empty((3, 0), int)]
    for number in etypes:
        sizes = np.diff(linked[number].indptr)
        pieces = -(-sizes // _LONGEST_LIST)
        nodes = np.repeat(np.arange(len(sizes)), pieces)
        own = np.minimum(sizes[nodes] - _LONGEST_LIST * spans(0 * pieces, pieces), _LONGEST_LIST)
        nodes += graph.offsets[graph.schema.etypes[number].dst]
        columns.append(np.stack([nodes, np.full(len(nodes), number), own]))
    return np.concatenate(columns, axis=1)


class AnswerLists:
    """Deals the lists of the predicted relations to steps.

    Args:
        linked: For each edge type, as `PreparedGraph.linked`.
        rivals_itself: For each edge type, whether a node must learn that it is not its own answer.

    Attributes:
        other_penalties: [nodes], the weights in the penalty of the lists that are not predicted,
            or None. Rows that cost nothing would learn their neighbours' links by heart.
    """

    def __init__(
        self, graph: PreparedGraph, linked: Sequence[Any], rivals_itself: Sequence[bool]
    ) -> None:
        assert graph.links is not None
        schema, relations = graph.schema, graph.links.relations
        is_predicted = np.isin([schema.relation_of[e.channel] for e in schema.etypes], relations)
        predicted, others = (np.flatnonzero(is_predicted == each).tolist() for each in (1, 0))
        self._nodes, self._etypes, self._sizes = _cut(graph, linked, predicted)
        self._starts = self._sizes.cumsum() - self._sizes
        self._answers = np.concatenate(
            [linked[n].indices + int(graph.offsets[schema.etypes[n].src]) for n in predicted]
        )
        weights = _balanced(graph, self._etypes, self._sizes)
        self._weights = weights / weights.sum()
        self.other_penalties: Tensor | None = None
        nodes, etypes, sizes = _cut(graph, linked, others)
        if len(nodes):
            sums = np.bincount(nodes, _balanced(graph, etypes, sizes), graph.num_nodes)
            self.other_penalties = torch.from_numpy(sums / weights.sum()).float()
        self._offsets, self._rivals_itself = graph.offsets, np.array(rivals_itself)
        self._answer_types = np.array([etype.src for etype in schema.etypes])
        self._position = np.full(graph.num_nodes, -1)
        self._order: tuple[list[int], np.ndarray] = [], np.empty(0, int)

    def step(self, seed: int, step: int, steps_in_pass: int) -> Iterator[np.ndarray]:
        """The lists of each group. Steps count from the start, and a pass has every list once."""
        key = [seed, step // steps_in_pass]
        if key != self._order[0]:
            self._order = key, np.random.default_rng(key).permutation(len(self._nodes))
        dealt = self._order[1][step % steps_in_pass :: steps_in_pass]
        # The lists of a relation stay together, so that their answers are hard wrong nodes.
        dealt = dealt[np.argsort(self._etypes[dealt], kind="stable")]
        types = self._answer_types[self._etypes[dealt]]
        for own in (dealt[types == node_type] for node_type in distinct(types)):
            yield from np.split(own, range(_LISTS_IN_GROUP, len(own), _LISTS_IN_GROUP))

    def _draw(
        self, answers: np.ndarray, node_type: int, count: int, seed: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Distinct nodes of the type, and each one's chance to be among them."""
        first, stop = self._offsets[node_type : node_type + 2]
        if stop - first <= count:
            return np.arange(first, stop), np.ones(stop - first)
        random, hard = np.random.default_rng(seed), int(count * _SHARE_FROM_ANSWERS)
        picked = answers[random.integers(len(answers), size=hard)]
        drawn = distinct(np.append(picked, random.integers(first, stop, count - hard)))
        uses = np.bincount(self._columns(drawn, answers) + 1, minlength=len(drawn) + 1)[1:]
        missed = (1 - uses / len(answers)) ** hard * (1 - 1 / (stop - first)) ** (count - hard)
        return drawn, 1 - missed

    def _columns(self, drawn: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        self._position[drawn] = np.arange(len(drawn))
        columns = self._position[nodes]
        self._position[drawn] = -1
        return columns

    def group(self, chosen: np.ndarray, negatives: int, seed: Sequence[int]) -> Group:
        """The weights of a whole pass add up to 1."""
        nodes, etypes, sizes = self._nodes[chosen], self._etypes[chosen], self._sizes[chosen]
        answers = self._answers[spans(self._starts[chosen], sizes)].astype(np.int64)
        each = np.arange(len(chosen))
        lists = np.repeat(each, sizes)
        drawn, chances = self._draw(answers, self._answer_types[etypes[0]], negatives, seed)
        columns = self._columns(drawn, np.append(answers, nodes))
        padding = 0, -len(drawn) % _PADDED_TO
        offsets = np.pad(-np.log(chances), padding, constant_values=NEVER).astype(np.float32)
        spared = (np.append(lists, each) * len(offsets) + columns)[columns >= 0]
        own_rivals = self._rivals_itself[etypes]
        own_rivals[lists[answers == nodes[lists]]] = False
        weights, penalties = ((self._weights[chosen] / n).astype(np.float32) for n in (sizes, 1))
        of_lists = nodes, etypes, weights, penalties, np.log(sizes, dtype=np.float32)
        wrong = np.pad(drawn, padding, "edge"), offsets, spared, np.flatnonzero(own_rivals)
        return Group(*map(torch.from_numpy, (*of_lists, lists, answers, *wrong)))
