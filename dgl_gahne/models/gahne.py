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
from dgl_gahne.models.base import ModelSpec
from dgl_gahne.models.network import Network, State
from dgl_gahne.nn import GahneConv
from dgl_gahne.nn.label_stack import Blend, LabelStack
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.dropout import drop_rows
from dgl_gahne.ops.linear import compute_type, glorot, project, project_groups
from dgl_gahne.runtime.transfer import Rows, gathered
from dgl_gahne.sampling.batch import Inputs, Layout, Operators, SkipInputs
from dgl_gahne.sampling.first_hop import side_by_side
from dgl_gahne.sampling.sampler import Sampler

_FEWEST_DROPPED = 32  # among fewer features, each may be needed
_CARRIED = 0.5  # the length of a carried row, as a share of its input's


class _TwoBranches(Network):
    """How two branches and the skip inputs become one embedding.

        E_graph = [Z ‖ Z_w] W + b + X_own Θ_own + ReLU(X_own W_1 + b_1) W_2
        E       = a E_label + b E_graph

    The first two terms are Eq. 13 and 14. Each part has a loss of its own: under a joint one the
    branches learn the training nodes by heart, and leave the label inputs nothing to explain. The
    weights a and b are learned on the *judges*, training nodes that E_graph is not fitted to.
    """

    extended = True
    carry: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        config, width, (blocks, columns) = spec.config, spec.config.hidden, spec.label_shape
        self.fusion_weight = glorot(2 * self.width, width)
        self.fusion_bias = nn.Parameter(torch.zeros(width))
        widths = list(map(spec.plan.width, spec.skip_spaces))
        self._own = [0 if t in spec.carried else own for t, own in enumerate(widths)]
        self._carried = [own if t in spec.carried else 0 for t, own in enumerate(widths)]
        if any(self._own):
            self.own_weight = nn.Parameter(torch.zeros(sum(self._own), width))
        # Beside the wide structure, a hidden layer would hardly notice a few features.
        self._deep = [own and (spec.plan.widths[t] or own) for t, own in enumerate(self._own)]
        if any(self._own) and config.own_layer:
            self.own_first = glorot(sum(self._deep), width)
            self.own_bias = nn.Parameter(torch.zeros(width))
            self.own_second = nn.Parameter(torch.zeros(width, width))
        if any(self._carried):
            self.register_buffer(
                "carry", torch.randn(sum(self._carried), width) * _CARRIED / width**0.5
            )
        if blocks and config.label_inputs == "folds":
            examples = len(spec.known_labels.ids) if spec.known_labels else 0
            self.stack = LabelStack(
                blocks, columns, width, config.dropout, examples, spec.coded_classes
            )
        elif blocks:
            self.label_weight = nn.Parameter(torch.zeros(blocks * columns, width))
            self.label_bias = nn.Parameter(torch.zeros(width))
        if blocks and config.label_share == "learned":
            self.blend = Blend()

    @classmethod
    def state_tables(cls, schema: Schema, config: ModelConfig) -> int:
        return 2

    def _graph_part(self, state: State, skip: SkipInputs | None) -> Tensor:
        rows = project(torch.cat(tuple(state), dim=1), self.fusion_weight) + self.fusion_bias
        if skip is None:
            return rows
        features = [side_by_side([*map(gathered, own)], 0).float() for own in skip.features]
        if any(self._own):
            own = [
                self.drop(x[:, :width]).to(self.device)
                for x, width in zip(features, self._own, strict=True)
            ]
            rows = rows + project_groups(own, self.own_weight.split(self._own))
            if self.config.own_layer:
                inputs = [
                    (dropped if width >= _FEWEST_DROPPED else x)[:, :width].to(self.device)
                    for x, dropped, width in zip(features, own, self._deep, strict=True)
                ]
                hidden = project_groups(inputs, self.own_first.split(self._deep))
                hidden = (hidden + self.own_bias).relu()
                rows = rows + project(self.drop(hidden), self.own_second)
        if any(self._carried) and not self.training:
            own = [
                x[:, :width].to(self.device)
                for x, width in zip(features, self._carried, strict=True)
            ]
            rows = rows + project_groups(own, self.carry.split(self._carried))
        return rows

    def _label_part(self, rows: Tensor | Rows) -> Tensor:
        labels = gathered(rows)
        if self.config.label_inputs == "folds":
            mixed = torch.is_autocast_enabled("cuda" if labels.is_cuda else "cpu")
            # On a CPU, float16 reaches bfloat16 three times as fast by way of float32.
            return self.stack(labels.float().to(torch.bfloat16 if mixed else torch.float32))
        return torch.addmm(self.label_bias, labels.float().flatten(1), self.label_weight)

    def parts(self, state: State, skip: SkipInputs | None) -> list[Tensor]:
        graph = self._graph_part(state, skip)
        if skip is None or skip.labels is None or skip.judges is None:
            return [graph]
        label, start = self._label_part(skip.labels), skip.labels_start
        before, own, after = graph.tensor_split([start, start + len(label)])
        if self.config.label_share == "learned":
            own = torch.where(gathered(skip.judges), self.blend(label.detach(), own.detach()), own)
        return [torch.cat([before, own, after]), functional.pad(label, (0, 0, start, len(after)))]

    def fuse(self, state: State, skip: SkipInputs | None) -> Tensor:
        graph, share = self._graph_part(state, skip), self.config.label_share
        if skip is None or skip.labels is None:
            return graph
        label, start = self._label_part(skip.labels), skip.labels_start
        before, own, after = graph.tensor_split([start, start + len(label)])
        if share == "learned":
            return torch.cat([before, self.blend(label, own), after])
        return torch.cat([before, own, after]).lerp(
            functional.pad(label, (0, 0, start, len(after))), float(share)
        )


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
        config, schema, plan, width = spec.config, spec.schema, spec.plan, self.width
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
        return config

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
        return config.width * (2 if config.branches == "whole_twice" else 1)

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
            terms.append([rows, project_groups(inputs.fixed.whole, thetas, share)])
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
            mask = reached.repeat_interleave(self.width)[:, None].to(weight)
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
            InputProjection("whole", spec.plan, spaces, self.width, config.dropout, shared=True)
            for _ in range(2)
        )
        shape = 2, self.width, self.width
        self.later = nn.ParameterList(glorot(*shape) for _ in range(self.depth - 1))

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        halves = [None, None] if learned is None else learned.chunk(2, dim=1)
        pairs = zip(self.first, halves, strict=True)
        return [self.activate(0, first(inputs, half, self.device)) for first, half in pairs]

    def later_layer(self, layer: int, layout: Layout, operators: Operators, state: State) -> State:
        propagated = ((operators.whole @ self.drop(rows)).to(self.device) for rows in state)
        projected = map(project, propagated, self.later[layer - 1].unbind())
        return [self.activate(layer, rows) for rows in projected]
