"""Neither a held-out edge nor a step's own may reach the network, in either direction."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgl_gahne.config.schema import LinkConfig
from dgl_gahne.data.link_split import hold_out_links
from dgl_gahne.tasks.link_queries import LinkSampler
from dgl_gahne.training.loader import Loader
from tests.support import dense
from tests.support.graphs import academic, all_nodes, assembled, infer, prepared, randomised


def pair_of(graph, src_type, src, dst_type, dst):
    return frozenset([graph.offset_of(src_type) + int(src), graph.offset_of(dst_type) + int(dst)])


def held_out_pairs(graph, split):
    edges, channels = graph.links.held_out[split], graph.schema.channels
    return {
        pair_of(graph, channels[c].src_type, src, channels[c].dst_type, dst)
        for c, src, dst in zip(edges.relation, edges.src, edges.dst, strict=True)
    }


def without(data, graph, pairs):
    def kept(edges):
        ends = zip(edges.src, edges.dst, strict=True)
        keep = [pair_of(graph, edges.src_type, s, edges.dst_type, d) not in pairs for s, d in ends]
        weight = None if edges.weight is None else edges.weight[keep]
        return replace(edges, src=edges.src[keep], dst=edges.dst[keep], weight=weight)

    return replace(data, relations=list(map(kept, data.relations)))


def with_inverse(data):
    """As people export them: one relation's edges again, turned round, under another name."""
    writes = data.relations[0]
    ends = {"src_type": "paper", "dst_type": "author", "src": writes.dst, "dst": writes.src}
    return replace(data, relations=[*data.relations, replace(writes, name="written_by", **ends)])


@pytest.mark.parametrize("directed", [[], ["cites"]])
@pytest.mark.parametrize("weighted", [False, True])
def test_embeddings_are_those_of_a_graph_that_never_had_the_held_out_edges(weighted, directed):
    data = with_inverse(academic(weighted=weighted))
    whole = prepared(data, directed)
    assembled(whole, "model.inputs=mean")  # leaves a first hop and means over all edges on disk
    graph = hold_out_links(whole, LinkConfig(valid=0.1, test=0.1))
    valid, test = held_out_pairs(graph, "valid"), held_out_pairs(graph, "test")
    assert len(valid) > 5 and len(test) > 5 and not valid & test

    config, _, model = assembled(whole, "task=link", "link={valid: 0.1, test: 0.1}")
    weights = {name: t.double() for name, t in randomised(model).tensors().items()}
    truth = dense.DenseGraph(without(data, graph, valid | test), directed, all_learned=True)
    expected = dense.embeddings(
        truth, weights, config.model.model_copy(update={"own_features": False})
    )
    expected += weights["head.offset"]
    expected *= 10**0.5 / expected.norm(dim=1, keepdim=True)
    np.testing.assert_allclose(infer(model), expected, rtol=1e-4, atol=1e-4)
    had_edges = sum(dense.DenseGraph(data, directed).members) > 0
    assert (sum(truth.members) > 0).tolist() == had_edges.tolist()


def hiding_some(data, directed, seed, *settings):
    sampler = assembled(
        prepared(data, directed), "task=link", "link={valid: 0, test: 0}", *settings
    )[1]
    graph = sampler.graph
    chosen = np.random.default_rng(seed).choice(graph.links.pairs, 25, replace=False)
    hidden, pairs = LinkSampler(graph, 4).edges(np.sort(chosen)), set()
    for index, edges in hidden.items():
        etype, adjacency = graph.schema.etypes[index], graph.adjacency[index]
        into = adjacency.indptr.searchsorted(edges, "right") - 1 + graph.offsets[etype.dst]
        sources = adjacency.sources[edges] + graph.offsets[etype.src]
        pairs |= set(map(frozenset, zip(into.tolist(), sources.tolist(), strict=True)))
    assert len(pairs) == 25
    return sampler, hidden, dense.DenseGraph(without(data, graph, pairs), directed)


