import json
import os
import subprocess

import pytest
import torch

from benchmarks.measure import ROOT
from benchmarks.peers import training
from benchmarks.peers.__main__ import main
from benchmarks.peers.gahne import build_gahne
from benchmarks.peers.graph import load_graph, save_graph, saved_graph
from benchmarks.peers.rgcn import build_rgcn
from dgl_gahne import dgl
from dgl_gahne.data.ogb import write_generated
from dgl_gahne.graph.data import TRAIN, VALID

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Dataloader CPU affinity")]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_generated("ogbn-mag", tmp_path_factory.mktemp("peers"), scale=0.002).parent


@pytest.fixture(scope="module")
def graph(root):
    return load_graph(root)


def report(capsys, root, arguments):
    main([*arguments.split(), "--root", str(root)])
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def most_frequent_share(graph):
    labels = graph.nodes["paper"].data["label"][training.papers_in(graph, VALID)]
    return labels.bincount().max() / len(labels)


@pytest.mark.parametrize(
    "peer",
    [
        "rgcn",
        "rgcn-learned",
        "gahne",
        "gahne --aggregator attention",
        "gahne --aggregator pooling",
        "precomputed --batch-size 128",
    ],
)
def test_each_peer_learns(capsys, root, graph, peer):
    result = report(capsys, root, f"{peer} --epochs 6")
    assert max(result["valid_accuracy"]) > most_frequent_share(graph) + 0.1
    assert len(result["epoch_seconds"]) == 6
    assert not result["extrapolated"]


@pytest.mark.skipif("PYG_PYTHON" not in os.environ, reason="PYG_PYTHON names no Python with PyG")
def test_the_pyg_peer_learns(tmp_path, graph):
    save_graph(graph, tmp_path / "graph.pt")
    command = [os.environ["PYG_PYTHON"], "-m", "benchmarks.peers.pyg", tmp_path / "graph.pt"]
    output = subprocess.check_output(
        [*command, "--splits", str(TRAIN), str(VALID), "--epochs", "6"], cwd=ROOT
    )
    assert max(json.loads(output)["valid_accuracy"]) > most_frequent_share(graph) + 0.1


def test_a_saved_graph_gives_the_same_logits(tmp_path, graph):
    save_graph(graph, tmp_path / "graph.pt")
    logits = []
    for each in (graph, saved_graph(tmp_path / "graph.pt")):
        torch.manual_seed(0)
        model = build_rgcn(each, 4, learned=False)
        logits.append(training.exact_logits(model, each, training.papers_in(each, VALID)))
    torch.testing.assert_close(*logits)


def test_a_few_batches_give_a_flagged_estimate(capsys, root):
    result = report(capsys, root, "rgcn --batches 3 --fanout 5 5")
    assert result["extrapolated"]
    assert result["valid_accuracy"] == []
    assert min(*result["epoch_seconds"], result["setup_seconds"], result["peak_rss_bytes"]) > 0


@pytest.mark.parametrize("build, option", [(build_rgcn, True), (build_gahne, "attention")])
def test_evaluation_equals_a_pass_over_all_neighbours(graph, monkeypatch, build, option):
    monkeypatch.setattr(training, "INFERENCE_BATCH_SIZE", 500)
    model, papers = build(graph, 4, option), training.papers_in(graph, VALID)
    layer_wise = training.exact_logits(model, graph, papers)
    sampler = dgl.dataloading.MultiLayerFullNeighborSampler(2)
    input_ids, _, blocks = sampler.sample(graph, {"paper": papers})
    torch.testing.assert_close(layer_wise, model(input_ids, blocks))


def test_gahne_equals_the_dense_equations(tmp_path):
    graph = load_graph(write_generated("ogbn-mag", tmp_path, scale=0.0003).parent)
    model, papers = build_gahne(graph, 4, "gated").eval(), graph.nodes("paper")
    merged = dgl.to_homogeneous(graph.formats("coo"))
    names = sorted({name.removeprefix("rev_") for name in graph.etypes})
    channel = torch.tensor([names.index(name.removeprefix("rev_")) for name in graph.etypes])
    src, dst = merged.edges()
    eye = torch.eye(merged.num_nodes())
    adjacency = torch.zeros(len(names), *eye.shape).index_put(
        (channel[merged.edata[dgl.ETYPE]], dst, src), torch.tensor(1.0), accumulate=True
    )

    def smooth(edges, rows):
        degree = edges.sum(1, keepdim=True)
        return (edges + eye) / (degree + 1) @ rows * (degree > 0)

    inputs = model.inputs({name: graph.nodes(name) for name in graph.ntypes})
    z = whole = torch.cat([inputs[name] for name in graph.ntypes])
    for layer in model.layers:
        outputs = [f(smooth(edges, z)) for f, edges in zip(layer.filters, adjacency, strict=True)]
        z = sum(g(h).sigmoid() * h for g, h in zip(layer.aggregate.gates, outputs, strict=True))
        whole = layer.whole_filter(smooth(adjacency.sum(0), whole))
    is_paper = merged.ndata[dgl.NTYPE] == graph.get_ntype_id("paper")
    expected = model.head(torch.cat([z, whole], dim=1))[is_paper]
    torch.testing.assert_close(training.exact_logits(model, graph, papers), expected)
