"""Any network on any task, the trained network as a module, and the hook after each epoch."""

import numpy as np
import pandas as pd
import pytest
import torch

import dgl_gahne
from dgl_gahne import GahneError
from dgl_gahne.graph.data import GraphData, NodeSet
from tests.support.graphs import cyclic_labels, relation, trained
from tests.support.jobs import finish, metrics, start, torchrun_command, vectors, write_project

pytestmark = pytest.mark.slow
NETWORKS = ["gahne", "gcn", "gat", "han", "dhne", "rgcn"]
PATHS = "model.metapaths=[[user, item, user], [item, user, item]]"


def communities():
    """Users buy within one of four groups, which the items' tags repeat."""
    rng, users = np.random.default_rng(0), np.repeat(np.arange(120), 12)
    bought = np.c_[users, 4 * rng.integers(40, size=len(users)) + users % 4]
    tagged = np.c_[np.arange(160), np.arange(160) % 4]
    edges = [relation("user", "buys", "item", bought), relation("item", "has", "tag", tagged)]
    nodes = {"user": NodeSet(120), "item": NodeSet(160), "tag": NodeSet(4)}
    return GraphData(nodes, edges, cyclic_labels("user", 120, 4))


@pytest.mark.parametrize("task", ["link", "joint"])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_finds_planted_links(name, task, tmp_path):
    settings = f"model.name={name}", f"task={task}", "link.relations=[buys]", "model.heads=2", PATHS
    run = trained(communities(), tmp_path, *settings, "train.epochs=8", "export.report=false")
    scores = metrics(run.path)["test"]
    assert scores["auc"] > 0.8 and scores["accuracy"] > 0.9
    tags = vectors(run.embeddings)["tag"].to_numpy()
    assert np.isfinite(tags).all() and len(np.unique(tags, axis=0)) == 4


def test_han_names_a_linked_type_that_has_no_meta_path(tmp_path):
    with pytest.raises(GahneError, match="paths from 'tag' back to it"):
        trained(communities(), tmp_path, "model.name=han", "task=link", PATHS)


@pytest.mark.parametrize("setting", ["model.inputs=mean", "task=joint", "model.name=rgcn"])
def test_the_module_gives_the_export_and_fine_tunes(setting, tmp_path):
    run = dgl_gahne.train(write_project(tmp_path), setting, f"output={tmp_path / 'run'}")
    stored, state = (run.path / "model.safetensors").read_bytes(), torch.get_rng_state()
    model, ids = run.model(), ["p7", "p2", "p7", "p30"]
    assert torch.equal(torch.get_rng_state(), state) and model.classes == ["db", "ml", "os"]
    for chosen in ids, None:
        found = model({"paper": chosen})["paper"].detach()
        np.testing.assert_allclose(found, run.embeddings.array("paper", chosen), atol=1e-5)
    optimizer, losses = torch.optim.Adam(model.train().parameters(), 0.05), []
    for _ in range(25):
        rows = model({"paper": ids}, fanout=3)["paper"]
        losses.append((rows[:, 0] - torch.tensor([2, -2, 2, 0])).square().mean())
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert min(losses[-5:]) < losses[0] / 3
    assert (run.path / "model.safetensors").read_bytes() == stored
    with pytest.raises(GahneError, match="No paper has the id 'p999'"):
        model({"paper": ["p1", "p999"]})


def test_the_module_finds_its_frames_in_the_cache_or_asks_for_them(tmp_path):
    config = write_project(tmp_path)
    frames = {"writes.csv": pd.read_csv(tmp_path / "writes.csv")}
    run = dgl_gahne.train(config, f"output={tmp_path / 'run'}", frames=frames)
    found = run.model()({"author": ["a1"]})["author"].detach()
    np.testing.assert_allclose(found, run.embeddings.array("author", ["a1"]), atol=1e-5)
    with pytest.raises(GahneError, match="Pass it again as frames"):
        run.model(f"data.cache={tmp_path / 'empty'}")
    frames["writes.csv"].loc[-1] = ["newcomer", "p3"]
    run.embed(tmp_path / "changed", frames=frames)
    assert run.model()({"author": None})["author"].shape == (15, 8)
    assert run.model(frames=frames)({"author": ["newcomer"]})["author"].any()


@pytest.mark.parametrize("name", ["gahne", "hin2vec"])
def test_on_epoch_gets_each_record_and_can_prune(name, tmp_path):
    config, seen = write_project(tmp_path), []
    settings = f"model.name={name}", "walks.per_node=3", f"output={tmp_path / 'run'}"

    def prune(record):
        seen.append(dict(record))
        record.clear()  # it is a copy
        if len(seen) == 2:
            raise StopIteration

    with pytest.raises(StopIteration):
        dgl_gahne.train(config, *settings, on_epoch=prune)
    run = dgl_gahne.train(config, *settings, on_epoch=prune)
    assert seen == run.metrics["history"] and [each["epoch"] for each in seen] == [1, 2, 3]


def test_the_modules_classes_are_those_of_its_head(tmp_path):
    run = dgl_gahne.train(write_project(tmp_path), f"output={tmp_path / 'run'}")
    papers = tmp_path / "papers.csv"
    papers.write_text(papers.read_text().replace(",db,", ",zz,"))
    model = run.model()
    assert model.classes == ["db", "ml", "os"]
    everyone = model({"paper": None})["paper"]
    torch.testing.assert_close(model({"paper": None}, fanout=[-1, 100])["paper"], everyone)


PRUNING = """
import sys, dgl_gahne
def prune(record):
    raise LookupError(record["epoch"])
for seed in range(2):
    try:
        dgl_gahne.train(sys.argv[1], f"output={sys.argv[1]}-{seed}", on_epoch=prune)
    except LookupError as error:
        print(f"pruned trial {seed} after {error}.", flush=True)
"""


def test_pruning_ends_a_trial_on_all_ranks_and_the_next_can_start(tmp_path):
    (tmp_path / "study.py").write_text(PRUNING)
    output = finish(start(*torchrun_command(2, tmp_path / "study.py", write_project(tmp_path))))
    assert [output.count(f"pruned trial {seed} after 1.") for seed in range(2)] == [2, 2]