def operators(sampler, fanout):
    identity = torch.eye(sampler.graph.num_nodes)
    block = sampler.layer(all_nodes(sampler.graph), fanout)[1]
    return torch.cat([block.channels @ identity, block.whole @ identity]).double()


def dense_operators(truth, order):
    rows = [truth.channel_filter(t, order)[members] for t, members in enumerate(truth.members)]
    return torch.cat([*rows, truth.whole_filter()])


@given(st.integers(0, 999), st.booleans(), st.sampled_from([[], ["cites"]]), st.integers(1, 2))
def test_a_step_sees_the_graph_without_its_own_pairs(seed, weighted, directed, order):
    data = with_inverse(academic(seed, weighted))
    sampler, hidden, truth = hiding_some(data, directed, seed, f"model.order={order}")
    with sampler.neighbours.hiding(hidden):
        found = operators(sampler, None)
    torch.testing.assert_close(found, dense_operators(truth, order), rtol=0, atol=1e-5)


def test_hiding_a_very_heavy_edge_leaves_the_light_ones_their_share():
    data = academic(weighted=True)
    for edges in data.relations:
        edges.weight[::3] = 1e9
    sampler, hidden, truth = hiding_some(data, [], 0)
    with sampler.neighbours.hiding(hidden):
        found = operators(sampler, None)
    torch.testing.assert_close(found, dense_operators(truth, 1), rtol=0, atol=1e-4)


def test_repeated_rows_do_not_change_what_is_held_out():
    once = academic()
    repeated = [replace(r, src=r.src.repeat(10), dst=r.dst.repeat(10)) for r in once.relations]
    first, second = (
        held_out_pairs(hold_out_links(prepared(data), LinkConfig()), "test")
        for data in (once, replace(once, relations=repeated))
    )
    assert first == second and len(first) == 5


def test_a_sample_never_holds_a_hidden_edge_and_stays_unbiased():
    sampler, hidden, truth = hiding_some(academic(weighted=True), [], 0)
    sampler.neighbours.seed(0)
    with sampler.neighbours.hiding(hidden):
        draws = torch.stack([operators(sampler, 2) for _ in range(400)])
    expected = dense_operators(truth, 1)
    assert (draws[:, expected == 0] == 0).all()
    error = (draws.mean(dim=0) - expected).abs()
    assert (error <= 5 * draws.std(dim=0) / len(draws) ** 0.5 + 2e-3).all()


def test_an_epoch_asks_for_each_training_edge_once_each_way_against_unlinked_nodes(monkeypatch):
    data = academic()
    settings = "sampling.batch_size=16", "link={valid: 0.1, test: 0.1, negatives: 5}"
    _, sampler, model = assembled(prepared(data), "task=link", *settings)
    graph = model.graph
    truth = dense.DenseGraph(
        without(data, graph, held_out_pairs(graph, "valid") | held_out_pairs(graph, "test"))
    )
    embedded, seen, build, asked = [], [], sampler.batch, np.zeros_like(truth.adjacency)

    def spy(nodes, *others):
        embedded.append(nodes)
        seen.append(operators(sampler, None)[-graph.num_nodes :])
        return build(nodes, *others)

    monkeypatch.setattr(sampler, "batch", spy)
    types = np.repeat(np.arange(4), graph.counts)
    for step, batch in enumerate(Loader(model).epoch(0)):
        for each in batch.values:
            positions = each.nodes, each.negatives, each.positives
            nodes, wrong, right = (embedded[step][part.numpy()] for part in positions)
            channels = np.array([graph.schema.etypes[etype].channel for etype in each.etypes])
            question = each.query.numpy()
            np.add.at(asked, (channels[question], nodes[question], right), 1)
            assert not seen[step][nodes[question], right].any()
            assert len(set(types[wrong]) | set(types[right])) == 1
            linked = np.array(truth.adjacency)[channels, nodes][:, wrong] > 0
            spared = np.flatnonzero(linked | (nodes[:, None] == wrong))
            assert set(each.false_negatives.tolist()) == set(spared)
    np.testing.assert_array_equal(asked, truth.adjacency * (1 - np.eye(graph.num_nodes)))
