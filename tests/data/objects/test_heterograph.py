import numpy as np
import pytest
import torch

from dgl_gahne import GahneError, GraphSource, dgl, inspect, train
from dgl_gahne.data.objects.heterograph import read

SMALL = ("model.hidden=8", "train.epochs=3", "train.device=cpu")
PAPERS = 30


def library():
    rng = np.random.default_rng(0)
    edges = {
        ("author", "writes", "paper"): (rng.integers(0, 10, 60), np.arange(60) % PAPERS),
        ("paper", "cites", "paper"): (np.arange(PAPERS - 3), np.arange(3, PAPERS)),
    }
    graph, place = dgl.heterograph(edges), torch.arange(PAPERS)
    graph.nodes["paper"].data.update(
        {
            "feat": torch.from_numpy(rng.normal(size=(PAPERS, 4))),
            "label": place % 3 * 10,
            "train_mask": place < 18,
            "val_mask": (place >= 18) & (place < 24),
            "test_mask": (place >= 24).to(torch.uint8),
        }
    )
    graph.edges["writes"].data["share"] = torch.from_numpy(rng.uniform(0.5, 2, 60))
    return graph


def edge_lists(data):
    return {
        r.name: sorted(zip(r.src.tolist(), r.dst.tolist(), strict=True)) for r in data.relations
    }


def test_the_usual_keys_are_read():
    graph = library()
    data = read(GraphSource(graph, weights="share"), [])
    assert data.labels.classes == [0, 10, 20]
    assert data.labels.values.tolist() == [0, 1, 2] * 10
    assert data.labels.split.tolist() == [0] * 18 + [1] * 6 + [2] * 6
    np.testing.assert_allclose(data.nodes["paper"].features, graph.ndata["feat"]["paper"], 1e-6)
    weights = {relation.name: relation.weight for relation in data.relations}
    np.testing.assert_allclose(weights["writes"], graph.edges["writes"].data["share"], 1e-6)
    assert weights["cites"] is None and data.nodes["author"].features is None


def test_missing_labels_a_drawn_split_and_several_labels():
    graph = library()
    data = graph.nodes["paper"].data
    data["gaps"] = torch.cat([torch.tensor([-1, np.nan] * 3), torch.arange(24.0) % 2])[:, None]
    labels = read(GraphSource(graph, labels="gaps", split=(0.5, 0.25)), []).labels
    assert (labels.split[:6] == -1).all() and (labels.values[:6] == -1).all()
    assert np.bincount(labels.values[labels.split == 0]).tolist() == [6, 6]
    assert (read(GraphSource(graph, labels="gaps"), []).labels.split[:6] == -1).all()
    data["tags"] = torch.eye(3)[torch.arange(PAPERS) % 3] + torch.tensor([0, 0, 1]) > 0
    assert (read(GraphSource(graph, labels="tags"), []).labels.values == data["tags"].numpy()).all()


@pytest.mark.parametrize("own_type", [False, True])
def test_reverse_edges_count_once(own_type):
    graph = library()
    doubled = dgl.AddReverse(sym_new_etype=own_type)(graph)
    assert doubled.num_edges() == 2 * graph.num_edges()
    data = read(doubled, [])
    assert edge_lists(data) == edge_lists(read(graph, []))
    assert "'rev_writes' is the reverse of 'writes', so they are one channel" in data.notes


def test_a_reverse_that_differs_stays_and_is_pointed_out():
    graph = dgl.AddReverse(copy_edata=True)(library())
    graph.edges["rev_writes"].data["share"] = torch.ones(60)
    data = read(GraphSource(graph, weights="share"), ["cites"])
    assert {name: len(edges) for name, edges in edge_lists(data).items()} == {
        "writes": 60,
        "rev_writes": 60,
        "cites": 54,
    }
    assert "'rev_writes' is not exactly the reverse of 'writes'" in data.notes[0]


