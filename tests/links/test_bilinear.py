"""The bilinear model against its dense equations, and on planted graphs."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import dgl_gahne
from dgl_gahne.config.loading import load_config
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import GraphData, HeldOutEdges, NodeSet
from dgl_gahne.models import bilinear_defaults
from dgl_gahne.tasks import link_lists
from dgl_gahne.training.bilinear import Gradients
from dgl_gahne.training.defaults import resolve
from tests.support import dense
from tests.support.graphs import academic, assembled, prepared, relation
from tests.support.jobs import metrics
from tests.support.planted import run_defaults, within

EVERY_RELATION = "writes, cites, affiliated_with, has_topic"


def dense_vectors(model, truth, data, hops):
    adjacency = torch.tensor(np.array(truth.adjacency)).float()
    left_out, channels = model.task.config.link.not_spread, model.graph.schema.channels
    spread = torch.tensor([channel.relation not in left_out for channel in channels])
    merged, network = adjacency[spread].sum(dim=0), model.network
    degrees = merged.sum(dim=1)
    scale = (degrees + degrees[degrees > 0].mean()).rsqrt()
    rows = network.rows.clone()
    for number, (name, nodes) in enumerate(data.nodes.items()):
        if nodes.features is not None:
            features = torch.tensor(nodes.features) / nodes.features.shape[1] ** 0.5
            rows[truth.rows[name]] += features @ network.projections[str(number)]
    powers = (torch.matrix_power(scale[:, None] * merged * scale, k) for k in range(hops + 1))
    spread = sum(powers) @ rows / (hops + 1)
    links = (adjacency > 0).sum(dim=2)  # if `cites` is directed, it is the channels 1 and 2
    outer = torch.stack([links.sum(0).log1p() - 2, links[1].log1p() - links[2].log1p()], dim=1)
    apart = torch.zeros(len(rows), model.fixed - model.outer)
    for nodes in truth.rows.values():
        counts = [(adjacency[:, nodes, own] > 0).sum(dim=(0, 2)) for own in truth.rows.values()]
        counts = [each for each in counts if each.any()]
        for column, each in enumerate(counts[: apart.shape[1] * (len(counts) > 1)]):
            apart[nodes, column] = each.log1p()
    outer = torch.cat([outer[:, : model.outer], apart], dim=1)
    return torch.cat([outer, spread[:, model.fixed : -model.fixed], torch.ones_like(outer)], dim=1)


def dense_lists(model, truth):
    """Every node asks along every channel in which it has an answer."""
    schema = model.graph.schema
    for number, channel in enumerate(schema.channels):
        first = schema.relation_of[number]
        matrix = dense.link_matrix(model.task.head, first, schema.channels[first])
        for node in np.flatnonzero(truth.adjacency[number].any(axis=1)):
            ends = truth.rows[channel.dst_type]
            is_end = ends.start <= node < ends.stop and channel.direction != "backward"
            types = (channel.src_type, channel.dst_type)[:: -1 if is_end else 1]
            yield (
                channel,
                node,
                truth.adjacency[number][node] > 0,
                types,
                matrix.T if is_end else matrix,
            )


def dense_objective(model, truth, vectors, decay, rivals_itself):
    rows, lists, loss, penalty = model.network.rows, list(dense_lists(model, truth)), 0, 0
    predicted, links = model.task.config.link.relations, 0
    for channel, node, answers, types, own in lists:
        alike = np.array([each.sum() for _, _, each, kind, _ in lists if kind == types])
        weight = answers.sum() ** 0.5 * alike.sum() / np.sqrt(alike).sum()
        is_predicted = channel.relation in predicted
        both = torch.stack([rows[node], rows[node] @ own if is_predicted else rows[node]])
        penalty += decay * weight * both[:, model.fixed : -model.fixed].square().sum()
        if is_predicted:
            wrong = np.zeros_like(answers)
            wrong[truth.rows[types[1]]] = True
            wrong[node] &= rivals_itself and channel.direction != "both"
            scores = vectors @ (vectors[node] @ own)
            of_wrong = scores[wrong & ~answers].logsumexp(0) - np.log(answers.sum())
            loss += weight * functional.softplus(of_wrong - scores[answers]).mean()
            links += weight
    return loss / links, penalty / links


def with_random_weights(data, directed, seed, link):
    chosen = "model.name=bilinear", "sampling.batch_size=999", "train.weight_decay=0.3"
    link = f"link={{valid: 0, test: 0, {link}}}"
    model = assembled(prepared(data, directed), *chosen, "model.hidden=48", link)[2]
    torch.manual_seed(seed)
    for parameter in model.module.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    return model


def gradients_of(model):
    return [parameter.grad.clone() for parameter in model.module.parameters()]


@pytest.mark.parametrize(
    ("seed", "directed", "hops", "is_given", "predicted"),
    [
        (0, [], 2, False, EVERY_RELATION),
        (1, ["cites"], 2, True, EVERY_RELATION),
        (2, ["cites"], 0, False, EVERY_RELATION),
        (3, ["cites"], 0, True, "cites, writes"),
        (4, [], 1, True, "writes"),
        (5, ["cites"], 1, False, "has_topic"),
    ],
)
def test_a_steps_gradients_are_those_of_the_dense_objective(
    seed, directed, hops, is_given, predicted
):
    data = academic(seed, weighted=True)
    if is_given:  # between nodes that have no other edge
        data.held_out = {"valid": HeldOutEdges(*np.array([[0], [13], [19]]))}
    model = with_random_weights(data, directed, seed, f"hops: {hops}, relations: [{predicted}]")
    truth = dense.DenseGraph(data, directed)
    vectors = dense_vectors(model, truth, data, hops)
    loss, penalty = dense_objective(model, truth, vectors, 0.3, is_given)
    expected = torch.autograd.grad(loss + penalty, list(model.module.parameters()))
    torch.testing.assert_close(Gradients(model)(0), loss, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(gradients_of(model), list(expected), atol=1e-5, rtol=1e-3)


def test_the_relation_loss_adds_the_gradients_of_its_dense_form():
    """Each relation is one to one, so every list has the same weight and a single answer."""
    rng, counts = np.random.default_rng(0), {"a": 9, "b": 7}
    named = [("a", "r", "a"), ("a", "s", "a"), ("a", "t", "b"), ("b", "u", "a"), ("a", "v", "b")]
    relations = [
        relation(src, name, dst, np.c_[(order := rng.permutation(7)), np.roll(order, 1)])
        for src, name, dst in named
    ]
    data = GraphData({name: NodeSet(count) for name, count in counts.items()}, relations, None)
    found, truth = [], dense.DenseGraph(data, ["r", "s"])
    for share in (0, 0.5):
        link = f"hops: 0, relations: [r, s, t, u], relation_loss: {share}"
        model = with_random_weights(data, ["r", "s"], 0, link)
        Gradients(model)(0)
        found.append(gradients_of(model))
    vectors, losses = dense_vectors(model, truth, data, 0), []
    lists = [each for each in dense_lists(model, truth) if each[0].relation != "v"]
    matrices = {(channel, types): matrix for channel, _, _, types, matrix in lists}
    for _, node, answers, types, own in lists:
        rivals = torch.stack([own, *(m for (_, kind), m in matrices.items() if kind == types)])
        scores = vectors[node] @ rivals @ vectors[answers.argmax()]
        losses.append(scores[1:].logsumexp(0) - scores[0])
    expected = torch.autograd.grad(
        0.5 * torch.stack(losses).mean(), list(model.module.parameters())
    )
    added = [after - before for before, after in zip(*found, strict=True)]
    torch.testing.assert_close(added, list(expected), atol=1e-5, rtol=1e-3)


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


def test_relations_of_one_name_are_spread_or_not_each_by_itself():
    rng, nodes = np.random.default_rng(0), {"a": NodeSet(40), "b": NodeSet(40)}
    to_others, to_own = (within(rng, 40, 40, links) for links in (8, 1))
    relations = [relation("a", "r", "b", to_others), relation("a", "r", "a", to_own)]
    graph = prepared(GraphData(nodes, relations, None), ["r"])
    model = assembled(graph, "model.name=bilinear", "link={valid: 0, test: 0}")[2]
    assert (model.task.config.link.hops, model.task.config.link.not_spread) == (2, ["a -r> a"])
    spread = model.inputs.operator.to_scipy(80)
    assert spread[:40, 40:].nnz and not spread[:40, :40].nnz


def test_the_likeness_of_linked_nodes_is_judged_without_held_out_edges(monkeypatch):
    pairs, judged = within(np.random.default_rng(0), 200, 200, 5), []
    graph = prepared(GraphData({"a": NodeSet(200)}, [relation("a", "r", "a", pairs)], None))
    monkeypatch.setattr(
        bilinear_defaults, "shared_neighbours", lambda own, _: judged.append(own) or (1, 0)
    )
    resolve(load_config({"data": {"source": "memory"}}), graph)
    assert [own.edge_counts[0] < 0.91 * graph.edge_counts[0] for own in judged] == [True]


def test_patience_and_epochs_follow_a_given_half_life():
    config = load_config({"data": {"source": "memory"}}, ["task=link", "train.lr_half_life=5"])
    train = resolve(config, prepared(academic())).train
    assert (train.patience, train.epochs) == (5, 20)


def test_an_unknown_relation_is_refused():
    config = load_config({"data": {"source": "memory"}}, ["task=link", "link.not_spread=[cite]"])
    with pytest.raises(GahneError, match=r"not_spread: there is no channel 'cite'.*'cites'"):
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
