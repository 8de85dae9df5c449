import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import dense
from tests.support.graphs import (
    academic,
    all_nodes,
    any_graph,
    assembled,
    in_float64,
    infer,
    learned_rows,
    prepared,
    randomised,
)

AGGREGATORS = ["gated", "attention", "pooling", "mean"]
INPUTS = {
    "mean": ((("paper", 5), ("field", 3)), "mean"),
    "features and learned": ((("paper", 5), ("field", 3)), "learned"),
    "identity": ((), "learned"),
    "structure": ((("paper", 5), ("field", 3)), "structure"),
    "only structure": ((), "structure"),
}


def assert_close(found, expected):
    found, expected = (torch.as_tensor(value).detach().double() for value in (found, expected))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def label_inputs(sampler):
    """tests/inputs/test_labels.py checks their values."""
    return sampler.skip and sampler.skip.labels


def check_outputs_and_gradients(data, *overrides, directed=()):
    graph = prepared(data, directed)
    config, sampler, model = assembled(graph, "sampling.fanout=all", *overrides)
    weights = in_float64(randomised(model))
    truth = dense.DenseGraph(data, directed)
    expected = dense.embeddings(truth, weights, config.model, True, label_inputs(sampler))
    expected = expected @ weights["head.weight"]
    batch = sampler.batch(all_nodes(graph), config.fanouts())
    model.table.requires_grad_()
    found = model.task.head(model.network(batch, learned_rows(model, batch)))
    assert_close(found, expected)

    direction = torch.randn(found.shape, generator=torch.Generator().manual_seed(0))
    (found * direction).sum().backward()
    (expected * direction).sum().backward()
    for name, parameter in [*model.network.named_parameters(), ("learned_table", model.table)]:
        if parameter.numel() and parameter.requires_grad:
            assert_close(parameter.grad, weights[name].grad)


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_outputs_and_gradients_match_the_dense_equations(aggregator, order, weighted, inputs):
    widths, kind = INPUTS[inputs]
    settings = f"model.aggregator={aggregator}", f"model.order={order}", f"model.inputs={kind}"
    check_outputs_and_gradients(academic(weighted=weighted, widths=widths), *settings)


@pytest.mark.parametrize("inputs", ["mean", "learned"])
@pytest.mark.parametrize(("layers", "order"), [(1, 1), (3, 2), (4, 1), (2, 3)])
def test_any_depth_and_directed_channels(layers, order, inputs):
    settings = f"model.layers={layers}", f"model.order={order}", f"model.inputs={inputs}"
    check_outputs_and_gradients(academic(weighted=True), *settings, directed=["cites"])


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize(
    "ablation", ["branches=both", "branches=channels", "branches=whole_twice", "channel=cites"]
)
def test_the_papers_model_and_its_ablations_match_the_dense_equations(ablation, inputs):
    widths, kind = INPUTS[inputs]
    paper = "model.label_share=0", "model.own_features=false", f"model.inputs={kind}"
    check_outputs_and_gradients(academic(widths=widths), *paper, f"model.{ablation}")


@pytest.mark.parametrize("kind", ["folds", "leave_one_out"])
def test_a_fixed_label_share_matches_the_dense_equations(kind):
    check_outputs_and_gradients(academic(), "model.label_share=0.7", f"model.label_inputs={kind}")


@given(
    graph=any_graph(),
    aggregator=st.sampled_from(AGGREGATORS),
    layers=st.integers(1, 4),
    order=st.integers(1, 2),
    inputs=st.sampled_from(["structure", "mean", "learned"]),
    first_hop=st.sampled_from(["exact", "sampled"]),
    branches=st.sampled_from(["both", "both", "channels", "whole_twice"]),
    batch_size=st.integers(1, 12),
)
def test_layer_wise_inference_matches_the_equations_on_any_graph(
    graph, aggregator, layers, order, inputs, first_hop, branches, batch_size
):
    data, directed = graph
    config, sampler, model = assembled(
        prepared(data, directed),
        f"model={{aggregator: {aggregator}, layers: {layers}, order: {order}, inputs: {inputs}}}",
        "model.hidden=6",
        f"model.branches={branches}",
        f"sampling.first_hop={first_hop}",
    )
    weights = in_float64(randomised(model))
    truth = dense.DenseGraph(data, directed)
    expected = dense.embeddings(truth, weights, config.model, False, label_inputs(sampler))
    assert_close(infer(model, batch_size=batch_size), expected)
    some = all_nodes(sampler.graph)[1::3]
    assert_close(infer(model, some, batch_size), expected[some])


