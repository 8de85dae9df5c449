"""PyG's and NetworkX's graphs, and DGL graphs and frames in their less usual forms."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from dgl_gahne import GahneError, GraphSource, dgl, inspect, prepare_graph, train
from dgl_gahne.config.loading import load_config
from dgl_gahne.data.objects.frames import prepare_frames
from dgl_gahne.data.objects.heterograph import read

BRIEF = ("model.hidden=8", "train.epochs=1", "train.device=cpu", "export.report=false")
NODES = torch.arange(20)
EDGE = {
    "name": "e",
    "file": "e",
    "src": {"type": "n", "column": "a"},
    "dst": {"type": "n", "column": "b"},
}


def edge_lists(data):
    return {
        (r.src_type, r.name, r.dst_type): sorted(zip(r.src.tolist(), r.dst.tolist(), strict=True))
        for r in data.relations
    }


def ring(**data):
    graph = dgl.graph((NODES, (NODES + 1) % 20))
    graph.ndata.update(data)
    return graph


@pytest.mark.slow
def test_pyg(monkeypatch):
    # PyG 2.8 compiles a few helpers on import, with a function that the latest torch has dropped.
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
    from torch_geometric.data import Data, HeteroData
    from torch_geometric.transforms import ToUndirected

    data, x = HeteroData(), torch.arange(12.0).reshape(4, 3)
    data["paper"].update({"x": x, "y": torch.tensor([0, 1, -1, 1]), "train_mask": x[:, 0] < 6})
    data["author"].num_nodes, data["lonely"].num_nodes = 3, 2
    data["author", "writes", "paper"].edge_index = torch.tensor([[0, 1], [3, 2]])
    data["author", "writes", "paper"].share = torch.tensor([0.5, 2])
    found = read(GraphSource(ToUndirected()(data), weights="share"), [])
    assert {name: n.count for name, n in found.nodes.items()} == {
        "author": 3,
        "lonely": 2,
        "paper": 4,
    }
    assert edge_lists(found) == {("author", "writes", "paper"): [(0, 3), (1, 2)]}
    assert found.relations[0].weight.tolist() == [0.5, 2]
    assert np.array_equal(found.nodes["paper"].features, x)
    assert (found.labels.values.tolist(), found.labels.split.tolist()) == (
        [0, 1, -1, 1],
        [0, 0, -1, -1],
    )
    plain = read(Data(x=x, edge_index=torch.tensor([[0, 1], [1, 0]])), [])
    assert edge_lists(plain) == {("node", "edge", "node"): [(0, 1)]}
    data["author"].num_nodes = 1
    with pytest.raises(GahneError, match="outside the 1 of 'author'"):
        read(data, [])


def test_networkx_with_types():
    network = nx.MultiGraph()
    network.add_node("p1", type="paper", x=[1, 2], label="db", colour=object())
    network.add_node(7, type="author")
    network.add_node("p2", type="paper", x=np.array([3, 4]))
    network.add_edges_from([("p1", 7, {"weight": 3}), (7, "p2"), (7, "p2")], type="writes")
    found = read(GraphSource(network, weights="weight"), [])
    assert {name: n.ids.to_pylist() for name, n in found.nodes.items()} == {
        "author": [7],
        "paper": ["p1", "p2"],
    }
    assert edge_lists(found) == {("author", "writes", "paper"): [(0, 0), (0, 1), (0, 1)]}
    assert found.relations[0].weight.tolist() == [3, 1, 1]
    assert found.nodes["paper"].features.tolist() == [[1, 2], [3, 4]]
    assert (found.labels.classes, found.labels.values.tolist()) == (["db"], [0, -1])
    assert "not read: 'colour'" in found.notes[-1]
    network.add_node("untyped")
    with pytest.raises(GahneError, match="1 nodes have no 'type'"):
        read(network, [])


def test_networkx_trains_and_embeds_a_new_node(tmp_path):
    club = nx.karate_club_graph()
    run = train(None, *BRIEF, f"output={tmp_path}/run", graph=GraphSource(club, labels="club"))
    assert run.predictions()["label"].to_dict() == dict(club.nodes(data="club"))
    club.add_edge(99, 0)
    assert run.embed(tmp_path / "out", graph=club).vector("node", 99).any()


@pytest.mark.parametrize("held_as", ["csc", "csr"])
def test_a_graph_in_one_sparse_format(held_as):
    graph = dgl.graph(([3, 0, 2], [1, 2, 0]))
    graph.edata["w"] = torch.tensor([1.0, 2, 3])
    (found,) = read(GraphSource(graph.formats(held_as), weights="w"), []).relations
    assert set(zip(found.src, found.dst, found.weight, strict=True)) == {
        (3, 1, 1),
        (0, 2, 2),
        (2, 0, 3),
    }
    assert prepare_graph(graph.formats(held_as)).num_edges() == prepare_graph(graph).num_edges()


def test_x_and_y_are_used_and_other_keys_are_named():
    found = read(ring(x=NODES / 2, y=NODES % 2, age=NODES), [])
    assert found.nodes["_N"].features.ravel().tolist() == (NODES / 2).tolist()
    assert found.labels.values.tolist() == [0, 1] * 10
    assert "not read: 'age'" in found.notes[-1]
    trained_without = read(ring(), []).encoders
    assert read(ring(x=NODES / 2), [], trained_without).nodes["_N"].features is None


@pytest.mark.parametrize("loops_too", [False, True])
def test_self_loops_count_once_among_edges_listed_both_ways(loops_too):
    graph = dgl.add_reverse_edges(
        dgl.graph(([0, 1, 2, 2], [1, 1, 2, 2])), exclude_self=not loops_too
    )
    assert edge_lists(read(graph, [])) == {("_N", "_E", "_N"): [(0, 1), (1, 1), (2, 2), (2, 2)]}


@pytest.mark.parametrize(
    ("directed", "linked", "kept"),
    [
        ("cited", "null", "cited"),
        ("citing", "null", "citing"),
        ("", "[citing]", "citing"),
        ("cited,citing", "[cited,citing]", "cited"),
        ("cited", "[citing]", "citing"),
    ],
)
def test_either_name_of_a_mirrored_relation_works(directed, linked, kept):
    ends = NODES, (NODES + 1) % 20
    graph = dgl.heterograph({("p", "citing", "p"): ends, ("p", "cited", "p"): ends[::-1]})
    text = inspect(None, f"data.directed=[{directed}]", f"link.relations={linked}", graph=graph)
    assert f"p -{kept}{'>' if directed else '-'} p" in text and "would stop" not in text


def test_the_callers_torch_state_changes_nothing_and_is_kept(tmp_path):
    graph = ring(feat=NODES / 20, label=NODES % 2)
    usual = train(None, *BRIEF, f"output={tmp_path}/a", graph=graph)
    torch.set_default_dtype(torch.float64)
    try:
        before = torch.get_rng_state()
        with torch.no_grad(), torch.autocast("cpu"):
            run = train(None, *BRIEF, f"output={tmp_path}/b", graph=graph)
            assert not torch.is_grad_enabled() and torch.is_autocast_enabled("cpu")
        assert torch.get_default_dtype() == torch.float64
        assert torch.equal(torch.get_rng_state(), before)
        from_module = run.model()({"_N": None})["_N"].detach()
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.array_equal(run.embeddings.array("_N"), usual.embeddings.array("_N"))
    np.testing.assert_allclose(from_module, usual.embeddings.array("_N"), atol=1e-5)


def prepared(frames, **data):
    return prepare_frames(load_config({"data": {"edges": [EDGE], **data}}).data, frames)


def test_tuples_are_ids():
    grid = nx.grid_2d_graph(4, 5)
    graph = prepared({"e": nx.to_pandas_edgelist(grid, "a", "b")})
    assert set(graph.text_ids(0).to_pylist()) == set(map(str, grid))
    assert graph.edge_counts == (31,)


@pytest.mark.parametrize("as_file", [False, True])
def test_a_categorical_of_integers_is_a_category(tmp_path, as_file):
    frames = {"e": pd.DataFrame({"a": [0], "b": [1]})}
    nodes = {"n": {"file": "n", "id": "id", "features": ["shop"]}}
    for cells, width in [([5, 7, 9], 1), (pd.Categorical([5, 7, 9]), 3)]:
        frame = pd.DataFrame({"id": range(3), "shop": cells})
        frame.to_parquet(tmp_path / "n")
        graph = prepared(frames if as_file else frames | {"n": frame}, nodes=nodes, root=tmp_path)
        assert graph.widths == (width,)


def test_labels_that_may_be_no_classes():
    def described(values, *overrides):
        frame = pd.DataFrame({"a": range(len(values)), "b": 0, "y": values})
        labels = {"file": "e", "type": "n", "id": "a", "column": "y"}
        return inspect(
            {"data": {"edges": [EDGE], "labels": labels}}, *overrides, frames={"e": frame}
        )

    assert "'-1' is read as a class" in described([0, 1, -1] * 5)
    minutes = np.random.default_rng(0).exponential(30, 300).astype(int)
    assert "Say what they are with `task`" in described(minutes)
    assert "would stop" not in described(minutes, "task=classification")
    assert "would stop" not in described(np.arange(300) % 100)
