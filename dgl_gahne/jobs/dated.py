"""The parts of assembling a model that only dated data has."""

from dataclasses import replace

import numpy as np

from dgl_gahne.config.schema import Config
from dgl_gahne.data.tables.times import time_of
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.timeline import DATES, HistorySpec, date_text
from dgl_gahne.models.base import ModelSpec
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.devices import place
from dgl_gahne.sampling.dated import DatedSampler, label_moments
from dgl_gahne.sampling.first_hop import Features
from dgl_gahne.sampling.history import History, half_lives
from dgl_gahne.tasks.base import Task
from dgl_gahne.training.time_defaults import known_label_codes


def _history(spec: ModelSpec, task: Task, lives: tuple[float, ...]) -> tuple[History, int]:
    """And the width of its rows."""
    assert task.labelled_type is not None
    codes, dates = known_label_codes(task), spec.encoders[DATES]
    history = History(task.graph, task.labelled_type, lives, codes, dates)
    nothing = label_moments(task.graph, np.empty(0, np.int32))
    return history, history.rows(nothing, 1).shape[1]


def with_history(spec: ModelSpec, task: Task) -> ModelSpec:
    graph, labelled = task.graph, task.labelled_type
    assert labelled is not None
    lives = half_lives(graph, labelled, label_moments(graph, task.training_nodes()))
    return replace(spec, history=HistorySpec(lives, labelled, _history(spec, task, lives)[1]))


def dated_sampler(spec: ModelSpec, task: Task) -> DatedSampler:
    assert spec.history is not None
    graph, (history, width) = task.graph, _history(spec, task, spec.history.half_lives)
    if width < spec.history.width and getattr(task.config.data, "labels", None) is None:
        raise GahneError(
            "The model reads earlier labels, since it was trained with a `horizon`. Keep "
            "`data.labels`, with the labels that are known by now."
        )
    if width != spec.history.width:
        raise GahneError(
            "The model was trained with other `time` or `horizon` settings. Restore them."
        )
    features = place(Features.of(graph), task.world.device)
    return DatedSampler(graph, spec.plan, spec.config, features, history, task.config.fanouts())


def with_all_dates(config: Config, graph: PreparedGraph) -> Config | None:
    """Changed data is embedded whole. If `graph` lacks its latest links, a config with them."""
    if not graph.links_by_date:
        return None
    return config.with_values(data={"as_of": date_text(graph.encoders[DATES]["latest"])})


def check_as_of(spec: ModelSpec, config: Config) -> None:
    as_of = time_of(getattr(config.data, "as_of", None), "data.as_of")
    dates = spec.encoders.get(DATES)
    if as_of is None or dates is None:
        return
    if spec.history is None:
        if as_of < dates["end"]:
            raise GahneError(
                f"This model holds what it learned from the edges up to {date_text(dates['end'])}, "
                f"so it cannot embed as of {date_text(as_of)}. Choose that date or a later one."
            )
        return
    last = dates.get("validated", dates["end"])
    seen = last + (dates.get("horizon") or 0)
    if as_of <= last or as_of < seen:
        say(
            "  note     The inputs end at that date, but the weights were fitted and chosen with "
            f"labels that reach up to {date_text(seen)}."
        )
