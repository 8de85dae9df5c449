import numpy as np
import pytest
import torch
from torch.nn import functional

from dgl_gahne import GAHNE, GahneError, dgl, prepare_graph
from dgl_gahne.config.model import ModelConfig
from tests.support import dense
from tests.support.graphs import heterograph, in_dgl_order, sample_blocks

WIDTHS = {"author": 4, "field": 3, "institution": 2, "paper": 5}


def on_blocks(model, graph, blocks, features=None):
    features, nodes = features or graph.ndata["x"], blocks[0].srcdata[dgl.NID]
    return model(blocks, {name: table[nodes[name]] for name, table in features.items()})


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    dgl.seed(0)


@pytest.fixture
def graph():
    return prepare_graph(heterograph(in_dgl_order(WIDTHS)), "w")


@pytest.mark.parametrize(
    ("aggregator", "layers", "order", "directed"),
    [
        ("gated", 2, 1, []),
        ("attention", 2, 1, ["cites"]),
        ("pooling", 3, 1, []),
        ("mean", 1, 3, []),
        ("gated", 2, 2, ["cites"]),
    ],
)
def test_whole_graph_and_full_blocks_follow_the_dense_equations(
    aggregator, layers, order, directed
):
    data = in_dgl_order(WIDTHS)
    graph = prepare_graph(heterograph(data), "w", directed)
    settings = {"hidden": 8, "aggregator": aggregator, "layers": layers, "order": order}
    model = GAHNE(graph, WIDTHS, **settings).eval()
    weights = {name: value.double() for name, value in model.network.state_dict().items()}
    weights["learned_table"] = torch.zeros(0, 8).double()
    weights["own_weight"] = torch.zeros(WIDTHS["paper"], 8).double()
    reference = dense.DenseGraph(data, directed)
    expected = dense.embeddings(reference, weights, ModelConfig(**settings)).float()
    assert expected.std(dim=0).min() > 1e-3

    whole = model(graph, graph.ndata["x"])
    torch.testing.assert_close(torch.cat(list(whole.values())), expected)
    seeds = {"paper": [19, 3, 1, 7], "institution": [2, 0]}  # unsorted, and one is isolated
    found = on_blocks(model, graph, sample_blocks(graph, seeds, [-1] * (layers * order)))
    for name in WIDTHS:
        torch.testing.assert_close(found[name], expected[reference.rows[name]][seeds.get(name, [])])


def test_sampled_blocks_are_unbiased(graph):
    model = GAHNE(graph, WIDTHS, hidden=8, layers=1, aggregator="mean").eval()  # linear
    exact = model(graph, graph.ndata["x"])["field"].detach()
    with torch.no_grad():
        blocks = (sample_blocks(graph, {"field": range(6)}, [2]) for _ in range(300))
        draws = torch.stack([on_blocks(model, graph, each)["field"] for each in blocks])
    assert draws.std(dim=0).max() > 0.05
    assert ((draws.mean(dim=0) - exact).abs() <= 4.5 * draws.std(dim=0) / 300**0.5 + 1e-5).all()


def test_gradients_of_the_features_match_finite_differences(graph):
    model = GAHNE(graph, WIDTHS, hidden=4, order=2, dropout=0)
    blocks, features = (
        sample_blocks(graph, {"paper": [4, 2], "author": [1]}, [2] * 4),
        graph.ndata["x"],
    )

    def loss(name, table):
        return torch.cat(
            list(on_blocks(model, graph, blocks, features | {name: table}).values())
        ).sum()

    for name, table in features.items():
        leaf = table.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(loss(name, leaf), leaf)
        step = 1e-3 * gradient / gradient.norm()
        slope = (loss(name, table + step) - loss(name, table - step)) / 2e-3
        assert slope.item() == pytest.approx(gradient.norm().item(), rel=0.03)


