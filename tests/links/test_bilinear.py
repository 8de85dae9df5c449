"""The bilinear model against its dense equations, and on planted graphs."""

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torch.nn import functional

import dgl_gahne
from dgl_gahne.config.loading import load_config
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import GraphData, HeldOutEdges, NodeSet
from dgl_gahne.tasks import link_lists
from dgl_gahne.training.bilinear import Gradients
from dgl_gahne.training.defaults import resolve
from tests.support import dense
from tests.support.graphs import academic, assembled, prepared, relation
from tests.support.jobs import metrics
from tests.support.planted import run_defaults, within


def dense_vectors(model, truth, data, hops):
    adjacency = torch.tensor(np.array(truth.adjacency)).float()
    left_out, channels = model.task.config.link.not_spread, model.graph.schema.channels
    spread = torch.tensor([channel.relation not in left_out for channel in channels])
    merged, network = adjacency[spread].sum(dim=0), model.network
    scale = merged.sum(dim=1).clamp_min(1e-9).rsqrt()
    rows = network.rows.clone()
    for number, (name, nodes) in enumerate(data.nodes.items()):
        if nodes.features is not None:
            features = torch.tensor(nodes.features) / nodes.features.shape[1] ** 0.5
            rows[truth.rows[name]] += features @ network.projections[str(number)]
    powers = (torch.matrix_power(scale[:, None] * merged * scale, k) for k in range(hops + 1))
    spread = sum(powers) @ rows / (hops + 1)
    links = (adjacency > 0).sum(dim=2)  # if `cites` is directed, it is the channels 1 and 2
    outer = torch.stack([links.sum(0).log1p() - 2, links[1].log1p() - links[2].log1p()], dim=1)
    outer = outer[:, : model.outer]
    return torch.cat([outer, spread[:, model.outer : -model.outer], torch.ones_like(outer)], dim=1)


def dense_objective(model, truth, vectors, decay, rivals_itself):
    """Every node asks along every channel in which it has an answer."""
    schema, rows, losses, sizes, counts = model.graph.schema, model.network.rows, [], [], []
    for number, channel in enumerate(schema.channels):
        first = schema.relation_of[number]
        matrix = dense.link_matrix(model.task.head, first, schema.channels[first])
        for node in np.flatnonzero(truth.adjacency[number].any(axis=1)):
            answers, ends = truth.adjacency[number][node] > 0, truth.rows[channel.dst_type]
            is_end = ends.start <= node < ends.stop and channel.direction != "backward"
            own, wrong = matrix.T if is_end else matrix, np.zeros_like(answers)
            wrong[truth.rows[channel.src_type if is_end else channel.dst_type]] = True
            wrong[node] &= rivals_itself and channel.direction != "both"
            scores = vectors @ (vectors[node] @ own)
            margins = (
                scores[wrong & ~answers].logsumexp(0) - np.log(answers.sum()) - scores[answers]
            )
            losses.append(functional.softplus(margins).mean())
            both = torch.stack([rows[node], rows[node] @ own])
            sizes.append(both[:, model.outer : -model.outer].square().sum())
            counts.append(float(answers.sum()))
    powers = 0.5, 0.25 if model.network.hops else 0.5
    weights, penalties = (functional.normalize(torch.tensor(counts) ** p, 1, 0) for p in powers)
    return torch.stack(losses) @ weights, decay * torch.stack(sizes) @ penalties


@settings(max_examples=8, phases=[Phase.generate])
@given(st.integers(0, 999), st.sampled_from([[], ["cites"]]), st.integers(0, 2), st.booleans())
def test_a_steps_gradients_are_those_of_the_dense_objective(seed, directed, hops, is_given):
    data = academic(seed, weighted=True)
    if is_given:  # between nodes that have no other edge
        data.held_out = {"valid": HeldOutEdges(*np.array([[0], [13], [19]]))}
    chosen = "model.name=bilinear", "sampling.batch_size=999", "train.weight_decay=0.3"
    link = f"link={{valid: 0, test: 0, hops: {hops}}}"
    model = assembled(prepared(data, directed), *chosen, link)[2]
    torch.manual_seed(seed)
    for parameter in model.module.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    truth = dense.DenseGraph(data, directed)
    vectors = dense_vectors(model, truth, data, hops)
    loss, penalty = dense_objective(model, truth, vectors, 0.3, is_given)
    expected = torch.autograd.grad(loss + penalty, list(model.module.parameters()))
    torch.testing.assert_close(Gradients(model)(0), loss, atol=1e-4, rtol=1e-4)
    found = [parameter.grad for parameter in model.module.parameters()]
    torch.testing.assert_close(found, list(expected), atol=1e-5, rtol=1e-3)


