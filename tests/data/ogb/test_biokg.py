import os
import re

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from dgl_gahne import train
from dgl_gahne.config.sources import OgbData
from dgl_gahne.data import ogb
from dgl_gahne.data.ogb import biokg, biokg_counts, csv_gz, evaluator, raw
from dgl_gahne.data.ogb.dataset import import_ogb
from dgl_gahne.errors import GahneError
from tests.support.jobs import ROOT

pytestmark = pytest.mark.slow
NAME = "ogbl-biokg"
ENDS = "head", "tail"
FIRST = "disease", "disease-protein", "protein"
SECOND = "drug", "drug-disease", "disease"
CANCER = "drug", "drug-drug_cancer", "drug"


def pairs_of(src, dst):
    return list(zip(src.tolist(), dst.tolist(), strict=True))


def test_the_counts_are_the_published_ones():
    assert sum(biokg_counts.NODES.values()) == 93_773 and len(biokg_counts.TRAINING_EDGES) == 51
    assert sum(biokg_counts.TRAINING_EDGES.values()) == 4_762_678


def test_the_reader_equals_ogbs_loader_with_each_edge_once(copy_of, read):
    root = copy_of(NAME).parent
    dataset = import_ogb("linkproppred").LinkPropPredDataset(NAME, str(root))
    theirs, splits, graph = dataset[0], dataset.get_edge_split(), read(NAME, root)
    assert graph.generated and graph.labels is None and len(graph.relations) == 51
    assert {name: nodes.count for name, nodes in graph.nodes.items()} == theirs["num_nodes_dict"]
    for number, relation in enumerate(graph.relations):
        triple = relation.src_type, relation.name, relation.dst_type
        edges = pairs_of(relation.src, relation.dst)
        edges += pairs_of(relation.dst, relation.src) * (triple[0] == triple[2])
        given = [splits["train"][key][splits["train"]["relation"] == number] for key in ENDS]
        assert sorted(edges) == sorted(pairs_of(*theirs["edge_index_dict"][triple]))
        assert sorted(edges) == sorted(pairs_of(*given))
        assert set(theirs["edge_reltype"][triple].flat) == {number}
    for split, edges in graph.held_out.items():
        saved = splits[split]
        assert edges.wrong_src.shape == edges.wrong_dst.shape == (814, 500)
        assert saved["head_type"] == [graph.relations[r].src_type for r in edges.relation]
        assert saved["tail_type"] == [graph.relations[r].dst_type for r in edges.relation]
        np.testing.assert_equal(
            [edges.relation, edges.src, edges.dst, edges.wrong_src, edges.wrong_dst],
            [saved[key].numpy() for key in ("relation", *ENDS, "head_neg", "tail_neg")],
        )


def test_held_out_edges_are_new_and_predictable_and_wrong_answers_are_wrong(copy_of, read):
    graph = read(NAME, copy_of(NAME))
    true_scores, wrong_scores = [], []
    for number, relation in enumerate(graph.relations):
        counts = [graph.nodes[name].count for name in (relation.src_type, relation.dst_type)]
        linked = np.zeros(counts, np.float32)
        linked[relation.src, relation.dst] = 1
        if relation.src_type == relation.dst_type:
            linked += linked.T
        paths = linked @ linked.T @ linked
        for edges in graph.held_out.values():
            own = edges.relation == number
            src, dst = edges.src[own], edges.dst[own]
            assert not linked[src, dst].any()
            linked[src, dst] = 1
            assert not linked[src[:, None], edges.wrong_dst[own]].any()
            assert not linked[edges.wrong_src[own], dst[:, None]].any()
            true_scores.append(paths[src, dst])
            wrong_scores.append(paths[src[:, None], edges.wrong_dst[own]])
    scores = evaluator.official_link_scores(NAME, *map(np.concatenate, (true_scores, wrong_scores)))
    assert scores["hits@10"] > 0.1  # chance is 0.02


@pytest.mark.parametrize("numpy_module", [b"numpy.core", b"numpy._core"])
@pytest.mark.parametrize("text", [str, np.str_])
def test_numpy_arrays_in_torchs_old_format_are_read(copy_of, read, numpy_module, text):
    folder = copy_of(NAME)
    expected, path = read(NAME, folder).held_out["test"], folder / biokg.HELD_OUT["test"]
    saved = {
        key: list(map(text, value)) if isinstance(value, list) else value.long().numpy()
        for key, value in torch.load(path, weights_only=True).items()
    }
    torch.save(saved, path, _use_new_zipfile_serialization=False)
    path.write_bytes(re.sub(rb"numpy\._?core", numpy_module, path.read_bytes()))
    np.testing.assert_equal(vars(read(NAME, folder).held_out["test"]), vars(expected))


