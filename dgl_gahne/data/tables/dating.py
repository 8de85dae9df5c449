"""Finishes a graph from dated tables: its split, its training period, its features and its end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dgl_gahne.config.tables import TablesData
from dgl_gahne.data import periods
from dgl_gahne.data.link_dates import end_graph, link_dates, with_later_links
from dgl_gahne.data.tables.dated_labels import dated_labels, describe_dates, horizon_of, split_dates
from dgl_gahne.data.tables.edges import Part, merge
from dgl_gahne.data.tables.ids import NodeIndex
from dgl_gahne.data.tables.target import Target
from dgl_gahne.data.tables.times import time_of
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import (
    NO_SPLIT,
    TEST,
    TRAIN,
    VALID,
    WARNING,
    GraphData,
    Labels,
    NodeSet,
    Relation,
)
from dgl_gahne.graph.timeline import ALWAYS, DATES, NEVER, Period, date_text

# Gives a node type its features and returns their records, fitted where a mask [nodes] is true.
Encode = Callable[[np.ndarray | None], list[dict[str, Any]]]
_FEW_SEE_AN_EDGE = 0.1  # of the training rows


def _key(edges: Relation) -> list[str]:
    return [edges.src_type, edges.name, edges.dst_type]


def _links(data: GraphData) -> int:
    return sum(len(edges.src) for edges in data.held_out.values())


def _with_rows_for_all(labels: Labels, count: int, time: int) -> Labels:
    """After its own rows, one without a label for each node."""

    def longer(array: np.ndarray, value: Any) -> np.ndarray:
        return np.concatenate([array, np.full((count, *array.shape[1:]), value, array.dtype)])

    assert labels.nodes is not None and labels.times is not None
    return replace(
        labels,
        values=longer(labels.values, False if labels.multi_label else -1),
        split=longer(labels.split, NO_SPLIT),
        numbers=None if labels.numbers is None else longer(labels.numbers, np.nan),
        nodes=longer(labels.nodes, np.arange(count)),
        times=longer(labels.times, time),
    )


@dataclass
class Dating:
    """Features wait here until the split has shown which rows their encoders may be fitted on."""

    config: TablesData
    trained: dict[str, Any] | None  # for a trained model, its record of DATES
    notes: list[str]
    waiting: dict[str, Encode] = field(default_factory=dict)

    def _labelled_type(self) -> str | None:
        """If the labels are dated."""
        if (labels := self.config.labels) is None:
            return self.trained.get("labelled") if self.trained else None
        table = self.config.nodes.get(labels.type)
        return labels.type if labels.time or (table and table.time) else None

    def _labels(self, target: Target | None, index: NodeIndex, nodes: NodeSet) -> Labels:
        config = self.config
        if target:
            return dated_labels(target, config.split, index, nodes.time, config.numeric_labels)
        if config.labels and config.labels.horizon is not None:
            self.notes.append("the model reads earlier labels, and now has to do without them")
        none = np.empty(0, np.int32)
        return Labels(index.node_type, [], none, none, None, none, none.astype(np.int64))

    def _end_of_given_split(self, parts: list[Part]) -> int:
        held = [e for part, e in parts if part != TRAIN and e.time is not None and len(e.time)]
        start = min((int(np.asarray(edges.time).min()) for edges in held), default=NEVER)
        keys = list(map(_key, held))
        times = (e.time for part, e in parts if part == TRAIN and _key(e) in keys)
        last = max((int(t.max(initial=ALWAYS)) for t in times if t is not None), default=ALWAYS)
        if start == NEVER:
            return NEVER
        if last <= start:
            return max(last, start - 1)
        self.notes.append(
            "split: training edges are later than edges that are scored, so the scores have seen "
            "the future. Take `split` out of the edges for a split by date"
        )
        return NEVER

    def _link_dates(self, data: GraphData) -> tuple[int, int] | None:
        given = split_dates(self.config.split)
        dates = link_dates(data, *given)
        if _links(self._ended(with_later_links(data, *dates), dates[0] - 1)):
            self.notes.append(
                f"links are split by date: {describe_dates(*dates)} (data.split.valid_from, "
                "test_from)"
            )
            return dates
        problem = "No later edge is a new link between two earlier nodes"
        if given != (None, None):
            raise GahneError(f"data.split: {problem}, so none can be scored. Check the dates.")
        self.notes.append(f"{problem}, so links are held out at random, and not by date")
        return None

    def _ended(self, data: GraphData, end: int) -> GraphData:
        return end_graph(data, end, self.config.directed, list(self.config.nodes))

    def _encode(self, data: GraphData, end: int) -> None:
        for name, encode in self.waiting.items():
            fits = self.trained is None and end < NEVER
            if records := encode(periods.first_seen(data, name) <= end if fits else None):
                data.encoders[name] = records

    def _relations_of_training(self, parts: list[Part], end: int) -> list[Part]:
        """A relation that begins later would change the model's shape, and has no weights."""
        if self.trained:
            known = self.trained["relations"]
        else:
            known = [_key(e) for _, e in parts if len(periods.edges_up_to(e, end).src)]
        later = {e.name for _, e in parts if e.time is not None and _key(e) not in known}
        if later:
            self.notes.append(f"left out, with no edge in training: {', '.join(sorted(later))}")
        kept = [(part, e) for part, e in parts if e.time is None or _key(e) in known]
        if not kept:
            raise GahneError("No edge is dated within the training period. Check `data.split`.")
        return kept

    def _note_undated(self, data: GraphData, labelled: str | None) -> None:
        config = self.config
        names = [n for n, table in config.nodes.items() if table.features and not table.time]
        always = [f"the features of {name}" for name in names]
        always += [f"the relation {edges.name}" for edges in data.relations if edges.time is None]
        if always:
            self.notes.append(f"undated, and so taken as known at any time: {', '.join(always)}")
        if config.labels and labelled is None:
            self.notes.append(
                "the labels have no time, so each prediction sees all edges. If a label is about "
                "what comes after some date, set data.labels.time"
            )
        elif config.labels and config.labels.horizon is None:
            self.notes.append(
                "earlier labels are no inputs. To use them, set data.labels.horizon to the days "
                "after its time by which a label is known"
            )

    def _warnings(self, data: GraphData, by_date: bool) -> Iterator[str]:
        """Of settings that give another training than the user will expect."""
        split, table, labels = self.config.split, self.config.labels, data.labels
        if table and labels and labels.times is not None and not table.time:
            sees = periods.first_edges(data, table.type) <= labels.times
            if (sees := sees[labels.split == TRAIN]).mean() < _FEW_SEE_AN_EDGE:
                yield (
                    f"Only {sees.sum():,} of the {len(sees):,} training rows see an edge, since "
                    f"each {table.type} is predicted at its own time. If the labels are of a later "
                    "time, give it in data.labels.time."
                )
        links = data.held_out.get("test")
        if split.test_from and not (TEST in labels.split if labels else links and len(links.src)):
            yield f"The test is empty, as data.split.test_from is too late: {split.test_from}."
        if by_date and split.model_dump(include={"train", "valid", "test"}, exclude_defaults=True):
            yield (
                "The shares in data.split have no effect on dated links. Set "
                "data.split.valid_from and test_from instead."
            )

    def _period(self, data: GraphData, now: int, end: int, as_of: bool) -> GraphData:
        labels, table = data.labels, self.config.labels
        assert labels is not None
        nodes = data.nodes[labels.node_type]
        first, everyone = 0, not len(labels.split) or (as_of and table and table.time)
        if everyone:
            first, labels = len(labels.split), _with_rows_for_all(labels, nodes.count, now)
            if labels.times is not None and nodes.time is not None and not (table and table.time):
                labels.times = nodes.time
        edges = 2 * sum(len(periods.edges_up_to(each, end).src) for each in data.relations)
        period = Period(now, edges, horizon_of(table.horizon if table else None), first)
        why = "" if as_of else ", the latest time in the data"
        self.notes.append(f"nodes are embedded as of {date_text(now)}{why}")
        return replace(data, labels=labels, period=period)

    def finish(
        self,
        nodes: dict[str, NodeSet],
        parts: list[Part],
        target: Target | None,
        indexes: dict[str, NodeIndex],
    ) -> GraphData:
        config, labelled = self.config, self._labelled_type()
        as_of, dates, end = time_of(config.as_of, "data.as_of"), None, NEVER
        parts = [(part, periods.with_node_times(edges, nodes)) for part, edges in parts]
        if as_of is not None:  # whatever is known by then is in the graph
            parts = [(TRAIN, e) for part, e in parts if part == TRAIN or e.time is not None]
        data, validated = GraphData(nodes, merge(parts)[0], None), NEVER
        if labelled:
            data.labels = labels = self._labels(target, indexes[labelled], nodes[labelled])
            if labels.times is not None and TRAIN in labels.split:
                end = int(labels.times[labels.split == TRAIN].max())
                validated = int(labels.times[labels.split == VALID].max(initial=end))
        elif target:
            index = indexes[target.config.type]
            data.labels = target.labels(config.split, index, config.numeric_labels)
        elif any(part != TRAIN for part, _ in parts):
            end = self._end_of_given_split(parts)
        elif as_of is None and not config.labels and (dates := self._link_dates(data)):
            end = dates[0] - 1
        latest = periods.latest_time(data)
        data.relations, data.held_out = merge(self._relations_of_training(parts, end))
        self._encode(data, end)
        self._note_undated(data, labelled)
        if by_date := not labelled and end < NEVER:
            data = with_later_links(data, *dates) if dates else data
            later, data = _links(data), self._ended(data, end)
            self.notes.append(
                f"the graph ends before the scored links: of {later:,} later ones, the "
                f"{_links(data):,} that are new and join earlier nodes are scored. "
                "`gahne embed --as-of` brings in the later data"
            )
        elif as_of is not None:
            data = periods.up_to(data, as_of, list(config.nodes))
            if not any(len(edges.src) for edges in data.relations):
                raise GahneError(f"The graph has no edge as of {date_text(as_of)}.")
        if self.trained is None and as_of is None:
            self.notes += [WARNING + each for each in self._warnings(data, by_date)]
        if labelled:
            data = self._period(data, latest if as_of is None else as_of, end, as_of is not None)
        data.encoders[DATES] = {
            "end": min(end, latest) if labelled else periods.latest_time(replace(data, nodes={})),
            "validated": validated,
            "horizon": data.period and data.period.horizon,
            "latest": latest,
            "labelled": labelled,
            "relations": list(map(_key, data.relations)),
            "by_date": by_date,
        }
        return replace(data, notes=list(dict.fromkeys(self.notes)))
