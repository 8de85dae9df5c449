"""The paper's ablation with a second whole-graph GCN in place of the channels."""

from torch import Tensor, nn

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.fused import FusedNetwork
from dgl_gahne.models.network import State
from dgl_gahne.nn.projection import InputProjection
from dgl_gahne.ops.dropout import dropout
from dgl_gahne.ops.linear import glorot, project, relu
from dgl_gahne.sampling.batch import Inputs, Layout, Operators


class WholeTwice(FusedNetwork):
    """Z' = ReLU(P Z Θ) in each of two branches, which share no weight.

    A learned row is twice as wide as a layer, with a half for each branch.
    """

    def __init__(
        self,
        schema: Schema,
        plan: InputPlan,
        classes: int,
        config: ModelConfig,
        own_width: int = 0,
        label_width: int = 0,
    ) -> None:
        super().__init__(classes, config, own_width, label_width)
        width, spaces = config.hidden, plan.whole_spaces(schema)
        self.first = nn.ModuleList(
            InputProjection("whole", plan, spaces, width, config.dropout, shared=True)
            for _ in range(2)
        )
        self.later = nn.ParameterList(glorot(2, width, width) for _ in range(config.layers - 1))

    @property
    def depth(self) -> int:
        return len(self.later) + 1

    def _activate(self, layer: int, branches: list[Tensor]) -> State:
        return list(map(relu, branches)) if layer < self.depth - 1 else branches

    def first_layer(self, inputs: Inputs, learned: Tensor | None) -> State:
        halves = [None, None] if learned is None else learned.chunk(2, dim=1)
        branches = [
            first(inputs, half, self.classifier.device)
            for first, half in zip(self.first, halves, strict=True)
        ]
        return self._activate(0, branches)

    def later_layer(self, layer: int, layout: Layout, block: Operators, state: State) -> State:
        branches = []
        for rows, weight in zip(state, self.later[layer - 1].unbind(), strict=True):
            propagated = block.whole @ dropout(rows, self.dropout, self.training)
            branches.append(project(propagated.to(weight.device), weight))
        return self._activate(layer, branches)
