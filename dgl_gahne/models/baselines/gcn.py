"""GCN (Kipf and Welling, 2017) on all relations merged."""

import torch
from torch import Tensor, nn

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.baseline import Baseline
from dgl_gahne.models.network import State
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.linear import glorot, project
from dgl_gahne.sampling.batch import Inputs, Layout, Operators, SkipInputs
from dgl_gahne.sampling.branches import WholeGraphSampler


class Gcn(Baseline):
    """Z' = ReLU(P Z Θ), with P = D⁻¹ (A + I). The last layer has a bias and no ReLU."""

    title = "GCN"
    sampler = WholeGraphSampler
    embeds_all_types = True

    def __init__(self, schema: Schema, plan: InputPlan, classes: int, config: ModelConfig) -> None:
        super().__init__(schema, plan, classes, config)
        width, spaces = config.hidden, plan.whole_spaces(schema)
        self.first = InputProjection("whole", plan, spaces, width, config.dropout, shared=True)
        self.weights = nn.ParameterList(glorot(width, width) for _ in range(config.layers - 1))
        self.bias = nn.Parameter(torch.zeros(width))

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        return [self.activate(0, self.first(inputs, learned, self.device))]

    def later_layer(self, layer: int, layout: Layout, block: Operators, state: State) -> State:
        propagated = (block.whole @ self.drop(state[0])).to(self.device)
        return [self.activate(layer, project(propagated, self.weights[layer - 1]))]

    def fuse(self, state: State, own: SkipInputs | None = None) -> Tensor:
        return state[0] + self.bias
