"""The report's tables of what a network leans on: relations and meta-paths."""

from dgl_gahne.evaluation.markup import Html, name_cell, number_cell, section, table
from dgl_gahne.evaluation.report.scores import first_split, some_of
from dgl_gahne.evaluation.report.silencing import silence_channels
from dgl_gahne.graph.data import VALID
from dgl_gahne.models.baselines.han import Han
from dgl_gahne.models.gahne import GahneNetwork
from dgl_gahne.models.trained import Model
from dgl_gahne.nn.aggregators import Attention
from dgl_gahne.sampling.sampler import Sampler


def relation_table(model: Model, sampler: Sampler) -> Html:
    if not isinstance(model.network, GahneNetwork):  # no other model has channels to silence
        return Html()
    graph = sampler.graph
    shares = [a.shares.tolist() for a in model.network.aggregators if isinstance(a, Attention)]
    header, channels = ["Channel", "Edges"], list(range(len(graph.schema.channels)))
    effects: dict[int, list[Html]] = {}
    measured, explanation = (
        None,
        "A channel's effect is measured only in a model trained on labels.",
    )
    if graph.labels and model.classifier:
        split, nodes = first_split(graph.labels, VALID)
        measured = silence_channels(model, sampler, nodes)
        explanation = "The model is too large for a quick measure of each channel's effect."
    if measured:
        intact = measured.intact
        rise = {t: outcome.loss - intact.loss for t, outcome in measured.without.items()}
        largest = max(map(abs, rise.values())) or 1
        for t, outcome in measured.without.items():
            effects[t] = [
                number_cell(rise[t], "+.4f", share=rise[t] / largest),
                number_cell(100 * (outcome.micro_f1 - intact.micro_f1), "+.1f"),
            ]
        neighbours = f"up to {measured.fanout} sampled" if measured.fanout else "all"
        explanation = (
            "The change when one channel's output is set to zero in every layer of the trained "
            "model: the more the loss rises, the more the model leans on that channel. The "
            "whole-graph branch and any label inputs still see its edges, so this is less than "
            "losing the relation. "
            f"On {some_of(measured.nodes, len(nodes), split)} with {neighbours} neighbours in "
            f"each relation: loss {intact.loss:.4f}, Micro-F1 {intact.micro_f1:.1%}."
        )
        if len(rise) < len(channels):
            explanation += f" Listed: the {len(rise)} of {len(channels):,} with the largest output."
        header += ["Change in loss", "Change in Micro-F1, points"]
        channels = sorted(rise, key=lambda t: -rise[t])
    if shares:
        header += [f"μ, layer {layer + 1}" for layer in range(len(shares))]
        explanation += " μ is the stored attention weight, which adds up to 1 in each layer."
    rows = (
        [
            name_cell(graph.schema.channels[t]),
            number_cell(graph.edge_counts[t], ","),
            *effects.get(t, []),
            *(number_cell(layer[t], ".3f") for layer in shares),
        ]
        for t in channels
    )
    return section("Relations", explanation, table(header, rows))


def metapath_table(model: Model) -> Html:
    if not isinstance(model.network, Han):
        return Html()
    shares = [m.shares.tolist() for m in model.network.modules() if isinstance(m, Attention)]
    header = ["Meta-path", *(f"Weight, layer {layer + 1}" for layer in range(len(shares)))]
    rows = (
        [name_cell("-".join(path)), *(number_cell(layer[index], ".3f") for layer in shares)]
        for index, path in enumerate(model.spec.config.metapaths)
    )
    explanation = "The stored weights of the semantic attention, which add up to 1 in each layer."
    return section("Meta-paths", explanation, table(header, rows))
