"""Ids, nodes and relations."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from dgl_gahne.errors import GahneError

PAPERS = {"paper": {"file": "papers.csv", "id": "id"}}
AWKWARD_IDS = ["007", "7", "NA", "null", "9007199254740993", "9007199254740992", "1e3", "1000"]


@given(st.permutations(AWKWARD_IDS))
def test_ids_stay_distinct_and_as_written_in_any_order(new_project, ids):
    project = new_project()
    project.write("papers.csv", "\n".join(["id", *ids]))
    project.write("writes.csv", "\n".join(["author,paper", *(f"{id_},{id_}" for id_ in ids)]))
    graph = project.read(nodes=PAPERS)
    assert graph.nodes["paper"].ids.equals(pa.array(ids, pa.string()))
    assert graph.nodes["author"].ids.to_pylist() == sorted(ids, key=lambda id_: (len(id_), id_))
    assert project.pairs(graph) == [(id_, id_) for id_ in ids]


@pytest.mark.parametrize(
    "stored",
    [
        pa.array([7, 12_000_000_000, None]),
        pa.array([7.0, 12e9, float("nan")]),
        pa.array(["7", "12000000000", None]).dictionary_encode(),
    ],
)
def test_an_id_in_parquet_and_in_csv_is_one_node(project, stored):
    project.write("papers.csv", "id\n12000000000\n7\n")
    project.write("writes.parquet", {"author": ["a", "b", "c"], "paper": stored})
    graph = project.read({"file": "writes.parquet"}, nodes=PAPERS)
    assert project.pairs(graph) == [("a", "7"), ("b", "12000000000")]


def test_a_float_id_that_may_have_been_rounded_is_refused(project):
    with pytest.raises(GahneError, match=r"row 2, column 'paper'.*too large"):
        project.read_edges({"author": ["a", "b"], "paper": [1.0, 2.0**53]}, "w.parquet")


def test_both_encodings_of_an_accent_are_one_node_in_the_table_s_spelling(project):
    project.write("papers.csv", "id\ne\u0301\n")
    project.write("writes.csv", "author,paper\né,é\ne\u0301,e\u0301\n")
    assert project.pairs(project.read(nodes=PAPERS)) == [("é", "e\u0301")] * 2


def test_ids_that_may_be_misspelled_are_reported(project):
    project.write("writes.csv", "author,paper\nAnn,7\nann,7.0\nbob|cy,8\nd e,9\nd\xa0e,9\n")
    notes = "\n".join(project.read().notes)
    assert "kept apart: 'Ann', 'ann', 'd e', 'd\\xa0e'" in notes
    assert "kept apart: '7', '7.0'" in notes
    assert "no `list_separator` splits them: 'bob|cy'" in notes


def test_an_edge_to_an_unknown_id(project):
    project.write("papers.csv", "id\np1\n")
    project.write("writes.csv", "author,paper,w\na,p1,3\nb,p8,1\nc,p9,1\nd,p8,1\n")
    with pytest.raises(GahneError, match=r"2 ids, used 3 times.*'p8', 'p9'.*writes\.csv, line 3"):
        project.read(nodes=PAPERS)
    graph = project.read({"weight": "w"}, nodes=PAPERS, unknown_ids="drop")
    assert project.pairs(graph) == [("a", "p1")]
    assert graph.relations[0].weight.tolist() == [3]
    assert "2 ids, used 3 times" in graph.notes[0]


def test_weights_and_repeated_edges_are_kept(project):
    project.write("writes.csv", "author;paper;w\na;p;0,5\na;p;2e3\nb;;\n")
    graph = project.read({"weight": "w", "decimal": ","})
    assert project.pairs(graph) == [("a", "p"), ("a", "p")]
    assert graph.relations[0].weight.tolist() == [0.5, 2000]
    assert graph.relations[0].weight.dtype == np.float32


@pytest.mark.parametrize("weight", ["", "0", "-1", "nan", "inf", "1e60", "1e-60", "heavy"])
def test_a_bad_weight(project, weight):
    with pytest.raises(GahneError, match="line 3, column 'w'"):
        project.read_edges(f"author,paper,w\na,p,1\nb,p,{weight}\n", weight="w")


def edge(name, src, dst, **settings):
    ends = {"src": {"type": src[0], "column": src[1]}, "dst": {"type": dst[0], "column": dst[1]}}
    return {"name": name, "file": "wide.csv", **ends, **settings}


def test_relations_from_one_wide_table(project):
    project.write("wide.csv", "film,director,a1,a2,w\nf1,d,x,y,4\nf2,,y,,5\nf1,d,x,y,6\n")
    film = ("film", "film")
    graph = project.read(
        edges=[
            edge("with", film, ("director", "director"), unique_by="film"),
            edge("with", film, ("actor", "a1"), unique_by="film", weight="w"),
            edge("with", film, ("actor", "a2"), unique_by="film"),
        ]
    )
    assert len(graph.relations) == 2
    assert project.pairs(graph, 0) == [("f1", "d")]
    assert project.pairs(graph, 1) == [("f1", "x"), ("f2", "y"), ("f1", "y")]
    assert graph.relations[1].weight.tolist() == [4, 5, 1]
    assert graph.notes[:2] == [
        "wide.csv: 1 rows repeat an earlier film and are left out",
        "with: 1 rows of wide.csv make no edge, as film or director is empty "
        "(the first is at wide.csv, line 3)",
    ]


def test_names_are_arbitrary_text(project):
    names = ["type", "to", "a.b", "../a/b", "作者", "x'; drop--"]
    project.write("wide.csv", ",".join(names) + "\n1,2,3,4,5,6\n")
    graph = project.read(edges=[edge(b, (a, a), (b, b)) for a, b in itertools.pairwise(names)])
    assert {name: nodes.ids[0].as_py() for name, nodes in graph.nodes.items()} == dict(
        zip(names, "123456", strict=True)
    )
    assert [relation.name for relation in graph.relations] == names[1:]


cells = st.lists(st.sampled_from("abcd"), max_size=3)


@given(st.lists(st.tuples(cells, cells), max_size=6), st.booleans())
def test_list_cells_give_every_pair_of_a_row(new_project, rows, in_parquet):
    project = new_project()
    file = "w.parquet" if in_parquet else "w.csv"
    if in_parquet:
        authors, papers = (pa.array([r[i] for r in rows], pa.list_(pa.string())) for i in (0, 1))
        project.write(file, {"author": authors, "paper": papers, "w": np.arange(len(rows)) + 1})
    else:
        lines = [f"{' | '.join(a)},{'|'.join(p)}|,{w}\n" for w, (a, p) in enumerate(rows, 1)]
        project.write(file, "author,paper,w\n" + "".join(lines))
    ends = {
        end: {"type": name, "column": name, "list_separator": "|"}
        for end, name in [("src", "author"), ("dst", "paper")]
    }
    graph = project.read({"file": file, "weight": "w", **ends})
    expected = [(pair, w) for w, row in enumerate(rows, 1) for pair in itertools.product(*row)]
    assert list(zip(project.pairs(graph), graph.relations[0].weight, strict=True)) == expected


@pytest.mark.parametrize("content", ["id,year,author,paper\n", "id,year,author,paper", ""])
def test_empty_tables(project, content):
    project.write("writes.csv", content)
    papers = {"file": "writes.csv", "id": "id", "features": ["year"]}
    graph = project.read(nodes={"paper": papers})
    assert [nodes.count for nodes in graph.nodes.values()] == [0, 0]
    assert graph.nodes["paper"].features.shape == (0, 1)
    assert project.pairs(graph) == []
    assert graph.labels is None
    assert "writes.csv has no rows" in graph.notes


def test_a_repeated_node_id_is_an_error_only_where_features_could_differ(project):
    project.write("papers.csv", "id,venue\np1,x\np2,y\np1,z\n")
    assert project.read(nodes=PAPERS).nodes["paper"].ids.to_pylist() == ["p1", "p2"]
    papers = {**PAPERS["paper"], "features": ["venue"]}
    with pytest.raises(GahneError, match=r"line 4, column 'id': 'p1'.*`unique_by: id`"):
        project.read(nodes={"paper": papers})
    graph = project.read(nodes={"paper": {**papers, "unique_by": "id"}})
    assert graph.nodes["paper"].features.tolist() == [[1, 0], [0, 1]]


def test_a_node_row_without_an_id(project):
    project.write("papers.csv", "id,venue\np1,x\n,y\n")
    with pytest.raises(GahneError, match="line 3, column 'id': an empty cell is no id"):
        project.read(nodes=PAPERS)


def test_ids_that_mean_no_value_are_noted_with_their_edges(project):
    authors = ["NULL", "\\N", "\\N", "\\N", "NULL", "#python", "1.2E+15"]
    project.write("writes.csv", "author,paper\n" + "".join(f"{each},p\n" for each in authors))
    graph = project.read()
    assert [author for author, _ in project.pairs(graph)] == authors
    (note,) = graph.notes
    assert r"'\N' (3 edges), 'NULL' (2 edges), '1.2E+15' (1 edges). " in note


@pytest.mark.parametrize(
    "ids", [("1.23457E+15",) * 2, ("1,23457E+15",) * 2, ("1.23457e+15", "1234567890123456")]
)
@pytest.mark.parametrize("table", [None, {}, {"features": ["n"]}, {"unique_by": "author"}])
def test_ids_rounded_by_a_spreadsheet_are_refused(project, ids, table):
    text = "author;paper;n\n" + "".join(f"{each};p;1\n" for each in ids)
    project.write("writes.csv" if table is None else "authors.csv", text)
    nodes = {} if table is None else {"author": {"file": "authors.csv", "id": "author", **table}}
    with pytest.raises(GahneError, match=r"line 2: the id .* rounded.*ids as text"):
        project.read(nodes=nodes)


def test_unknown_ids_can_be_added_as_nodes_without_features(project):
    project.write("papers.csv", "id,year,topic\np2,2000,a\np1,2010,b\n")
    project.write("x.npz", scipy.sparse.csr_matrix(np.eye(2, 200)))
    project.write("writes.csv", "author,paper\na,p10\nb,p1\nc,p9\nd,p10\n")
    project.write("labels.csv", "id,topic\np1,a\np7,b\np9,a\n")
    nodes = {"paper": {**PAPERS["paper"], "features": ["year", "x.npz"]}}
    labels = {"file": "labels.csv", "type": "paper", "id": "id", "column": "topic"}
    graph = project.read(nodes=nodes, labels=labels, unknown_ids="add")
    papers = graph.nodes["paper"]
    assert papers.ids.to_pylist() == ["p2", "p1", "p7", "p9", "p10"]
    assert project.pairs(graph) == [("a", "p10"), ("b", "p1"), ("c", "p9"), ("d", "p10")]
    assert graph.labels.values.tolist() == [-1, 0, 1, 0, -1]
    listed = project.read(nodes=nodes, unknown_ids="drop").nodes["paper"]
    assert np.array_equal(papers.features, np.pad(listed.features, [(0, 3), (0, 0)]))
    assert np.array_equal(papers.sparse["x.npz"].toarray().any(axis=1), [1, 1, 0, 0, 0])
    assert "3 ids are not in the table of paper" in graph.notes[0]
    by_row = {"file": "papers.csv", "type": "paper", "column": "topic"}
    graph = project.read(nodes=nodes, labels=by_row, unknown_ids="add")
    assert graph.labels.values.tolist() == [0, 1, -1, -1]
