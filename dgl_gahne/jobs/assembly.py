"""Builds a sampler and an untrained model for a graph."""

import numpy as np
import torch

from dgl_gahne.config.schema import Config
from dgl_gahne.graph.data import TRAIN, Labels
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.labels import KnownLabels
from dgl_gahne.inputs.skip import skip_tables
from dgl_gahne.models.baseline import Baseline
from dgl_gahne.models.classifier import Target
from dgl_gahne.models.gahne import GahneNetwork
from dgl_gahne.models.registry import BASELINES, caches_first_hop, learned_width
from dgl_gahne.models.trained import Model, ModelSpec
from dgl_gahne.ops.indices import distinct
from dgl_gahne.runtime.devices import home_for, place
from dgl_gahne.sampling.first_hop import ExactFirstHop, Features, exact_first_hop
from dgl_gahne.sampling.sampler import Sampler

_LINKED_ROW_DEVIATION = 0.3


def build_sampler(
    graph: PreparedGraph,
    plan: InputPlan,
    config: Config,
    device: torch.device,
    labelled: str | None = None,
    known: KnownLabels | None = None,
) -> Sampler:
    """A trained model passes the type that it classifies and the labels that it was trained on.

    By default the graph's labels give both.
    """
    fixed: Features | ExactFirstHop | None = None
    baseline = BASELINES.get(config.model.name)
    if labelled is None and graph.labels is not None and config.task != "link":
        labelled = graph.labels.node_type
    if plan.has_fixed and caches_first_hop(config):
        fixed = exact_first_hop(graph, plan, 1 if baseline else config.model.order)
    elif plan.has_fixed:
        fixed = Features.of(graph)
    if baseline:
        assert labelled is not None
        return baseline.sampler(graph, plan, place(fixed, device), config.model, labelled)
    own = skip_tables(graph, plan, config, labelled, known)
    return Sampler(graph, plan, config.model.order, place(fixed, device), place(own, device))


def _seeds(graph: PreparedGraph, labels: Labels | None) -> np.ndarray:
    """The nodes whose embeddings a loss reads."""
    parts = [graph.of_type(node_type) for node_type in graph.linked_types]
    if labels is not None:
        parts.append(np.flatnonzero(labels.split == TRAIN) + graph.offset_of(labels.node_type))
    return distinct(np.concatenate(parts, dtype=np.int32))


def _scatter_linked_rows(table: torch.Tensor, sampler: Sampler) -> None:
    """From zero, a product of two embeddings gains one dimension at a time, and slowly.

    The loss reads every row of a linked type, so no row keeps its random start.
    """
    start = 0
    for _, node_type, nodes in sampler.learned.owners():
        if node_type in sampler.graph.linked_types:
            # Drawn on the host, so that a seed gives the same start on any device.
            for rows in table[start : start + len(nodes)].split(1 << 16):
                rows.copy_(torch.empty(rows.shape).normal_(std=_LINKED_ROW_DEVIATION))
        start += len(nodes)


def build_model(
    sampler: Sampler, labels: Labels | None, config: Config, device: torch.device
) -> Model:
    graph = sampler.graph
    spec = ModelSpec(
        config.model,
        graph.schema,
        sampler.plan,
        sampler.own.width if sampler.own else 0,
        Target.of(graph) if labels else None,
        graph.fingerprint,
        graph.generated,
        graph.encoders,
        sampler.own.label_width if sampler.own else 0,
        sampler.own.known if sampler.own else None,
        config.trains_links,
    )
    shape = (sampler.learned.rows, learned_width(config.model))
    with_adam_state = 3 * 4 * shape[0] * shape[1]
    torch.manual_seed(config.train.seed)
    table = torch.zeros(shape, device=home_for(with_adam_state, device))
    model = Model.build(spec, table, device)
    _scatter_linked_rows(table, sampler)

    seeds = _seeds(graph, labels)
    if isinstance(model.network, Baseline):
        model.network.zero_unreached(sampler, seeds)
    if not isinstance(model.network, GahneNetwork):
        return model
    later = model.network.later
    fields = sampler.receptive_field(seeds, len(later))
    for layer, nodes in zip(later, fields, strict=False):
        layer.get_buffer("reached").copy_(torch.tensor(sampler.channels_of(nodes)))
    return model
