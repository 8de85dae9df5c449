"""Edge tables that name their relations or their split, and adjacency lists."""

import tarfile

import pytest

from dgl_gahne.data.downloads import untar
from dgl_gahne.errors import GahneError

TRIPLES = {"name": {"column": "how"}, "split": {"column": "part"}, "weight": "w"}
HEADER = "author,paper,how,part,w\n"


def test_columns_give_the_relations_and_the_split(project):
    rows = "a,p,wrote,train,2\nb,p,read,TRAIN,3\nb,q,wrote,test,1\nc,q,cites,dev,1\n"
    rows += "c,,,,\na,q,wrote,train,4"
    project.write("writes.csv", HEADER + rows)
    graph = project.read(TRIPLES)
    found = {r.name: (project.pairs(graph, n), r.weight) for n, r in enumerate(graph.relations)}
    assert {name: pairs for name, (pairs, _) in found.items()} == {
        "cites": [],
        "read": [("b", "p")],
        "wrote": [("a", "p"), ("a", "q")],
    }
    assert found["wrote"][1].tolist() == [2, 4]
    held_out = {name: [*e.relation, *e.src, *e.dst] for name, e in graph.held_out.items()}
    assert held_out == {"valid": [0, 2, 1], "test": [2, 1, 1]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,p,,train,1", "names no relation"),
        ("a,p,r,,1", "not a split"),
        ("a,p,r,x,1", "not a split"),
    ],
)
def test_a_row_without_its_relation_or_split_is_named(project, row, message):
    project.write("writes.csv", HEADER + row)
    with pytest.raises(GahneError, match=f"line 2.*{message}"):
        project.read(TRIPLES)


def test_an_adjacency_list(project):
    ends = {"src": {"type": "a", "column": "0"}, "dst": {"type": "b", "column": "1"}}
    found = project.read_edges("7 1 2 3 \r\n8\n\n9\t2\n", "list.txt", adjacency_list=True, **ends)
    assert found == [("7", "1"), ("7", "2"), ("7", "3"), ("9", "2")]


def test_a_tar_archive_is_unpacked_only_into_its_folder(project):
    for name in ("inside.csv", "../outside.csv"):
        with tarfile.open(project.root / f"{name[0]}x.tar.gz", "w:gz") as archive:
            archive.add(project.root / "writes.csv", name)
    untar(project.root / "ix.tar.gz", project.root / "good")
    assert (project.root / "good" / "inside.csv").read_text() == "author,paper\n"
    with pytest.raises(GahneError, match="cannot be unpacked"):
        untar(project.root / ".x.tar.gz", project.root / "bad")
    assert not (project.root / "outside.csv").exists()