def communities(items=240, users=60):
    rng = np.random.default_rng(0)
    item = np.repeat(np.arange(items), 5)
    user = rng.integers(0, users // 3, len(item)) * 3 + item % 3
    user = np.where(rng.random(len(item)) < 0.1, rng.integers(0, users, len(item)), user)
    return dgl.heterograph({("user", "buys", "item"): (user, item)}), torch.arange(items) % 3


@pytest.mark.filterwarnings("ignore:Dataloader CPU affinity")
def test_a_plain_loop_learns_with_the_users_own_embedding():
    raw, labels = communities()
    graph = prepare_graph(raw)
    users, head = torch.nn.Embedding(60, 16), torch.nn.Linear(16, 3)
    start = users.weight.detach().clone()
    model = GAHNE(graph, {"user": 16}, hidden=16, aggregator="attention", dropout=0.2)
    optimizer = torch.optim.Adam(torch.nn.ModuleList([users, model, head]).parameters(), 0.02)
    sampler = dgl.dataloading.NeighborSampler([4, 4])
    loader = dgl.dataloading.DataLoader(graph, {"item": torch.arange(150)}, sampler, batch_size=50)
    for _ in range(15):
        for inputs, outputs, blocks in loader:
            scores = head(model(blocks, {"user": users(inputs["user"])})["item"])
            optimizer.zero_grad()
            functional.cross_entropy(scores, labels[outputs["item"]]).backward()
            optimizer.step()
    predicted = head(model.eval()(graph, {"user": users.weight})["item"]).argmax(dim=1)
    assert (predicted == labels)[150:].float().mean() > 0.9
    assert not torch.equal(users.weight, start)


def test_a_loss_on_products_of_embeddings_reaches_every_weight(graph):
    model = GAHNE(graph, WIDTHS, hidden=8, dropout=0)
    embedded = torch.cat(list(model(graph, graph.ndata["x"]).values()))
    (embedded[1:] * embedded[:-1]).sum().backward()
    assert all(weight.grad.any() for weight in model.parameters() if weight.requires_grad)


def test_channels_that_the_loss_cannot_reach_add_nothing(graph):
    model = GAHNE(graph, WIDTHS, hidden=8, dropout=0, loss_on=["field"])
    model(graph, graph.ndata["x"])["field"].square().sum().backward()
    for conv in model.network.layers:
        gradients = conv.weight.grad.split(list(map(len, conv.channel_weights)))
        used = [bool(theta.any()) for theta in conv.channel_weights]
        assert used == [bool(gradient.any()) for gradient in gradients]
    assert used == [c.relation == "has_topic" for c in model.schema.channels]


def test_reverse_edges_and_a_round_trip_through_a_file_change_nothing(tmp_path):
    raw = heterograph(in_dgl_order(WIDTHS, weighted=False))
    graph = prepare_graph(raw)
    model = GAHNE(graph, WIDTHS, hidden=8).eval()
    doubled = prepare_graph(dgl.AddReverse(sym_new_etype=True)(raw).int())
    dgl.save_graphs(str(tmp_path / "graph.bin"), doubled)
    (loaded,), _ = dgl.load_graphs(str(tmp_path / "graph.bin"))
    assert GAHNE(loaded, WIDTHS).schema == model.schema
    torch.testing.assert_close(model(loaded, loaded.ndata["x"]), model(graph, graph.ndata["x"]))


def test_a_graph_of_one_type():
    graph = prepare_graph(dgl.to_bidirected(dgl.graph(([0, 1, 2], [1, 2, 3]))))
    model, features = GAHNE(graph, {"_N": 3}, hidden=8).eval(), torch.randn(4, 3)
    inputs, _, blocks = dgl.dataloading.NeighborSampler([-1, -1]).sample(
        graph, torch.tensor([3, 0])
    )
    assert graph.num_edges() == 6
    torch.testing.assert_close(
        model(blocks, features[inputs])["_N"], model(graph, features)["_N"][[3, 0]]
    )


def test_mistakes_are_named(graph):
    raw, features = heterograph(in_dgl_order(WIDTHS)), graph.ndata["x"]
    model, blocks = GAHNE(graph, WIDTHS), sample_blocks(graph, {"paper": [1]}, [1, 1])
    for mistake, message in [
        (lambda: GAHNE(raw, WIDTHS), "prepare_graph"),
        (lambda: model(raw, features), "prepare_graph"),
        (lambda: prepare_graph(graph), "already prepared"),
        (lambda: GAHNE(graph, {"papers": 5}), "Did you mean 'paper'"),
        (lambda: GAHNE(graph, WIDTHS, aggregator="max"), "aggregator: .*gated"),
        (lambda: model(blocks[:1], features), "needs 2 blocks"),
        (lambda: model(blocks, features), "a row for each source node"),
        (lambda: model(graph, {"paper": features["paper"]}), "'author'.*found none"),
    ]:
        with pytest.raises(GahneError, match=message):
            mistake()
