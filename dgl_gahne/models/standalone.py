"""GAHNE as a plain module, for a training loop of the user's own on DGL blocks."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from dgl_gahne.config.model import AggregatorName, ModelConfig
from dgl_gahne.data.objects.relations import find_mirrors, read_relations, without_mirrors
from dgl_gahne.data.objects.source import Keys, require_graph
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.models.gahne import GahneNetwork
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.runtime.devices import to_device
from dgl_gahne.sampling.batch import Batch, FirstHop, Inputs, Operators
from dgl_gahne.sampling.dgl_blocks import DEGREES, REVERSE, etype_graph, incoming, schema_of
from dgl_gahne.sampling.first_hop import join_spaces
from dgl_gahne.sampling.neighbours import InEdges
from dgl_gahne.sampling.operators import (
    TypeColumns,
    build_layout,
    build_operators,
    prepare_gradients,
)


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
    relations = without_mirrors(relations, find_mirrors(relations, directed))
    counts = {node_type: graph.num_nodes(node_type) for node_type in graph.ntypes}
    prepared = etype_graph(counts, relations, directed, graph.idtype).to(graph.device)
    for node_type in graph.ntypes:
        prepared.nodes[node_type].data.update(graph.nodes[node_type].data)
    return prepared


class GAHNE(nn.Module):
    """Embeds the destination nodes of some blocks, or all nodes of a graph.

    graph: from `prepare_graph`. Only its types and relations are kept.
    widths: of the features of each node type. A type that is left out starts from zero.
    loss_on: the types whose embeddings the loss reads, if not all. Channels that are too far from
        them to be trained then add nothing to other types' embeddings, instead of noise.
    The other arguments are the settings of the same names under `model`.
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
    ) -> None:
        super().__init__()
        require_graph(graph)
        settings = {
            "hidden": hidden,
            "layers": layers,
            "aggregator": aggregator,
            "order": order,
            "dropout": dropout,
            "attention_width": attention_width,
        }
        try:
            config = ModelConfig.model_validate(settings)
        except ValidationError as error:
            problem = error.errors()[0]
            raise GahneError(f"{problem['loc'][0]}: {problem['msg']}.") from error
        self.schema, self.order = schema_of(graph), order
        by_number = {self.schema.type_number(name): width for name, width in widths.items()}
        if not by_number or min(by_number.values()) < 1:
            raise GahneError("widths: give a width of 1 or more for at least one node type.")
        own = [by_number.get(number, 0) for number in range(len(self.schema.node_types))]
        self.plan = InputPlan.of(self.schema, own, borrow=False)
        self.network = GahneNetwork(self.schema, self.plan, 0, config)
        self.network.classifier.requires_grad_(False)  # empty, and DDP would wait for its gradient
        loss_on = [loss_on] if isinstance(loss_on, str) else loss_on
        self._start_weights(loss_on or self.schema.node_types)

    @torch.no_grad()
    def _start_weights(self, loss_on: Collection[str]) -> None:
        """Random wherever the loss reaches. The network's own first layer starts at zero, which a
        loss on products of embeddings, as in link prediction, could never leave.
        """
        etypes, first = self.schema.etypes, self.network.first
        types = set(map(self.schema.type_number, loss_on))
        for layer in [*reversed(self.network.later), first]:
            channels = sorted({etype.channel for etype in etypes if etype.dst in types})
            types |= {etype.src for etype in etypes if etype.dst in types}
            if layer is not first:
                layer.get_buffer("reached").zero_()[channels] = 1
        blocks = first.whole_weight.split(list(self.plan.widths))
        for weight in [*(first.channel_weights[t] for t in channels), *(blocks[t] for t in types)]:
            if weight.numel():
                nn.init.xavier_uniform_(weight)

    def forward(self, blocks: Any, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """For each node type, [the last block's destination nodes, hidden], in their order.

        blocks: `layers * order` of them, input side first; or the whole graph.
        features: for each type in `widths`, [the first block's source nodes, width].
        """
        names, device = self.schema.node_types, self.network.classifier.device
        needed = self.network.depth * self.order
        if not isinstance(blocks, Sequence):
            blocks = [blocks] * needed
        if len(blocks) != needed:
            raise GahneError(
                f"The model needs {needed} blocks (layers times order), and got {len(blocks)}. "
                "Give the sampler that many fan-outs."
            )
        edges = {id(block): block for block in blocks}  # a whole graph is read only once
        hops = {key: incoming(self.schema, block) for key, block in edges.items()}
        layers = []
        for start in range(0, needed, self.order):
            own = blocks[start : start + self.order]
            nodes = [np.arange(own[-1].num_dst_nodes(name), dtype=np.int32) for name in names]
            inputs = [own[0].num_src_nodes(name) for name in names]
            # A block's destinations are its first sources, so all hops number nodes alike.
            picked = [hops[id(block)] for block in reversed(own)]
            layout = build_layout(self.schema, nodes, picked[0])
            layout.collect.build_transpose(sum(layout.channel_sizes))
            if start == 0:
                fixed = self._first_hop(nodes, picked, self._tables(features, inputs))
                first = Inputs(to_device(layout, device), fixed)
            else:
                columns = dict(enumerate(starts_of(inputs)))
                block = self._block(nodes, picked, columns, sum(inputs))
                layers.append((to_device(layout, device), block))
        embeddings = self.network.embed(Batch(first, layers))
        return dict(zip(names, embeddings.split([len(own) for own in nodes]), strict=True))

    def _tables(self, features: Mapping[str, Tensor], inputs: list[int]) -> dict[int, Tensor]:
        names, weight = self.schema.node_types, self.network.fusion_weight
        if isinstance(features, Tensor) and len(names) == 1:  # as DGL gives those of a single type
            features = {names[0]: features}
        if not isinstance(features, Mapping):
            raise GahneError("features: expected a dict from node types to tensors.")
        for name in features:
            if not self.plan.widths[self.schema.type_number(name)]:
                raise GahneError(f"features: the model has no width for '{name}'.")
        tables = {}
        for number, shape in enumerate(zip(inputs, self.plan.widths, strict=True)):
            if not shape[1]:
                continue
            table = features.get(names[number], weight.new_zeros(0, shape[1]))
            if table.shape != shape:
                found = list(table.shape) if names[number] in features else "none"
                raise GahneError(
                    f"features: expected {list(shape)} for '{names[number]}', a row for each "
                    f"source node of the first block, and found {found}."
                )
            tables[number] = table.to(weight.device, weight.dtype).contiguous()
        return tables

    def _block(
        self, nodes: list[np.ndarray], hops: list[list[InEdges]], starts: dict[int, int], rows: int
    ) -> Operators:
        block = build_operators(self.schema, nodes, hops, TypeColumns(self.schema, starts))
        if torch.is_grad_enabled():
            prepare_gradients(block, rows)
        return to_device(block, self.network.classifier.device)

    def _first_hop(
        self, nodes: list[np.ndarray], hops: list[list[InEdges]], tables: dict[int, Tensor]
    ) -> FirstHop:
        """P X, one type's features at a time, in a way that gradients can pass."""
        propagated = {}
        for space, table in tables.items():
            block = self._block(nodes, hops, {space: 0}, len(table))
            propagated[space] = block.channels @ table, block.whole @ table
        return join_spaces(self.schema, self.plan, nodes, hops[0], propagated)
