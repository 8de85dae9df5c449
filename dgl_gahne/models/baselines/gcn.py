"""GCN (Kipf and Welling, 2017) on all relations merged."""

import torch
from torch import Tensor, nn

from dgl_gahne.models.base import ModelSpec
from dgl_gahne.models.network import Network, State
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.linear import glorot, project
from dgl_gahne.sampling.batch import Inputs, Layout, Operators, SkipInputs
from dgl_gahne.sampling.sampler import Sampler


class _WholeGraphSampler(Sampler):
    channels = False


class Gcn(Network):
    """Z' = ReLU(P Z Θ), with P = D⁻¹ (A + I). The last layer has a bias and no ReLU."""

    title = "GCN"
    sampler = _WholeGraphSampler

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        schema, plan, config = spec.schema, spec.plan, spec.config
        width, spaces = config.hidden, plan.whole_spaces(schema)
        self.first = InputProjection("whole", plan, spaces, width, config.dropout, shared=True)
        self.weights = nn.ParameterList(glorot(width, width) for _ in range(config.layers - 1))
        self.bias = nn.Parameter(torch.zeros(width))

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        return [self.activate(0, self.first(inputs, learned, self.device))]

    def later_layer(self, layer: int, layout: Layout, operators: Operators, state: State) -> State:
        propagated = (operators.whole @ self.drop(state[0])).to(self.device)
        return [self.activate(layer, project(propagated, self.weights[layer - 1]))]

    def fuse(self, state: State, skip: SkipInputs | None) -> Tensor:
        return state[0] + self.bias
