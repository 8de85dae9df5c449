"""GAHNE as a plain module, for a training loop of the user's own on DGL blocks."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from dgl_gahne.config.model import AggregatorName, ModelConfig
from dgl_gahne.data.objects.relations import (
    find_mirrors,
    kept_names,
    read_relations,
    without_mirrors,
)
from dgl_gahne.data.objects.source import Keys, require_graph
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.models.base import ModelSpec
from dgl_gahne.models.gahne import Gahne
from dgl_gahne.ops.linear import glorot
from dgl_gahne.sampling.batch import Batch, Inputs, SkipInputs
from dgl_gahne.sampling.dgl_blocks import DEGREES, REVERSE, LayerBlocks, etype_graph, schema_of
from dgl_gahne.storage.migrations import network_v1


def prepare_graph(graph: Any, weights: Keys = None, directed: Collection[str] = ()) -> Any:
    """A copy of a DGL graph for `GAHNE`: each relation in both directions, with true degrees.

    Nodes keep their numbers and data. Reverse edges that the graph already has count once.

    weights: the `edata` key on every relation that has it, or a key for each relation's name.
    directed: same-type relations that get two directed channels instead of a symmetric one.
    """
    require_graph(graph)
    if any(DEGREES in graph.nodes[node_type].data for node_type in graph.ntypes):
        raise GahneError("This graph is already prepared. Pass the original one.")
    if taken := [name for name in graph.etypes if name.endswith(REVERSE)]:
        raise GahneError(f"Rename the relation '{taken[0]}': '{REVERSE}' marks added edges.")
    relations = read_relations(graph, weights)
    mirrors = find_mirrors(relations, directed)
    directed = kept_names(directed, mirrors, relations)
    relations = without_mirrors(relations, mirrors)
    counts = {node_type: graph.num_nodes(node_type) for node_type in graph.ntypes}
    prepared = etype_graph(counts, relations, directed, graph.idtype).to(graph.device)
    for node_type in graph.ntypes:
        prepared.nodes[node_type].data.update(graph.nodes[node_type].data)
    return prepared


class GAHNE(nn.Module):
    """The whole network (Eq. 4 to 14 of the paper), for blocks from DGL's samplers or a graph.

    Args:
        graph: From `prepare_graph`. Only its types and relations are kept.
        widths: Of the features of each node type. A type that is left out starts from zero.
        loss_on: The types whose embeddings the loss reads, if not all. Channels that are too far
            from them to be trained then add nothing to other types' embeddings, instead of noise.
        hidden, layers, aggregator, order, dropout, attention_width, own_features: The settings of
            the same names under `model`.
    """

    def __init__(
        self,
        graph: Any,
        widths: Mapping[str, int],
        hidden: int = 64,
        layers: int = 2,
        aggregator: AggregatorName = "gated",
        order: int = 1,
        dropout: float = 0.5,
        attention_width: int = 128,
        loss_on: Collection[str] | None = None,
        own_features: bool = True,
    ) -> None:
        settings = {k: v for k, v in locals().items() if k in ModelConfig.model_fields}
        super().__init__()
        self.schema = schema_of(graph)
        try:
            config = ModelConfig.model_validate(settings)
        except ValidationError as error:
            problem = error.errors()[0]
            raise GahneError(f"{problem['loc'][0]}: {problem['msg']}.") from error
        self.plan = InputPlan.of_widths(self.schema, widths)
        skip_spaces = self.plan.spaces if own_features else ()
        self.network = Gahne(ModelSpec(config, self.schema, "", False, {}, self.plan, skip_spaces))
        loss_on = [loss_on] if isinstance(loss_on, str) else loss_on
        self._start_weights(loss_on or self.schema.node_types)

    @torch.no_grad()
    def _start_weights(self, loss_on: Collection[str]) -> None:
        """Random wherever the loss reaches. The network's own first layer starts at zero, which a
        loss on products of embeddings, as in link prediction, could never leave.
        """
        network, types = self.network, set(map(self.schema.type_number, loss_on))
        for layer in reversed(range(network.depth)):
            read = [etype for etype in self.schema.etypes if etype.dst in types]
            types |= {etype.src for etype in read}
            for channel, theta in enumerate(network.conv(layer).channel_weights):
                theta.copy_(glorot(*theta.shape) * any(e.channel == channel for e in read))
        for node_type, theta in enumerate(network.whole_weights[0].split(self.plan.widths)):
            theta.copy_(glorot(*theta.shape) * (node_type in types))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        """Weights that were saved from the module of commit 00ae2eb load too."""
        if f"{prefix}network.classifier" in state:
            inside = [name for name in state if name.startswith(prefix)]
            old = network_v1({n.removeprefix(f"{prefix}network."): state.pop(n) for n in inside})
            state |= {prefix + n: old.get(n, 0 * now) for n, now in self.state_dict().items()}
        super()._load_from_state_dict(state, prefix, *others)

    def forward(self, blocks: Any, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """For each node type, [the last block's destination nodes, hidden], in their order.

        Args:
            blocks: `layers * order` of them, input side first; or the whole graph.
            features: For each type in `widths`, [the first block's source nodes, width].
        """
        network, types = self.network, range(len(self.schema.node_types))
        shape = network.depth, network.config.order
        first, *later = layers = LayerBlocks.read(self.schema, blocks, *shape, network.device)
        tables = first.tables(self.plan, features)
        inputs = Inputs(first.layout(), first.first_hop(self.plan, tables))
        counts = map(len, layers[-1].nodes)
        own = [tables[t][:n] if t in tables else torch.zeros(n, 0) for t, n in enumerate(counts)]
        operators = [(layer.layout(), layer.operators(types)) for layer in later]
        return layers[-1].by_name(
            network(Batch(inputs, operators, SkipInputs([[rows] for rows in own])))
        )
