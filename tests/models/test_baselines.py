import numpy as np
import pytest
import torch
from torch.nn import functional

from dgl_gahne import dgl
from dgl_gahne.cli import main
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import TRAIN, GraphData, NodeSet
from dgl_gahne.jobs.sizing import estimate
from dgl_gahne.sampling.metapaths import by_priority, path_ends
from tests.support.dense import DenseGraph
from tests.support.graphs import (
    academic,
    all_nodes,
    assembled,
    cyclic_labels,
    in_float64,
    infer,
    learned_rows,
    prepared,
    randomised,
    relation,
)
from tests.support.jobs import (
    assert_identical_runs,
    assert_same_vectors,
    metrics,
    run_ranks,
    train_arguments,
    train_here,
    vectors,
    write_project,
)

NAMES = ["gcn", "gat", "han", "dhne", "rgcn"]
PATHS = "model.metapaths=[[paper, author, paper], [paper, paper]]"
FEATURES = (("paper", 5), ("field", 3))
INPUTS = {
    "mean": (FEATURES, "mean"),
    "features and learned": (FEATURES, "learned"),
    "other types' features": (FEATURES[1:], "learned"),
    "identity": ((), "learned"),
}


def settings(name, *more):
    return [f"model.name={name}", "model.heads=2", PATHS, *more]


def assert_close(found, expected):
    found, expected = (torch.as_tensor(value).detach().double() for value in (found, expected))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


