"""GAHNE's equations on dense float64 matrices, built from raw edge lists.

It shares no code with the package, and only reads the model's weights, its structure and its
label inputs.
"""

import numpy as np
import torch


class DenseGraph:
    def __init__(self, data, directed=(), all_learned=False):
        self.data, self.all_learned = data, all_learned
        starts = np.cumsum([0, *(nodes.count for nodes in data.nodes.values())])
        self.size = starts[-1]
        self.rows = {name: slice(*starts[i : i + 2]) for i, name in enumerate(data.nodes)}
        self.adjacency, self.ends = [], []
        for relation in data.relations:
            forward = np.zeros((self.size, self.size))
            weights = 1.0 if relation.weight is None else relation.weight
            dst = relation.dst + self.rows[relation.dst_type].start
            np.add.at(forward, (dst, relation.src + self.rows[relation.src_type].start), weights)
            if relation.name in directed:
                matrices = [forward, forward.T]
            else:
                matrices = [forward + forward.T - np.diag(np.diag(forward))]
            self.adjacency += matrices
            self.ends += [{relation.src_type, relation.dst_type}] * len(matrices)
        self.members = [(a + a.T).sum(axis=1) > 0 for a in self.adjacency]

    @staticmethod
    def _normalise(matrix):
        return torch.tensor(matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-30))

    def channel_filter(self, channel, order):
        step = self._normalise(self.adjacency[channel] + np.diag(self.members[channel]))
        return sum(torch.linalg.matrix_power(step, k) for k in range(1, order + 1))

    def whole_filter(self):
        return self._normalise(sum(self.adjacency) + np.eye(self.size))

    def spaces(self, borrow, structure=None):
        """For each type with features: its block of X [size, width], and the types in it."""
        spaces = {}
        for name, nodes in self.data.nodes.items():
            if nodes.features is not None:
                block = np.zeros((self.size, nodes.features.shape[1]))
                block[self.rows[name]] = nodes.features
                spaces[name] = (block, {name})
        merged, reached = sum(self.adjacency), set(spaces)
        while borrow and (wave := {t for e in self.ends if e & reached for t in e} - reached):
            for block, types in spaces.values():
                lenders = types & reached
                lends = np.zeros(self.size)
                for name in lenders:
                    lends[self.rows[name]] = 1
                for name in wave:
                    if any({name, lender} in self.ends for lender in lenders):
                        mean = self._normalise(merged[self.rows[name]] * lends).numpy()
                        block[self.rows[name]] = mean @ block
                        types.add(name)
            reached |= wave
        if structure is not None:
            spaces[None] = (structure.detach().numpy(), set(self.rows))
        return spaces


def _learned_nodes(graph, spaces):
    learned = np.ones(graph.size, bool)
    for _, types in spaces.values():
        for name in types:
            learned[graph.rows[name]] = graph.all_learned
    return learned


def _first_projections(graph, weights, borrow):
    """X Θ for each channel and then for the whole graph, each [size, width]."""
    spaces, table = graph.spaces(borrow, weights.get("structure")), weights["learned_table"]
    learned = _learned_nodes(graph, spaces)
    all_types = set(graph.data.nodes)
    projections, used, thetas = [], 0, weights["layers.0.weight"]
    for ends, members in zip([*graph.ends, all_types], [*graph.members, True], strict=True):
        thetas = weights["whole_weights.0"] if members is True else thetas
        identity = torch.eye(graph.size, dtype=torch.float64)[:, learned & members]
        projection = identity @ table[used : used + identity.shape[1]]
        used += identity.shape[1]
        if blocks := [block for block, types in spaces.values() if types & ends]:
            features = torch.tensor(np.hstack(blocks))
            projection = projection + features @ thetas[: features.shape[1]]
            thetas = thetas[features.shape[1] :]
        projections.append(projection)
    assert used == len(table)
    return projections


def aggregate(kind, channels, own, training):
    stacked = torch.stack(channels)
    if kind == "mean":
        return stacked.mean(dim=0)
    if kind == "gated":
        return (torch.sigmoid(stacked @ own("weight")) * stacked).sum(dim=0)
    if kind == "pooling":
        return torch.relu(stacked @ own("weight") + own("bias")).mean(dim=0)
    scores = (torch.tanh(stacked @ own("weight") + own("bias")) @ own("query")).mean(dim=(1, 2))
    shares = torch.softmax(scores, dim=0) if training else own("shares")
    return (shares[:, None, None] * stacked).sum(dim=0)


def _both_branches(graph, weights, config, training):
    *projected, whole = _first_projections(graph, weights, config.inputs != "learned")
    for layer in range(config.layers):
        activation = torch.relu if layer < config.layers - 1 else torch.nn.Identity()
        channels = [
            activation(graph.channel_filter(t, config.order) @ rows)
            for t, rows in enumerate(projected)
        ]
        whole = activation(graph.whole_filter() @ whole) * (config.branches != "channels")
        if config.channel is not None:
            names = [relation.name for relation in graph.data.relations]
            channels = [h * (n == config.channel) for h, n in zip(channels, names, strict=True)]

        def own(name, layer=layer):
            return weights[f"layers.{layer}.aggregator.{name}"]

        merged = aggregate(config.aggregator, channels, own, training)
        if layer < config.layers - 1:
            projected = list(
                merged @ weights[f"layers.{layer + 1}.weight"].unflatten(0, (len(channels), -1))
            )
            whole = whole @ weights[f"whole_weights.{layer + 1}"]
    return [merged, whole]


