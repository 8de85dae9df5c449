import numpy as np
import pytest
import scipy.sparse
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