@pytest.mark.parametrize(
    ("node_data", "keys", "message"),
    [
        ({}, {"features": "feats"}, "features: .*Did you mean 'feat'"),
        ({}, {"features": {"author": "feat"}}, "'author' has no 'feat'"),
        ({}, {"features": "label"}, "is the label"),
        ({}, {"labels": "labels"}, "labels: .*Did you mean 'label'"),
        ({}, {"weights": {"write": "share"}}, "Did you mean 'writes'"),
        ({}, {"split": ("train_mask", "train_mask", None)}, "node 0 is in both"),
        ({}, {"split": ("train_mask", "label", None)}, "true or false"),
        ({}, {"split": (0.9, 0.2)}, "two shares"),
        ({}, {"ids": {"author": ["a"] * 10}}, "two author nodes have the id 'a'"),
        ({}, {"ids": {"author": ["a"]}}, "10 nodes and 1 ids"),
        ({}, {"ids": {"author": [*range(9), "a"]}}, "all text or all integers"),
        ({"feat": torch.full((PAPERS, 2), np.nan)}, {}, "node 0 is not finite"),
        ({"feat": torch.zeros(PAPERS, 2, 2)}, {}, r"expected \[nodes, width\]"),
        ({"label": torch.full((PAPERS,), 0.5)}, {}, "fractions"),
        ({"label": torch.full((PAPERS, 2), 2)}, {}, "only 0 and 1"),
    ],
)
def test_mistakes_are_named(node_data, keys, message):
    graph = library()
    graph.nodes["paper"].data.update(node_data)
    with pytest.raises(GahneError, match=message):
        read(GraphSource(graph, **keys), [])


def test_weights_and_the_labelled_type_are_checked():
    graph = library()
    graph.edges["writes"].data["share"][3] = 0
    with pytest.raises(GahneError, match="above 0"):
        read(GraphSource(graph, weights="share"), [])
    graph.nodes["author"].data["label"] = torch.arange(10) % 2
    with pytest.raises(GahneError, match="labelled_type"):
        read(graph, [])
    assert read(GraphSource(graph, labelled_type="author"), []).labels.node_type == "author"


def test_the_content_names_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first = train(None, *SMALL, graph=library())
    assert train(None, *SMALL, graph=dgl.AddReverse()(library()).int()).path == first.path
    assert "Resuming after 3 epoch(s)" in capsys.readouterr().out
    changed = library()
    changed.nodes["paper"].data["feat"][5, 1] += 1
    with pytest.raises(GahneError, match="holds a different run"):
        train(None, *SMALL, f"output={first.path}", graph=changed)
    assert first.predictions()["label"].tolist() == [0, 10, 20] * 10
    assert "author -writes- paper" in inspect(graph=changed)


def test_a_bare_graph_is_read_as_in_training(tmp_path):
    graph = dgl.AddReverse()(library())
    graph.edges["writes"].data["share"] = library().edges["writes"].data["share"]
    source = GraphSource(graph, weights="share", split=("train_mask", "val_mask", None))
    run = train(None, *SMALL, f"output={tmp_path}/run", graph=source)
    for key in ("label", "train_mask", "val_mask"):
        del graph.nodes["paper"].data[key]
    again = run.embed(tmp_path / "again", graph=graph)
    np.testing.assert_allclose(again.array("paper"), run.embeddings.array("paper"), atol=1e-6)

    with pytest.raises(GahneError, match="weights='share'"):
        run.embed(tmp_path / "new", graph=GraphSource(graph))
    graph.add_edges([0], [1], {"share": torch.ones(1).double()}, etype="writes")
    with pytest.raises(GahneError, match="in both directions"):
        run.embed(tmp_path / "new", graph=graph)


def test_a_changed_graph_is_matched_by_id(tmp_path):
    graph, names = library(), [f"a{number}" for number in range(10)]
    run = train(
        None, *SMALL, f"output={tmp_path}/run", graph=GraphSource(graph, ids={"author": names})
    )
    turned = dgl.node_subgraph(
        graph, {"author": torch.arange(10).flip(0), "paper": torch.arange(PAPERS)}
    )
    turned.add_nodes(1, ntype="author")
    source = GraphSource(turned, ids={"author": [*names[::-1], "new"]})
    new = run.embed(tmp_path / "new", graph=source)
    assert new.ids("author") == [*names[::-1], "new"]
    np.testing.assert_allclose(
        new.array("author", names), run.embeddings.array("author"), atol=1e-6
    )
    with pytest.raises(GahneError, match="'author' needs ids"):
        run.embed(tmp_path / "new", graph=turned)


@pytest.mark.parametrize("model", ["gahne", "deepwalk"])
def test_a_graph_without_labels_trains_and_embeds_a_new_node(tmp_path, model):
    graph = library()
    del graph.nodes["paper"].data["label"]
    with pytest.raises(GahneError, match="no data under 'label'"):  # its masks say it has some
        read(graph, [])
    assert read(GraphSource(graph, labels=None), []).labels is None
    del graph.nodes["paper"].data["train_mask"]
    settings = {"model": {"name": model}, "output": tmp_path / "run", "export": {"report": False}}
    run = train(settings, *SMALL, graph=graph)
    with pytest.raises(GahneError, match="its data has no labels"):
        run.predictions()
    graph.add_edges([10], [0], etype="writes")
    assert run.embed(tmp_path / "out", graph=graph).vector("author", 10).any()
