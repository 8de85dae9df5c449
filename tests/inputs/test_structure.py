import numpy as np
import pytest
import scipy.sparse
import torch
from scipy.sparse.linalg import eigsh

import dgl_gahne
from dgl_gahne.inputs.structure import structure_of
from tests.support.graphs import prepared
from tests.support.jobs import train_here, vectors, write_project
from tests.support.planted import friends


def test_it_spans_the_leading_eigenvectors():
    data = friends(2000, 100)
    (edges,) = data.relations
    matrix = scipy.sparse.csr_array((np.ones(len(edges.src)), (edges.src, edges.dst)), (2000, 2000))
    scale = scipy.sparse.diags_array((matrix + matrix.T).sum(axis=1) ** -0.5)
    leading = eigsh(scale @ (matrix + matrix.T) @ scale, 4, which="LA", v0=np.ones(2000))[1][:, :3]
    found = structure_of(prepared(data), 32).double().numpy()
    unexplained = np.linalg.lstsq(found, leading)[1]
    assert (unexplained < 0.1).all()


@pytest.mark.slow
def test_a_few_new_nodes_leave_the_old_vectors_nearly_unmoved(tmp_path):
    run = dgl_gahne.load_run(
        train_here(write_project(tmp_path, 600), tmp_path / "run", "model.hidden=32")
    )
    with (tmp_path / "papers.csv").open("a") as papers, (tmp_path / "cites.csv").open("a") as cites:
        for number in range(6):
            print(f"0,0,0,new{number},,", file=papers)
            print(f"new{number},p{number}", file=cites)
    before, after = vectors(run.path / "embeddings"), vectors(run.embed(tmp_path / "out").path)
    old = before["paper"]
    moved = np.linalg.norm(after["paper"].loc[old.index] - old, axis=1)
    assert np.quantile(moved, 0.95) < 0.02 * np.linalg.norm(old - old.mean(), axis=1).mean()
    assert not after["paper"].drop(old.index).duplicated().any()


def shuffled_friends(count, seed):
    rng, (edges,) = np.random.default_rng(seed), friends(count, 0, seed).relations
    number = rng.permutation(count)
    made = dgl_gahne.dgl.graph((number[edges.src], number[edges.dst]), num_nodes=count)
    labels = torch.from_numpy(np.argsort(number) % 4)
    made.ndata["label"] = labels
    made.ndata["feat"] = (
        torch.eye(4)[labels] + torch.from_numpy(rng.normal(0, 0.6, (count, 4))).float()
    )
    return made


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    output = tmp_path_factory.mktemp("run")
    return dgl_gahne.train(None, f"output={output}", graph=shuffled_friends(2000, 0))


@pytest.mark.slow
@pytest.mark.parametrize("count", [2000, 1200])
def test_another_graph_with_the_same_numbers_is_embedded_from_its_features(
    run, count, tmp_path, capsys
):
    other = shuffled_friends(count, 1)
    predicted = run.embed(tmp_path / "out", graph=other).predictions()
    assert np.mean(predicted["prediction"].to_numpy() == other.ndata["label"].numpy()) > 0.85
    assert "all its nodes count as new" in capsys.readouterr().out
