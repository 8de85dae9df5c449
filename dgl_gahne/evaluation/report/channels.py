"""The report's table of what a network leans on: its channels, or its meta-paths."""

from dgl_gahne.evaluation.report.charts import Cell, Section
from dgl_gahne.evaluation.report.scores import first_split, some_of
from dgl_gahne.evaluation.report.silencing import convolutions, silence_channels
from dgl_gahne.graph.data import VALID
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.nn.aggregators import Attention
from dgl_gahne.tasks.labelled import LabelTask

_LEAST_FULL_BAR = 0.01  # of loss, so that changes which round to zero do not look large


def _add_effects(section: Section, model: NetworkModel, task: LabelTask) -> None:
    split, nodes = first_split(model.graph, VALID)
    if (measured := silence_channels(model, task, nodes)) is None:
        section.explanation = "The model is too large for a quick measure of each channel's effect."
        return
    score, title, form = task.main_score
    unit, factor, change = (", points", 100, "+.1f") if "%" in form else ("", 1, "+.3g")
    intact, without = measured.intact, measured.without
    rise = {t: scores["loss"] - intact["loss"] for t, scores in without.items()}
    largest = max(_LEAST_FULL_BAR, *map(abs, rise.values()))
    neighbours = f"up to {measured.fanout} sampled" if measured.fanout else "all"
    section.explanation = (
        "The change when one channel's output is set to zero in every layer of the trained "
        "model: the more the loss rises, the more the model leans on that channel. Label inputs "
        "are left out. The whole-graph branch and any structure inputs still see its edges, so "
        f"this is less than losing the relation. On {some_of(measured.nodes, len(nodes), split)} "
        f"with {neighbours} neighbours a relation: loss {intact['loss']:.4f}, "
        f"{title} {intact[score]:{form}}."
    )
    if len(rise) < (count := len(section.rows)):
        section.explanation += f" Listed: the {len(rise)} of {count:,} with the largest output."
    section.header = [*section.header, "Change in loss", f"Change in {title}{unit}"]
    section.rows = [
        [
            *section.rows[t],
            Cell.number(rise[t], "+.4f", rise[t] / largest),
            Cell.number(factor * (without[t][score] - intact[score]), change),
        ]
        for t in sorted(rise, key=lambda t: -rise[t])
    ]


def channel_table(model: NetworkModel, task: LabelTask | None) -> Section | None:
    graph, network = model.graph, model.network
    if convolutions(network):
        pairs = zip(graph.schema.channels, graph.edge_counts, strict=True)
        title, header = "Relations", ["Channel", "Edges"]
        rows = [[Cell(channel), Cell.number(edges, ",")] for channel, edges in pairs]
    elif attended := network.attends_to():
        title, header, rows = f"{attended[0]}s", [attended[0]], [[Cell(n)] for n in attended[1]]
    else:
        return None
    shares = [m.shares.tolist() for m in network.modules() if isinstance(m, Attention)]
    header += [f"μ, layer {layer + 1}" for layer in range(len(shares))]
    rows = [[*row, *(Cell.number(mu[t], ".3f") for mu in shares)] for t, row in enumerate(rows)]
    section = Section(title, "", header, rows)
    if convolutions(network) and task:
        _add_effects(section, model, task)
    elif convolutions(network):
        section.explanation = "A channel's effect is measured only in a model trained on labels."
    if shares:
        section.explanation += (
            " μ is the stored attention weight, which adds up to 1 in each layer."
        )
    return section
