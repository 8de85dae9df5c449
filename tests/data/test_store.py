import numpy as np
import pytest

from dgl_gahne import dgl
from dgl_gahne.config.loading import load_config
from dgl_gahne.data import csc, store
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.graph import prepared as prepared_module
from dgl_gahne.sampling.draws import EdgeDraws
from tests.support.graphs import academic, all_nodes, assembled, infer, prepared, randomised
from tests.support.jobs import write_project


def embedded(data):
    return infer(randomised(assembled(prepared(data), "model.inputs=mean")[2]))


def test_preparing_in_many_chunks_gives_the_result_of_one(monkeypatch):
    expected = embedded(academic(weighted=True))
    monkeypatch.setattr(csc, "_EDGES_IN_CHUNK", 7)
    monkeypatch.setattr(prepared_module, "_EDGES_IN_CHUNK", 5)
    np.testing.assert_allclose(embedded(academic(weighted=True)), expected, atol=1e-5)


def test_dgl_samples_from_64_bit_indices(monkeypatch):
    monkeypatch.setattr(store, "_INT32_MAX", 50)
    graph = prepared(academic())
    assert graph.adjacency[0].sources.dtype == np.int64
    _, sampler, _ = assembled(graph, "model.order=2")
    whole = sampler.layer(all_nodes(graph), 1)[1].whole.to_scipy(graph.num_nodes)
    np.testing.assert_allclose(whole.sum(axis=1), 1, atol=1e-6)


def test_the_heterograph_holds_the_edges_and_copies_nothing():
    data = academic()
    graph = prepared(data)
    writes = EdgeDraws(graph.adjacency[1], graph.counts[graph.schema.etypes[1].src]).graph
    assert writes.adj_tensors("csc")[1].data_ptr() == graph.adjacency[1].sources.ctypes.data
    found = sorted(zip(*(ends.tolist() for ends in writes.edges()), strict=True))
    assert found == sorted(zip(data.relations[0].src, data.relations[0].dst, strict=True))


@pytest.mark.parametrize("fanout", [1, 2, 50])
def test_a_draw_is_the_one_that_dgls_own_sampler_makes(fanout):
    graph = prepared(academic())
    for etype, adjacency in zip(graph.schema.etypes, graph.adjacency, strict=True):
        draws = EdgeDraws(adjacency, graph.counts[etype.src])
        nodes = np.flatnonzero(adjacency.degree).astype(np.int32)
        drawn = draws(nodes, fanout, seed=7)
        dgl.seed(7)
        sample = dgl.sampling.sample_neighbors(
            draws.graph, {"into": nodes}, fanout, replace=fanout == 1
        )
        assert drawn.tolist() == sample.edata[dgl.EID].tolist()


def test_an_outdated_store_is_removed_once_no_job_uses_it(tmp_path):
    data = load_config(write_project(tmp_path)).data
    in_use = prepare(data)
    old = in_use.folder
    (tmp_path / "tagged.csv").write_text("src,dst\np1,other\n")
    assert prepare(data).folder != old and old.exists()
    del in_use
    prepare(data)
    assert not old.exists()


def test_a_damaged_store_is_rebuilt(tmp_path):
    data = load_config(write_project(tmp_path)).data
    path = prepare(data).folder / "etype-0" / "sources.npy"
    whole = path.read_bytes()
    path.write_bytes(whole[:140])
    prepare(data)
    assert path.read_bytes() == whole


def test_directed_must_name_a_same_type_relation():
    with pytest.raises(GahneError, match="Did you mean 'cites'"):
        prepared(academic(), directed=["cite"])
