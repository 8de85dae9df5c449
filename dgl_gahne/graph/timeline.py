"""Time in a graph. A time is an int64 count of microseconds since 1970, in UTC."""

from dataclasses import dataclass

import numpy as np

DAY = 86_400_000_000
ALWAYS, NEVER = -(1 << 62), 1 << 62  # since when something undated exists; and what never does
# Dated data keeps a record among its encoders, under a key that no node type can have:
#   end        the last time that training may read
#   validated  that of the last training or validation label. Earlier releases did not record it
#   horizon    that of `Period`. They did not record it either
#   latest     the last time in the data
#   labelled   the type whose labels are dated, or None
#   relations  those that had an edge by `end`
#   by_date    whether the links after `end` are held out
DATES = ""


def date_text(time: int) -> str:
    return str(np.datetime64(time, "us")).removesuffix(".000000").removesuffix("T00:00:00")


@dataclass(frozen=True)
class Period:
    """The times that matter to a graph with dated labels."""

    now: int  # nodes are embedded as of this time
    training_edges: int  # those of the training period, so that later ones decide no default
    horizon: int | None = None  # how long after its time a label is known. None: it is no input
    first_predicted: int = 0  # label rows before this one get no prediction


@dataclass(frozen=True)
class Timeline:
    """The dates of a prepared graph with dated labels. None stands for undated."""

    period: Period
    edge_times: tuple[np.ndarray | None, ...]  # as `Adjacency.sources`; rising within each node
    node_times: tuple[np.ndarray | None, ...]  # for each type


@dataclass(frozen=True)
class HistorySpec:
    """How a model reads the past."""

    half_lives: tuple[float, ...]  # rising
    node_type: int  # the labelled one
    width: int  # of a node's history