class Equations:
    """Each baseline on dense float64 matrices, from the raw edge lists and the model's weights."""

    def __init__(self, data, model, directed=()):
        self.graph, self.config = DenseGraph(data, directed), model.spec.config
        self.weights = in_float64(model)
        self.names, self.used_rows = list(data.nodes), 0
        self.spaces = self.graph.spaces(borrow=self.config.inputs == "mean")
        self.everyone = np.ones(self.graph.size, bool)

    def of_type(self, name):
        mask = ~self.everyone
        mask[self.graph.rows[name]] = True
        return mask

    def x_theta(self, prefix, nodes):
        """X Θ, zero outside `nodes`. Calls take the learned table's rows in their order."""
        result = torch.zeros(self.graph.size, self.config.hidden, dtype=torch.float64)
        learned = nodes.copy()
        for space, (block, types) in self.spaces.items():
            for name in types:
                learned &= ~self.of_type(name)
            if (weight := self.weights.get(f"{prefix}{self.names.index(space)}")) is not None:
                result = result + torch.tensor(block * nodes[:, None]) @ weight
        start, self.used_rows = self.used_rows, self.used_rows + learned.sum()
        identity = torch.eye(self.graph.size, dtype=torch.float64)[:, learned]
        return result + identity @ self.weights["learned_table"][start : self.used_rows]

    def attend(self, prefix, adjacency, rows):
        rows = rows.unflatten(1, (self.config.heads, -1)).transpose(0, 1)
        node, neighbour = (rows @ self.weights[prefix + k].mT for k in ("of_node", "of_neighbour"))
        scores = functional.leaky_relu(node + neighbour.mT, 0.2) + torch.tensor(adjacency).log()
        heads = scores.softmax(dim=2) @ rows
        return heads.transpose(0, 1).flatten(1) + self.weights[prefix + "bias"]

    def gcn(self):
        step = self.graph.whole_filter()
        rows = step @ self.x_theta("first.weights.", self.everyone)
        for layer in range(self.config.layers - 1):
            rows = step @ rows.relu() @ self.weights[f"weights.{layer}"]
        return rows + self.weights["bias"]

    def gat(self):
        adjacency = sum(self.graph.adjacency) + np.eye(self.graph.size)
        rows = self.attend("attention.0.", adjacency, self.x_theta("first.weights.", self.everyone))
        for layer in range(1, self.config.layers):
            rows = functional.elu(rows) @ self.weights[f"weights.{layer - 1}"]
            rows = self.attend(f"attention.{layer}.", adjacency, rows)
        return rows

    def dhne(self):
        steps = [self.graph.channel_filter(t, 1) for t in range(len(self.graph.members))]
        inputs = [self.x_theta(f"first.weights.{t}_", m) for t, m in enumerate(self.graph.members)]
        for layer in range(self.config.layers):
            rows = torch.cat(list(map(torch.matmul, steps, inputs)), dim=1)
            if layer < self.config.layers - 1:
                inputs = rows.relu() @ self.weights[f"weights.{layer}"]
        return rows @ self.weights["fusion_weight"] + self.weights["fusion_bias"]

    def rgcn(self):
        graph, means, sources = self.graph, [], {}
        for adjacency, ends, members in zip(
            graph.adjacency, graph.ends, graph.members, strict=True
        ):
            ends, first = sorted(ends, key=self.names.index), len(means)
            for place, name in enumerate(ends):
                means.append(graph._normalise(adjacency * self.of_type(name)[:, None]))
                reader = first + len(ends) - 1 - place  # the direction that leads out of `name`
                prefix = f"first_etypes.weights.{reader}_"
                sources[reader] = self.x_theta(prefix, members & self.of_type(name))
        types = list(map(self.of_type, self.names))
        own = [self.x_theta(f"first_self.weights.{t}_", mask) for t, mask in enumerate(types)]
        for layer in range(self.config.layers):
            biases = self.weights[f"biases.{layer}"].view(len(types), -1)
            rows = sum(mean @ sources[etype] for etype, mean in enumerate(means))
            for t, mask in enumerate(types):
                rows = rows + torch.tensor(mask[:, None]) * (own[t] + biases[t])
            if layer < self.config.layers - 1:
                sources = rows.relu() @ self.weights[f"etype_weights.{layer}"]
                own = rows.relu() @ self.weights[f"self_weights.{layer}"]
        return rows

    def reach(self, path):
        reached = np.diag(self.of_type(path[0]))
        for name in path[1:]:
            reached = (reached @ sum(self.graph.adjacency) > 0) & self.of_type(name)
        return reached

    def han(self, training=True):
        papers, paths = self.of_type("paper"), self.config.metapaths
        graphs = [1.0 * (self.reach(path) | np.diag(self.everyone)) for path in paths]
        inputs = [self.x_theta(f"first.weights.{p}_", papers) for p in range(len(paths))]
        for layer in range(self.config.layers):
            prefixes = [f"of_nodes.{layer * len(paths) + p}." for p in range(len(paths))]
            parts = functional.elu(torch.stack(list(map(self.attend, prefixes, graphs, inputs))))
            weight, bias, query, shares = (
                self.weights[f"of_paths.{layer}.{key}"]
                for key in ("weight", "bias", "query", "shares")
            )
            if training:
                scores = torch.tanh(parts[:, papers] @ weight + bias) @ query
                shares = scores.mean(dim=(1, 2)).softmax(dim=0)
            rows = (shares[:, None, None] * parts).sum(dim=0)
            if layer < self.config.layers - 1:
                inputs = rows @ self.weights[f"weights.{layer}"]
        return rows


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize(("layers", "directed"), [(1, ()), (2, ()), (3, ("cites",))])
@pytest.mark.parametrize("name", NAMES)
def test_outputs_and_gradients_match_the_dense_equations(name, layers, directed, inputs):
    widths, kind = INPUTS[inputs]
    data = academic(weighted=True, widths=widths)
    graph = prepared(data, directed)
    # GAHNE's `order` must change nothing.
    more = f"model.layers={layers}", f"model.inputs={kind}", "model.order=2"
    config, sampler, model = assembled(graph, *settings(name, *more))
    truth = Equations(data, randomised(model), directed)
    papers = graph.of_type(graph.schema.type_number("paper"))
    expected = getattr(truth, name)()[papers] @ truth.weights["head.weight"]
    assert truth.used_rows == len(model.table)
    assert len(model.table) == sampler.learned_rows(graph, sampler.plan, config.model)
    batch = sampler.batch(papers, config.fanouts())
    model.table.requires_grad_()
    found = model.task.head(model.network(batch, learned_rows(model, batch)))
    assert_close(found, expected)

    direction = torch.randn(found.shape, generator=torch.Generator().manual_seed(0))
    (found * direction).sum().backward()
    (expected * direction).sum().backward()
    for key, parameter in [*model.network.named_parameters(), ("learned_table", model.table)]:
        if parameter.numel():  # a gradient of None would also stall DDP
            assert_close(parameter.grad, truth.weights[key].grad)