def test_drawn_nodes_estimate_a_sum_over_all_and_a_pass_has_each_link_once(monkeypatch):
    monkeypatch.setattr(link_lists, "_LONGEST_LIST", 3)
    pairs = np.unique(
        (np.random.default_rng(0).random((900, 2)) ** 2 * [40, 300]).astype(int), axis=0
    )
    data = GraphData({"a": NodeSet(40), "b": NodeSet(300)}, [relation("a", "r", "b", pairs)], None)
    model = assembled(prepared(data), "model.name=bilinear", "link={valid: 0, test: 0}")[2]
    lists, asked = Gradients(model).lists, []
    for chosen in (each for step in range(8, 12) for each in lists.step(0, step, 4)):
        group = lists.group(chosen, 32, [0])
        asked += zip(group.nodes[group.lists].tolist(), group.answers.tolist(), strict=True)
    assert sorted(asked) == sorted(pair for a, b in pairs for pair in ((a, b + 40), (b + 40, a)))
    chosen = list(lists.step(0, 0, 4))[-1]
    groups = [lists.group(chosen, 32, [seed]) for seed in range(300)]
    sums = [(g.offsets.exp() / (g.drawn - 39)).sum() for g in groups]  # led by the popular nodes
    assert np.mean(sums) == pytest.approx((1 / np.arange(1, 301)).sum(), rel=0.05)


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        (["task=link", "model.hidden=32", "sampling.batch_size=9"], "bilinear"),
        (["model.name=bilinear"], "bilinear"),
        (["task=link", "model.aggregator=gated"], "gahne"),
        (["task=link", "sampling.fanout=5"], "gahne"),
        (["task=joint"], "gahne"),
    ],
)
def test_a_setting_of_networks_keeps_the_network(overrides, name):
    config = load_config({"data": {"source": "memory"}}, overrides)
    assert resolve(config, prepared(academic())).model.name == name


@pytest.mark.parametrize(
    ("setting", "hops", "not_spread"),
    [
        ("task=link", 2, ["cites"]),
        ("link.relations=[cites]", 0, []),
        ("link.relations=[writes]", 2, []),
        ("link={relations: [cites], hops: 1}", 1, []),
        ("link.not_spread=[writes, has_topic]", 0, ["writes", "has_topic"]),
    ],
)
def test_only_the_directed_relation_is_not_spread(setting, hops, not_spread):
    config = load_config({"data": {"source": "memory"}}, ["task=link", setting])
    link = resolve(config, prepared(academic(), ["cites"])).link
    assert (link.hops, link.not_spread) == (hops, not_spread)


def test_an_unknown_relation_is_refused():
    config = load_config({"data": {"source": "memory"}}, ["task=link", "link.not_spread=[cite]"])
    with pytest.raises(GahneError, match="not_spread: there is no relation 'cite'"):
        resolve(config, prepared(academic()))


@pytest.mark.parametrize(("shift", "hops"), [(0, 2), (2, 0)])
def test_rows_are_spread_only_if_the_linked_nodes_of_one_type_are_alike(shift, hops):
    pairs = within(np.random.default_rng(0), 200, 200, 5, shift=shift)
    graph = prepared(GraphData({"a": NodeSet(200)}, [relation("a", "r", "a", pairs)], None))
    assert resolve(load_config({"data": {"source": "memory"}}), graph).link.hops == hops


@pytest.mark.slow
def test_one_directed_type_is_as_good_as_two_types(tmp_path):
    pairs, found = within(np.random.default_rng(0), 200, 200, 12, purity=0.95), {}
    graphs = {
        "a": GraphData(
            {"a": NodeSet(400)}, [relation("a", "r", "a", pairs + np.array([0, 200]))], None
        ),
        "b": GraphData(
            {"a": NodeSet(200), "b": NodeSet(200)}, [relation("a", "r", "b", pairs)], None
        ),
    }
    for other, data in graphs.items():
        directed = ["r"] * (other == "a")
        run = run_defaults(
            data, tmp_path / other, "model.hidden=16", "train.epochs=8", directed=directed
        )
        export = dgl_gahne.load_run(run.path).embeddings
        found[other] = np.array([[link.id for link in export.links("a", n)] for n in range(40)])
    assert (found["a"] >= 200).mean() > 0.99
    same = {name: (ids % 4 == np.arange(40)[:, None] % 4).mean() for name, ids in found.items()}
    assert same["a"] > same["b"] - 0.05 > 0.8


@pytest.mark.slow
def test_a_directed_relation_is_told_from_its_reverse(tmp_path):
    """Community c points to c + 1, and never back."""
    pairs = within(np.random.default_rng(0), 200, 200, 10, purity=1, shift=1)
    data = GraphData({"a": NodeSet(200)}, [relation("a", "next", "a", pairs)], None)
    chosen = "model.hidden=16", "train.epochs=12"
    export = dgl_gahne.load_run(
        run_defaults(data, tmp_path, *chosen, directed="all").path
    ).embeddings
    best = (export.queries("a", "next") @ export.array("a").T).argsort(axis=1)[:, -30:]
    assert (best % 4 == (np.arange(200)[:, None] + 1) % 4).mean() > 0.9


def test_a_star_and_a_node_without_edges_say_so(tmp_path, capsys):
    star = relation("a", "r", "a", [(0, leaf) for leaf in range(1, 9)])
    run = run_defaults(GraphData({"a": NodeSet(10)}, [star], None), tmp_path, "train.epochs=1")
    assert "1 a node(s) have neither an edge nor features" in capsys.readouterr().out
    assert "No link could be held out" in metrics(run.path)["warning"]
    with pytest.warns(UserWarning, match="a 9 has no edge"):
        dgl_gahne.load_run(run.path).embeddings.links("a", 9)