def test_with_more_classes_than_columns_it_matches_the_equations():
    data = academic()
    config, sampler, model = assembled(prepared(data), "model.hidden=2")
    assert model.spec.coded_classes
    weights, truth = in_float64(randomised(model)), dense.DenseGraph(data, ())
    expected = dense.embeddings(truth, weights, config.model, False, label_inputs(sampler))
    assert_close(infer(model), expected)


@pytest.mark.parametrize("inputs", ["structure", "mean", "learned"])
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_every_route_equals_the_full_graph_pass(aggregator, order, inputs):
    graph = prepared(academic(weighted=True))
    settings = f"model.aggregator={aggregator}", f"model.order={order}", f"model.inputs={inputs}"
    _, aggregating, model = assembled(graph, *settings, "sampling.first_hop=sampled")
    _, cached, twin = assembled(graph, *settings, "sampling.first_hop=exact")
    randomised(model).network.eval()

    def embed(sampler, nodes, fanouts):
        batch = sampler.batch(nodes, fanouts)
        return model.network(batch, learned_rows(model, batch))

    full = embed(aggregating, all_nodes(graph), [None, None])
    seeds = np.array([2, 15, 16, 33, 36, 40], np.int32)
    assert_close(embed(aggregating, seeds, [100, 100]), full[seeds])
    assert_close(embed(cached, seeds, [100, 100]), full[seeds])
    assert_close(infer(randomised(twin), batch_size=5), full)
    if inputs != "learned":  # with the cache, the first fan-out plays no part
        assert_close(embed(cached, seeds, [1, None]), full[seeds])


@pytest.mark.parametrize("order", [1, 2])
def test_the_sampled_estimate_is_unbiased(order):
    data = academic(weighted=True)
    graph, truth = prepared(data), dense.DenseGraph(data)
    _, sampler, _ = assembled(graph, f"model.order={order}")
    identity = torch.eye(graph.num_nodes)
    rows = [truth.channel_filter(t, order)[members] for t, members in enumerate(truth.members)]
    expected = torch.cat([*rows, truth.whole_filter()])
    sampler.neighbours.seed(0)
    blocks = [sampler.layer(all_nodes(graph), 2)[1] for _ in range(400)]
    draws = torch.stack([torch.cat([b.channels @ identity, b.whole @ identity]) for b in blocks])
    error = (draws.mean(dim=0) - expected).abs()
    assert (draws[0] - expected).abs().max() > 0.2  # a single draw is far off
    assert (error <= 5 * draws.std(dim=0) / len(draws) ** 0.5 + 2e-3).all()


def test_float16_features_stay_float16_and_give_the_same_embeddings():
    data = academic()
    for nodes in data.nodes.values():
        if nodes.features is not None:
            nodes.features = nodes.features.astype(np.float16)
    for first_hop in ("exact", "sampled"):
        graph = prepared(data)
        config, sampler, model = assembled(
            graph, "model.inputs=mean", f"sampling.first_hop={first_hop}"
        )
        weights = in_float64(randomised(model))
        truth, labels = dense.DenseGraph(data), label_inputs(sampler)
        expected = dense.embeddings(truth, weights, config.model, False, labels).detach()
        assert {space.table.dtype for space in graph.spaces.values()} == {np.dtype(np.float16)}
        np.testing.assert_allclose(infer(model), expected, atol=5e-3)