@torch.no_grad()
def test_gat_equals_dgls_own_module():
    data = academic(widths=())
    _, _, model = assembled(prepared(data), *settings("gat", "model.layers=1"))
    (attention,) = randomised(model).network.attention
    counts = (sum(DenseGraph(data).adjacency) + np.eye(len(model.table))).astype(int)
    dst, src = (np.repeat(ends, counts[counts > 0]) for ends in np.nonzero(counts))
    module = dgl.nn.GATConv(len(counts), 4, num_heads=2)
    module.fc.weight.copy_(model.table.T)
    module.attn_l.copy_(attention.of_neighbour.transpose(0, 1))
    module.attn_r.copy_(attention.of_node.transpose(0, 1))
    module.bias.copy_(attention.bias)
    expected = module(dgl.graph((src, dst)), torch.eye(len(counts))).flatten(1)
    assert_close(infer(model), expected)


@pytest.mark.parametrize("inputs", ["mean", "learned"])
@pytest.mark.parametrize("layers", [1, 2, 4])
@pytest.mark.parametrize("name", NAMES)
def test_layer_wise_inference_equals_the_full_pass(name, layers, inputs):
    data = academic(weighted=True)
    graph = prepared(data)
    more = f"model.layers={layers}", f"model.inputs={inputs}", "sampling.first_hop=sampled"
    config, sampler, model = assembled(graph, *settings(name, *more))
    randomised(model).network.eval()
    batch = sampler.batch(all_nodes(graph), config.fanouts())
    expected = model.network(batch, learned_rows(model, batch)).detach()
    if name in ("han", "dhne", "rgcn"):
        truth = Equations(data, model)
        routes = ["paper"], ["author", "paper"], ["field", "paper"]
        reached = sum(map(truth.reach, [*routes, ["institution", "author", "paper"]]))
        expected = truth.graph._normalise(reached) @ expected.double()
    assert_close(infer(model, batch_size=5), expected)
    for some in (all_nodes(graph)[1::3], all_nodes(graph)[15:19]):
        assert_close(infer(model, some, batch_size=3), expected[some])


def test_han_evaluates_with_its_stored_semantic_weights():
    data = academic()
    _, _, model = assembled(prepared(data), *settings("han"))
    truth = Equations(data, randomised(model))
    papers = truth.of_type("paper")
    assert_close(infer(model)[papers], truth.han(training=False)[papers])


@pytest.mark.parametrize("name", NAMES)
def test_weights_that_training_never_reaches_are_zero(name):
    data = academic(widths=())
    data.nodes["prize"] = NodeSet(1)
    data.relations.append(relation("paper", "won", "prize", [(19, 0)]))  # a test node's
    graph = prepared(data)
    config, sampler, model = assembled(graph, *settings(name, "model.hidden=32"))
    start = {key: value.clone() for key, value in model.network.state_dict().items()}
    randomised(model)
    seeds = np.flatnonzero(graph.labels.split == TRAIN) + graph.offset_of("paper")
    batch = sampler.batch(seeds.astype(np.int32), config.fanouts())
    model.network(batch, learned_rows(model, batch)).square().sum().backward()
    for key, parameter in model.network.named_parameters():
        if "fusion" not in key and parameter.dim() > 1:  # an unreached channel brings it only zeros
            blocks = (-1, 32 * 32) if parameter.numel() % (32 * 32) == 0 else (1, -1)
            unreached = ~parameter.grad.reshape(blocks).any(dim=1)
            assert not start[key].reshape(blocks)[unreached].any(), key


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_it_learns_resumes_reports_and_embeds(name, tmp_path):
    config = write_project(tmp_path, train=60, valid=30, test=60)
    sampled = settings(name, "sampling.batch_size=20", "sampling.fanout=2", "train.lr=0.05")
    sampled += ["model.dropout=0.2", "train.patience=null"]
    whole = train_here(
        config, tmp_path / "whole", *sampled, "train.epochs=16", "export.report=true"
    )
    assert metrics(whole)["test"]["accuracy"] > 0.6  # chance is a third
    assert ("paper-author-paper" in (whole / "report.html").read_text()) == (name == "han")
    train_here(config, tmp_path / "resumed", *sampled, "train.epochs=3")
    resumed = train_here(config, tmp_path / "resumed", *sampled, "train.epochs=16")
    assert_identical_runs(whole, resumed)
    assert main(["embed", str(whole), "--out", str(tmp_path / "again")]) == 0
    assert_same_vectors(whole / "embeddings", tmp_path / "again", tolerance=0)

    # In another order the nodes get other numbers, and learned rows must be found by id.
    for path in (tmp_path / "papers.csv", tmp_path / "writes.csv"):
        header, *lines = path.read_text().splitlines()
        path.write_text("\n".join([header, *reversed(lines)]))
    assert main(["embed", str(whole), "--out", str(tmp_path / "moved")]) == 0
    for node_type, frame in vectors(tmp_path / "moved").items():
        assert_close(frame.values, vectors(whole / "embeddings")[node_type].loc[frame.index].values)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_bfloat16_stays_near_float32(name, tmp_path):
    config, losses = write_project(tmp_path, train=300), []
    for precision in ("float32", "bfloat16"):
        more = f"train.precision={precision}", "model.dropout=0", "train.patience=null"
        run = train_here(config, tmp_path / precision, *settings(name, *more))
        losses.append(metrics(run)["test"]["loss"])
    assert losses[1] == pytest.approx(losses[0], abs=0.02)


