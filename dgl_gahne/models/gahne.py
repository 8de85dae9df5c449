"""GAHNE: Graph-Aggregated Heterogeneous Network Embedding (Li, Wen, Qian and Wang, 2020)."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.config.schema import Config
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.schema import Schema
from dgl_gahne.inputs.labels import label_share
from dgl_gahne.models.base import ModelSpec
from dgl_gahne.models.network import Network, State
from dgl_gahne.nn import GahneConv
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.dropout import drop_rows, project_dropped
from dgl_gahne.ops.linear import compute_type, glorot, project, project_groups
from dgl_gahne.sampling.batch import Inputs, Layout, Operators, SkipInputs
from dgl_gahne.sampling.sampler import Sampler


class _TwoBranches(Network):
    """How two branches and the skip inputs become one embedding.

        E_graph = [Z ‖ Z_w] W + b + X_own Θ_own    the first two terms are Eq. 13 and 14
        E_label = L Θ_label + b_label
        E       = (1 - s) E_graph + s E_label

    Each part has a loss of its own. Under a joint one the branches learn the training nodes by
    heart, and leave the label inputs L nothing to explain.
    """

    extended = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        width, self._skip_widths = spec.config.hidden, list(spec.skip_widths)
        self.fusion_weight = glorot(2 * width, width)
        self.fusion_bias = nn.Parameter(torch.zeros(width))
        if any(spec.skip_widths):
            self.own_weight = nn.Parameter(torch.zeros(sum(spec.skip_widths), width))
        if spec.label_width:
            self.label_weight = nn.Parameter(torch.zeros(spec.label_width, width))
            self.label_bias = nn.Parameter(torch.zeros(width))

    @classmethod
    def state_tables(cls, schema: Schema, config: ModelConfig) -> int:
        return 2

    def parts(self, state: State, skip: SkipInputs | None) -> list[Tensor]:
        graph = torch.addmm(self.fusion_bias, torch.cat(tuple(state), dim=1), self.fusion_weight)
        if skip is not None and any(self._skip_widths):
            features = [self.drop(rows).to(self.device) for rows in skip.features]
            graph = graph + project_groups(features, self.own_weight.split(self._skip_widths))
        if skip is None or skip.labels is None:
            return [graph]
        label = torch.addmm(self.label_bias, skip.labels, self.label_weight)
        after = len(graph) - skip.labels_start - len(label)
        return [graph, functional.pad(label, (0, 0, skip.labels_start, after))]

    def fuse(self, state: State, skip: SkipInputs | None) -> Tensor:
        graph, *label = self.parts(state, skip)
        return graph.lerp(label[0], float(self.config.label_share)) if label else graph


class Gahne(_TwoBranches):
    """A stack of `GahneConv` (Eq. 12), beside a GCN of the same depth on all relations merged.

        Z' = GahneConv(Z),   Z_w' = ReLU(P Z_w Θ_w),   P = D⁻¹ (Σ A_t + I)

    The last layer has no ReLU. The first layer's weights start at zero, like the learned rows, and
    the random layers above break the symmetry. So a feature, node or relation that training never
    reaches adds nothing, instead of noise.
    """

    title = "GAHNE"

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        config, schema, plan, width = spec.config, spec.schema, spec.plan, spec.config.hidden
        self.layers = nn.ModuleList(
            GahneConv(
                schema,
                width if layer else plan,
                width,
                config.aggregator,
                config.order,
                activation=layer < self.depth - 1,
                attention_width=config.attention_width,
            )
            for layer in range(self.depth)
        )
        nn.init.zeros_(self.conv(0).weight)
        first = nn.Parameter(torch.zeros(sum(plan.widths), width), requires_grad=plan.has_fixed)
        later = (glorot(width, width) for _ in range(self.depth - 1))
        self.whole_weights = nn.ParameterList([first, *later])
        self._widths, self._whole_spaces = list(plan.widths), plan.whole_spaces(schema)
        self._only = None if config.channel is None else schema.channel_number(config.channel)
        self.averages_nodes = config.aggregator == "attention"

    @classmethod
    def build(cls, spec: ModelSpec) -> Network:
        return WholeTwice(spec) if spec.config.branches == "whole_twice" else cls(spec)

    @classmethod
    def resolve(cls, config: Config, graph: PreparedGraph) -> Config:
        if config.model.channel is not None:
            graph.schema.channel_number(config.model.channel)
        return config.with_values(model={"label_share": label_share(config.model, graph)})

    @classmethod
    def describe(cls, config: Config) -> str:
        model = config.model
        title = f"GAHNE, {model.aggregator}, K = {model.order}"
        title += f", branches: {model.branches}" * (model.branches != "both")
        title += f", only the channel {model.channel}" * (model.channel is not None)
        share = model.label_share
        return title + (f", label share {share}" if share else ", no label inputs")

    @classmethod
    def learned_width(cls, config: ModelConfig) -> int:
        return config.hidden * (2 if config.branches == "whole_twice" else 1)

    def conv(self, layer: int) -> GahneConv:
        return cast(GahneConv, self.layers[layer])

    def _combine(self, layer: int, layout: Layout, rows: Tensor, whole: Tensor) -> State:
        # An ablation multiplies by zero. Weights with no gradient at all would make DDP wait.
        if self._only is not None:
            numbers = torch.arange(len(layout.channel_sizes), device=rows.device)
            rows = layout.scaled(rows, numbers == self._only)
        if self.config.branches == "channels":
            whole = whole * 0
        return self.conv(layer).aggregate(rows, layout), self.activate(layer, whole)

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        terms, share = [], self.config.dropout * self.training
        if inputs.fixed is not None:
            blocks = self.whole_weights[0].split(self._widths)
            thetas = [
                torch.cat([blocks[0][:0], *(blocks[s] for s in own)]) for own in self._whole_spaces
            ]
            rows = self.conv(0).project(inputs.fixed.channels, share)
            terms.append([rows, project_dropped(inputs.fixed.whole, thetas, share)])
        if inputs.learned is not None and learned is not None:
            # With X = I, these rows are Θ itself.
            learned, target = drop_rows(learned, share, self.training), compute_type(self.device)
            operators = inputs.learned.channels, inputs.learned.whole
            terms.append([(matrix @ learned).to(self.device, target) for matrix in operators])
        rows, whole = terms[0] if len(terms) == 1 else map(Tensor.add_, *terms)
        return self._combine(0, inputs.layout, rows, whole)

    def later_layer(self, layer: int, layout: Layout, operators: Operators, state: State) -> State:
        # It propagates before it projects, since fewer rows come out than go in.
        merged, whole = map(self.drop, state)
        rows = (operators.channels @ merged).to(self.device).split(layout.channel_sizes)
        whole = project((operators.whole @ whole).to(self.device), self.whole_weights[layer])
        return self._combine(layer, layout, self.conv(layer).project(rows), whole)

    @torch.no_grad()
    def zero_unreached(self, sampler: Sampler, seeds: np.ndarray) -> None:
        fields = sampler.receptive_field(seeds, self.depth - 1)
        for layer, nodes in zip(range(1, self.depth), fields, strict=False):
            weight, reached = self.conv(layer).weight, torch.tensor(sampler.channels_of(nodes))
            mask = reached.repeat_interleave(self.config.hidden)[:, None].to(weight)
            # The attention's mean over all nodes would still give them a gradient.
            weight.mul_(mask).register_hook(mask.mul)


class WholeTwice(_TwoBranches):
    """The paper's ablation with a second whole-graph GCN in place of the channels.

    The two share no weight. A learned row is twice as wide as a layer, with a half for each.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        config, spaces = spec.config, spec.plan.whole_spaces(spec.schema)
        self.first = nn.ModuleList(
            InputProjection("whole", spec.plan, spaces, config.hidden, config.dropout, shared=True)
            for _ in range(2)
        )
        shape = 2, config.hidden, config.hidden
        self.later = nn.ParameterList(glorot(*shape) for _ in range(self.depth - 1))

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        halves = [None, None] if learned is None else learned.chunk(2, dim=1)
        pairs = zip(self.first, halves, strict=True)
        return [self.activate(0, first(inputs, half, self.device)) for first, half in pairs]

    def later_layer(self, layer: int, layout: Layout, operators: Operators, state: State) -> State:
        propagated = ((operators.whole @ self.drop(rows)).to(self.device) for rows in state)
        projected = map(project, propagated, self.later[layer - 1].unbind())
        return [self.activate(layer, rows) for rows in projected]
