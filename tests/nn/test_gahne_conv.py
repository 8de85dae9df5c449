import numpy as np
import pytest
import torch

from dgl_gahne import GahneError, dgl, prepare_graph
from dgl_gahne.nn import GahneConv
from tests.support import dense
from tests.support.graphs import heterograph, in_dgl_order, sample_blocks

WIDTHS = {"author": 4, "field": 3, "institution": 2, "paper": 5}
SEEDS = {"paper": [19, 3, 1, 7], "institution": [2, 0]}  # unsorted, and one is isolated


def equations(layer, truth, kind, shared):
    """Z' of every node, in float64."""
    spaces, channels = truth.spaces(borrow=False), []
    for t, theta in enumerate(layer.channel_weights):
        blocks = [spaces[name][0] for name in sorted(truth.ends[t])]
        inputs = torch.tensor(sum(blocks) if shared else np.hstack(blocks))
        rows = truth.channel_filter(t, layer.order) @ inputs @ theta.double()
        channels.append(rows.relu() if layer.activation else rows)
    weights = {name: t.double() for name, t in layer.aggregator.state_dict().items()}
    return dense.aggregate(kind, channels, weights.get, layer.training).float()


@pytest.mark.parametrize(
    ("order", "activation", "directed"), [(1, True, []), (2, False, ["cites"])]
)
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("aggregator", ["gated", "attention", "pooling", "mean"])
def test_full_blocks_equal_the_whole_graph_and_the_dense_equations(
    aggregator, shared, order, activation, directed
):
    torch.manual_seed(0)
    data = in_dgl_order(dict.fromkeys(WIDTHS, 5) if shared else WIDTHS)
    graph, truth = prepare_graph(heterograph(data), "w", directed), dense.DenseGraph(data, directed)
    layer = GahneConv(graph, 5 if shared else WIDTHS, 6, aggregator, order, activation)
    for training in (True, False):
        whole = layer.train(training)(graph, graph.ndata["x"])
        expected = equations(layer, truth, aggregator, shared)
        torch.testing.assert_close(torch.cat(list(whole.values())), expected)
    assert expected.std(dim=0).min() > 1e-3
    blocks = sample_blocks(graph, SEEDS, [-1] * order)
    found = layer(blocks if order > 1 else blocks[0], blocks[0].srcdata["x"])
    for name, rows in whole.items():
        torch.testing.assert_close(found[name], rows[SEEDS.get(name, [])])


def test_layers_stack_on_blocks_and_pass_gradients():
    graph = prepare_graph(heterograph(in_dgl_order(WIDTHS)))
    first, second = GahneConv(graph, WIDTHS, 6), GahneConv(graph, 6, 3, activation=False)
    gradients = []
    for blocks in sample_blocks(graph, SEEDS, [-1, -1]), [graph, graph]:
        leaves = {name: x.clone().requires_grad_() for name, x in graph.ndata["x"].items()}
        ids = blocks[0].srcdata[dgl.NID] or dict.fromkeys(WIDTHS, slice(None))
        rows = second(blocks[1], first(blocks[0], {n: x[ids[n]] for n, x in leaves.items()}))
        loss = (rows["paper"][SEEDS["paper"]] if blocks[0] is graph else rows["paper"]).sum()
        gradients.append(torch.autograd.grad(loss, [leaves["author"], first.weight]))
    torch.testing.assert_close(*gradients)
    assert all(gradient.any() for gradient in gradients[0])


def test_a_type_without_features_counts_as_zero():
    graph = prepare_graph(heterograph(in_dgl_order(dict.fromkeys(WIDTHS, 5))))
    layer, features = GahneConv(graph, 5, 4), graph.ndata["x"]
    zeros = {name: x * (name == "paper") for name, x in features.items()}
    torch.testing.assert_close(layer(graph, {"paper": features["paper"]}), layer(graph, zeros))


def test_mistakes_are_named():
    raw = heterograph(in_dgl_order(WIDTHS))
    graph, features = prepare_graph(raw), raw.ndata["x"]
    (block,) = sample_blocks(graph, SEEDS, [1])
    for mistake, message in [
        (lambda: GahneConv(raw, 5, 4), "prepare_graph"),
        (lambda: GahneConv(graph, 0, 4), "1 or more"),
        (lambda: GahneConv(graph, 5, 4, "max"), "gated"),
        (lambda: GahneConv(graph, 5, 4)(graph, features), r"expected \[14, 5\] for 'author'"),
        (lambda: GahneConv(graph, WIDTHS, 4, order=2)(block, features), "needs 2 blocks"),
        (lambda: GahneConv(graph, 5, 4, order=2)([block, block], features), "input side first"),
    ]:
        with pytest.raises(GahneError, match=message):
            mistake()