@pytest.mark.slow
def test_two_ranks_train_the_same_models_as_one(tmp_path):
    config = write_project(tmp_path)
    # The last step has one seed, so one rank gets none.
    exact = "model.dropout=0", "sampling.fanout=all", "sampling.batch_size=13", "train.epochs=2"
    jobs = [
        ["train", *train_arguments(config, tmp_path / name, *settings(name, *exact))]
        for name in NAMES
    ]
    run_ranks(2, jobs)
    for name in NAMES:
        alone = train_here(config, tmp_path / f"{name}-alone", *settings(name, *exact))
        assert_same_vectors(alone / "embeddings", tmp_path / name / "embeddings", tolerance=1e-4)


def test_a_bounded_neighbourhood_is_the_start_of_one_order_over_the_true_one():
    pairs = [(shop, shop % 2) for shop in range(40)] + [(0, 1), (40, 2)]
    nodes = {"shop": NodeSet(42), "service": NodeSet(3)}
    edges = [relation("shop", "offers", "service", pairs)]
    graph = prepared(GraphData(nodes, edges, cyclic_labels("shop", 42)))
    order = by_priority(graph, 0)
    true, kept = (path_ends(graph, [0, 1, 0], order, most).toarray() for most in (99, 6))
    assert true.sum(axis=1).tolist() == [40, *[21, 20] * 19, 21, 1, 0]
    assert (kept <= true).all()
    assert (kept.sum(axis=1) == np.minimum(true.sum(axis=1), 6)).all()
    assert (kept[2:40:2] == kept[2]).all()  # the same neighbours, so the same sample
    assert (kept[0] <= kept[1] | kept[2]).all()
    assert not kept[0, :6].all()  # not simply the lowest numbers


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.metapaths=[]", r"needs model.metapaths.*\[paper, author, paper\]"),
        ("model.metapaths=[[paper, autor, paper]]", "no node type 'autor'.*author"),
        ("model.metapaths=[[author, paper, author]]", "from the trained type 'paper' back"),
        ("model.metapaths=[[paper]]", "from the trained type 'paper' back"),
        ("model.metapaths=[[paper, institution, paper]]", "no relation links them"),
        ("model.metapaths=[[paper, paper], [paper, paper]]", "listed twice"),
        ("model.heads=3", r"model.hidden \(8\) must be a multiple of model.heads \(3\)"),
    ],
)
def test_bad_settings_name_their_cause(override, message):
    with pytest.raises(GahneError, match=message):
        assembled(prepared(academic()), *settings("han", override))


def test_the_size_estimate_counts_only_the_tables_of_the_model():
    graph = prepared(academic())
    sizes = {}
    for name in ("gahne", "gcn", "gat"):
        config, sampler, _ = assembled(graph, *settings(name))
        sizes[name] = estimate(graph, sampler.plan, config)
    assert sizes["gcn"].checkpoint_bytes < sizes["gahne"].checkpoint_bytes
    assert sizes["gat"].first_hop_bytes == 0 < sizes["gcn"].first_hop_bytes
