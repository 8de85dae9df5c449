"""The real `ogb` package loads the generated layouts, and finds in them what our reader finds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dgl_gahne.data import synthetic
from dgl_gahne.data.ogb import DATASETS, csv_gz, write_generated
from dgl_gahne.data.ogb.dataset import import_ogb
from dgl_gahne.data.ogb.evaluator import official_accuracy
from dgl_gahne.graph.data import NO_SPLIT, SPLITS, TRAIN, VALID


def edges_by_triple(graph):
    return {(r.src_type, r.name, r.dst_type): np.stack([r.src, r.dst]) for r in graph.relations}


def test_ogbn_mag_equals_ogbs_loader_and_the_generator(tmp_path, monkeypatch, read):
    monkeypatch.setattr(csv_gz, "WRITE_VALUES", 5000)
    monkeypatch.setattr(csv_gz, "BLOCK_BYTES", 8192)
    write_generated("ogbn-mag", tmp_path, scale=0.001, seed=3)
    dataset = import_ogb("nodeproppred").NodePropPredDataset("ogbn-mag", str(tmp_path))
    theirs, labels = dataset[0]
    splits = dataset.get_idx_split()
    made = synthetic.generate(synthetic.OGBN_MAG.scaled(0.001), tmp_path, seed=3)

    for graph in read("ogbn-mag", tmp_path), made:
        assert graph.generated
        assert {name: n.count for name, n in graph.nodes.items()} == theirs["num_nodes_dict"]
        np.testing.assert_equal(edges_by_triple(graph), theirs["edge_index_dict"])
        assert isinstance(graph.nodes["paper"].features, np.memmap)
        assert_array_equal(graph.nodes["paper"].features, theirs["node_feat_dict"]["paper"])
        assert_array_equal(graph.labels.values, labels["paper"][:, 0])
        assert graph.labels.classes == [0, 1, 2, 3]
        for code, name in enumerate(SPLITS):
            assert_array_equal(np.flatnonzero(graph.labels.split == code), splits[name]["paper"])
    years = [set(theirs["node_year"]["paper"][splits[name]["paper"], 0]) for name in SPLITS]
    assert years == [set(range(2010, 2018)), {2018}, {2019}]


def test_mag240m_equals_ogbs_loader_and_is_mapped_in_place(copy_of, read):
    folder = copy_of("mag240m")
    theirs = import_ogb("lsc").MAG240MDataset(str(folder.parent))
    graph = read("mag240m", folder.parent)

    assert graph.generated
    assert {name: nodes.count for name, nodes in graph.nodes.items()} == {
        "paper": theirs.num_papers,
        "author": theirs.num_authors,
        "institution": theirs.num_institutions,
    }
    features = graph.nodes["paper"].features
    assert_array_equal(features, theirs.paper_feat, strict=True)
    assert features.dtype == np.float16
    for array in features, *(relation.src for relation in graph.relations):
        assert array.filename.is_relative_to(folder)
    for triple, edges in edges_by_triple(graph).items():
        assert_array_equal(edges, theirs.edge_index(*triple))
    assert graph.labels.classes == list(range(theirs.num_classes))
    assert_array_equal(graph.labels.values, np.nan_to_num(theirs.paper_label, nan=-1))
    for code in TRAIN, VALID:
        ids = np.flatnonzero(graph.labels.split == code)
        assert_array_equal(ids, theirs.get_idx_split(SPLITS[code]))
    assert set(graph.labels.split[theirs.get_idx_split("test-whole").numpy()]) == {NO_SPLIT}


@pytest.mark.parametrize("name", DATASETS)
def test_the_address_comes_from_ogb(name):
    assert DATASETS[name].url().endswith(f"/{DATASETS[name].zip_folder}.zip")


@pytest.mark.parametrize("name", ["ogbn-mag", "mag240m"])
def test_official_accuracy(name):
    assert official_accuracy(name, np.array([0, 1, 2, 2]), np.array([0, 1, 2, 0])) == 0.75