def _whole_twice(graph, weights, config):
    spaces, numbers = (
        graph.spaces(config.inputs != "learned", weights.get("structure")),
        [*graph.data.nodes, None],
    )
    learned = _learned_nodes(graph, spaces)
    # The whole graph's rows come last, after the channels'.
    table = weights["learned_table"][len(weights["learned_table"]) - learned.sum() :]
    table = torch.eye(graph.size, dtype=torch.float64)[:, learned] @ table
    branches = []
    for branch, rows in enumerate(table.chunk(2, dim=1)):
        for name, (block, _) in spaces.items():
            weight = weights[f"first.{branch}.weights.{numbers.index(name)}"]
            rows = rows + torch.tensor(block) @ weight
        for layer in range(config.layers - 1):
            rows = torch.relu(graph.whole_filter() @ rows) @ weights[f"later.{layer}"][branch]
        branches.append(graph.whole_filter() @ rows)
    return branches


def _skipping(graph, weights, config, training):
    """[size, width]: what each node's own features and structure add."""
    spaces, total, carried = graph.spaces(False, weights.get("structure")), [], 0
    for name, rows in graph.rows.items():
        blocks = [spaces[key][0][rows] for key in (name, None) if key in spaces]
        own = torch.tensor(np.hstack([np.zeros((rows.stop - rows.start, 0)), *blocks]))
        term, trained = torch.zeros(len(own), config.hidden), name == graph.data.labels.node_type
        if "own_weight" in weights:
            read = own if trained else own.new_zeros(len(own), len(weights["own_weight"]))
            term = read @ weights["own_weight"]
            if config.own_layer:
                hidden = torch.relu(
                    read[:, : len(weights["own_first"])] @ weights["own_first"]
                    + weights["own_bias"]
                )
                term = term + hidden @ weights["own_second"]
        if None in spaces and not trained and not training:
            term = term + own @ weights["carry"][carried : (carried := carried + own.shape[1])]
        total.append(term)
    return torch.cat(total)


def _stacked(blocks, weights):
    def own(name):
        return weights[f"stack.{name}"]

    coded = "stack.gate.0.weight" not in weights
    if not coded:
        sure = torch.relu((blocks.amax(dim=2) - 1) @ own("gate.0.weight").T + own("gate.0.bias"))
        gate = torch.sigmoid(sure @ own("gate.2.weight").T + own("gate.2.bias"))
        blocks = blocks * 2 * gate[..., None]
    by_class = blocks.transpose(1, 2)
    shared = 3 * by_class @ own("shared.linear")[0]
    if not coded:
        hidden = torch.relu(by_class @ own("shared.first").T + own("shared.bias")[:, 0])
        shared = shared + 3 * hidden @ own("shared.second")[0]
    hidden = torch.relu(0.3 * blocks.flatten(1) @ own("first") + own("first_bias"))
    rows = 0.3 * hidden @ own("second") + own("bias")
    return rows + shared @ torch.eye(shared.shape[1], rows.shape[1]).double()


def embeddings(graph, weights, config, training=False, label_inputs=None):
    """[size, width] for float64 `weights`, named as in `Model.tensors()`."""
    weights = {name.removeprefix("network."): tensor for name, tensor in weights.items()}
    if config.branches == "whole_twice":
        branches = _whole_twice(graph, weights, config)
    else:
        branches = _both_branches(graph, weights, config, training)
    fused = torch.cat(branches, dim=1) @ weights["fusion_weight"] + weights["fusion_bias"]
    if config.own_features:
        fused = fused + _skipping(graph, weights, config, training)
    if label_inputs is None:
        return fused
    labelled, from_labels = graph.rows[graph.data.labels.node_type], torch.zeros_like(fused)
    if config.label_inputs == "folds":
        from_labels[labelled] = _stacked(label_inputs.double(), weights)
    else:
        rows = label_inputs.double().flatten(1) @ weights["label_weight"]
        from_labels[labelled] = rows + weights["label_bias"]
    if config.label_share != "learned":
        return (1 - config.label_share) * fused + config.label_share * from_labels
    shares = torch.ones(graph.size, 1, dtype=torch.float64)
    a, shares[labelled] = (weights["blend.change"][0] + torch.tensor([0.9, 0.12])).abs()
    return shares * fused + a * from_labels


def link_matrix(head, number, channel):
    """M of a relation, for s = e_src M e_dst. That of a symmetric one is symmetric."""
    matrix = head.weight[number].diag() + head.cross[number].diag().flip(0)
    symmetric = channel.src_type == channel.dst_type and channel.direction == "both"
    return (matrix + matrix.T) / 2 if symmetric else matrix
