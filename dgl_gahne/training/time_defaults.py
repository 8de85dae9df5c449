"""What dated data allows, and the inputs of a network on dated labels."""

from dataclasses import replace

import numpy as np

from dgl_gahne.config.registry import MODELS
from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.timeline import DATES
from dgl_gahne.sampling.history import hop_width
from dgl_gahne.tasks.base import Task


def refuse_the_future(config: Config, graph: PreparedGraph, task: Task | None) -> None:
    """Refuse the settings under which later data would reach an earlier prediction."""
    model = config.model
    if getattr(config.data, "as_of", None):
        raise GahneError("data.as_of is for `gahne embed`. For training, set `data.split`.")
    if DATES in graph.encoders and graph.labels and task and task.paired_types:
        raise GahneError(
            "Dated links are split by date only in data without labels. Set data.labels=null to "
            "train on the links, or leave `task` out to train on the labels."
        )
    if graph.timeline is None:
        return
    if not MODELS[model.name].reads_time:
        raise GahneError(
            f"model.name: {model.name} reads all edges, whatever their dates, and the labels are "
            "dated. Use gahne, or take `time` out of the config."
        )
    if model.order > 1:
        raise GahneError("model.order: dated labels take only 1. Raise model.layers instead.")
    if model.inputs == "structure":
        raise GahneError(
            "model.inputs: structure is computed from all edges, and would show a dated label its "
            "future. Set it to learned or mean."
        )
    if model.label_share not in (0, "auto"):
        raise GahneError(
            "model.label_share: these inputs are computed from all training labels, later ones "
            "too. Leave it out, and set data.labels.horizon to read earlier labels."
        )


def known_label_codes(task: Task) -> np.ndarray | None:
    """None unless the config says when a label is known."""
    timeline = task.graph.timeline
    return None if timeline is None or timeline.period.horizon is None else task.label_codes()


def dated_plan(task: Task) -> InputPlan:
    """No type borrows a mean over all its neighbours. Dated nodes learn no rows, since those that
    matter come after training.
    """
    graph, learns = task.graph, task.config.model.inputs == "learned"
    assert graph.timeline is not None
    pairs = enumerate(zip(graph.widths, graph.timeline.node_times, strict=True))
    types = tuple(t for t, (width, times) in pairs if learns and not width and times is None)
    plan = graph.plan_inputs(borrow=False).with_structure(hop_width(known_label_codes(task)))
    return replace(plan, also_learned=types, timed=True)