def test_relations_are_numbered_by_their_own_files_and_one_way_edges_stay(copy_of, read):
    folder = copy_of(NAME)
    csv_gz.write_rows(folder / raw.TRIPLES, raw.read_triples(folder, biokg_counts.NODES)[::-1])
    csv_gz.write_rows(folder / raw.relation_file(CANCER, raw.EDGE_COUNT), [[4]])
    edges = [(2, 1), (1, 2), (3, 3), (5, 4)]
    csv_gz.write_rows(folder / raw.relation_file(CANCER, raw.EDGES), edges)
    relations = read(NAME, folder).relations
    assert [relation.name for relation in relations] == list(biokg_counts.TRAINING_EDGES)
    assert pairs_of(relations[5].src, relations[5].dst) == edges[1:]


@pytest.mark.parametrize("table", [raw.EDGES, raw.EDGE_COUNT, raw.RELATION_NUMBER])
def test_a_relations_files_decide_the_graph_and_a_missing_one_is_named(copy_of, read, table):
    folder = copy_of(NAME)
    path = folder / raw.relation_file(FIRST, table)
    assert path in ogb.source_files(OgbData(source="ogb", name=NAME, root=folder))
    path.unlink()
    with pytest.raises(GahneError, match=re.escape(str(path))):
        read(NAME, folder)


def test_two_relations_with_one_number(copy_of, read):
    folder = copy_of(NAME)
    csv_gz.write_rows(folder / raw.relation_file(SECOND, raw.RELATION_NUMBER), [[0]])
    with pytest.raises(GahneError, match="one number of its own"):
        read(NAME, folder)


@pytest.mark.parametrize(
    "key, change, message",
    [
        ("relation", lambda numbers: numbers + 1, "relation numbers from 0 to 50"),
        ("head", lambda nodes: nodes - 1000, "disease ids"),
        ("tail_neg", lambda nodes: nodes + 1, "protein ids from 0 to 99, found 100"),
        ("head_neg", lambda nodes: nodes[1:], "a row an edge"),
        ("tail", lambda nodes: nodes / 2, "only integers"),
        ("head", lambda nodes: os.getcwd, "only integers"),  # no function is ever loaded
    ],
)
def test_bad_held_out_edges(copy_of, read, key, change, message):
    folder = copy_of(NAME)
    saved = torch.load(path := folder / biokg.HELD_OUT["valid"], weights_only=True)
    torch.save(saved | {key: change(saved[key])}, path)
    with pytest.raises(GahneError, match=rf"valid\.pt is damaged: .*{message}"):
        read(NAME, folder)


def test_official_link_scores_count_a_tie_as_half(monkeypatch):
    monkeypatch.setattr(evaluator, "_EDGES_IN_CHUNK", 2)
    wrong = np.array([[0.0, 0, 0, 0], [2, 1, 0, 0], [2, 2, 2, 2]])
    expected = {"mrr": (1 + 1 / 2.5 + 1 / 5) / 3, "hits@1": 1 / 3, "hits@3": 2 / 3, "hits@10": 1}
    assert evaluator.official_link_scores(NAME, np.ones(3), wrong) == pytest.approx(expected)


def test_a_runs_scores_are_those_of_its_export_on_ogbs_own_split(copy_of, tmp_path):
    root = copy_of(NAME).parent
    small = "model={hidden: 8, layers: 1}", "train.epochs=1", "export.report=false"
    paths = f"data.root={root}", f"output={tmp_path / 'run'}"
    run = train(ROOT / "configs" / "ogbl_biokg.yaml", *paths, *small)
    edges = import_ogb("linkproppred").LinkPropPredDataset(NAME, str(root)).get_edge_split()["test"]
    vectors = {name: run.embeddings.array(name) for name in biokg_counts.NODES}
    weights, ranks = load_file(run.embeddings.path / "links.safetensors"), []
    for row, relation in enumerate(edges["relation"].tolist()):
        for asking, end in ENDS, ENDS[::-1]:
            query = vectors[edges[f"{asking}_type"][row]][edges[asking][row]]
            matrix = np.diag(weights[f"weights/{relation}"])
            matrix += np.diag(weights[f"cross/{relation}"])[::-1]
            query = query @ (matrix if asking == "head" else matrix.T)
            scores = vectors[edges[f"{end}_type"][row]] @ query
            true, wrong = scores[edges[end][row]], scores[edges[f"{end}_neg"][row]]
            ranks.append(1 + (wrong > true).sum() + (wrong == true).sum() / 2)
    assert run.metrics["generated"]
    assert run.metrics["test"]["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)), rel=0.01)
