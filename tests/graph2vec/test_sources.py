import numpy as np
import pandas as pd
import pytest

from dgl_gahne.config.loading import load_config
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.models.shallow.subgraphs import Documents, find_vocabulary
from tests.support.collection import EDGES, LABELS, NODES, rings_and_stars, write_tables, write_tu
from tests.support.jobs import ROOT

GRAPHS = rings_and_stars(6)


def read(config, *overrides):
    return prepare(load_config(config, overrides).data)


def content(graph):
    documents = Documents.of(graph, 2, find_vocabulary(graph, 2, 1))
    return vars(documents), graph.edge_counts, graph.labels.classes, graph.labels.values


def append(path, line):
    path.write_text(f"{path.read_text()}{line}\n")


def test_both_formats_give_the_same_collection(tmp_path):
    tables = read(write_tables(tmp_path / "tables", GRAPHS))
    config = write_tu(tmp_path / "TOY", GRAPHS)
    for tu in read(config), read(config, f"data.root={tmp_path}"):
        np.testing.assert_equal(content(tu), content(tables))
        assert tu.named_ids[0].to_pylist() == list("123456")
    assert tables.named_ids[0].to_pylist() == list(GRAPHS)
    assert tables.edge_counts[0] == sum(graph.number_of_edges() for graph in GRAPHS.values())


def test_messy_files_give_the_result_of_clean_ones(tmp_path):
    clean = content(read(write_tables(tmp_path / "clean", GRAPHS)))
    config = write_tables(tmp_path, GRAPHS, nodes=NODES | {"file": "atoms.parquet"})
    pd.read_csv(tmp_path / "atoms.csv")[::-1].to_parquet(tmp_path / "atoms.parquet")
    header, *rows = (tmp_path / "bonds.csv").read_text().replace(",", " ; ").splitlines()
    lines = ["\ufeffExport of today", header.upper(), "", *rows[::-1], rows[0], "m0;1;"]
    (tmp_path / "bonds.csv").write_bytes("\r\n".join(lines).encode())
    messy = read(config)
    np.testing.assert_equal(content(messy), clean)
    assert any("1 edges repeat" in note for note in messy.notes)
    assert any("1 rows of bonds.csv make no edge" in note for note in messy.notes)


def test_one_table_with_lone_nodes_ids_as_written_and_the_labels(tmp_path):
    config = write_tables(tmp_path, {}, nodes=None, labels=LABELS | {"file": EDGES["file"]})
    rows = ["molecule,a,b,shape", "007,1,2,x", "007,2,3,x", "7,1,,y", "NA,1,2,y"]
    (tmp_path / "bonds.csv").write_text("\n".join(rows))
    graph = read(config)
    assert graph.named_ids[0].to_pylist() == ["7", "NA", "007"]
    assert graph.counts == (3, 6) and graph.labels.values.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "file, line, message",
    [
        ("bonds.csv", "m0,0,99", r"bonds.csv, line \d+, column 'b': '99' is not among the nodes"),
        ("bonds.csv", "other,0,1", "column 'a': '0' is not among the nodes that atoms.csv lists"),
        ("bonds.csv", ",0,1", "an empty cell is no graph id"),
        ("bonds.csv", "m0,0,1,2", r"bonds.csv, line \d+"),
        ("atoms.csv", "m0,,C", "an empty cell is no node id"),
        ("atoms.csv", "m0,99,", "an empty cell is no kind"),
        ("atoms.csv", "m0,0,Xe", "'Xe' is not the kind that an earlier row gives"),
        ("classes.csv", "m0,ring", "The graph 'm0' has two labels"),
        ("TOY_A.txt", "0, 1", r"TOY_A.txt, line \d+, .*'0' is not the number of a node"),
        ("TOY_A.txt", "1, 9999", "is not the number of a node"),
        ("TOY_A.txt", "1, x", "x' is not the number of a node"),
        ("TOY_A.txt", "1, 30", "is a node of another graph"),
        ("TOY_graph_indicator.txt", "4000000000", "is not the number of a graph"),
        ("TOY_node_labels.txt", "C", "needs one line a node"),
        ("TOY_graph_labels.txt", "ring", "has 7 lines, .* has 6 graphs"),
    ],
)
def test_a_bad_line_is_named(tmp_path, file, line, message):
    config = (write_tu if file.startswith("TOY") else write_tables)(tmp_path, GRAPHS)
    append(tmp_path / file, line)
    with pytest.raises(GahneError, match=message):
        read(config)


@pytest.mark.parametrize(
    "write, override, message",
    [
        (write_tu, "data.name=TOYS", "Did you mean 'TOY_A.txt'"),
        (write_tables, "data.edges.graph=molecules", "Did you mean 'molecule'"),
        (write_tables, "data.edges.grap=a", "data.edges.grap: unknown key. Did you mean 'graph'"),
        (write_tables, "data.labels={file: atoms.csv, id: molecule, column: element}", "also the"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, write, override, message):
    with pytest.raises(GahneError, match=message):
        read(write(tmp_path, GRAPHS), override)


def test_empty_files(tmp_path):
    config = write_tu(tmp_path / "tu", GRAPHS)
    for path in config.parent.glob("TOY*"):
        path.write_text("")
    for empty in config, write_tables(tmp_path, {}):
        with pytest.raises(GahneError, match="has no nodes"):
            read(empty)


@pytest.mark.parametrize(
    "name, counts",
    [("mutag", (188, 3371, 7)), ("ptc", (344, 4915, 18)), ("proteins", (1113, 43_471, 3))],
)
def test_the_shipped_configs(shared_data, name, counts):
    graph = read(ROOT / "configs" / f"{name}.yaml", f"data.root={shared_data / 'tu'}")
    assert graph.counts == counts and len(graph.labels.classes) == 2
