"""`gahne init`, and training on what it writes."""

import os
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from dgl_gahne import train
from dgl_gahne.cli import main
from dgl_gahne.config.loading import load_config
from dgl_gahne.data import tables
from tests.support.databases import execute

CHINOOK = "chinook/Chinook_Sqlite.sqlite"


def init(source, out):
    assert main(["init", str(source), "--out", str(out)]) == 0
    return load_config(out).data


def edges_of(config, scratch):
    graph = tables.read(config, scratch)
    return graph, {
        (r.src_type, r.dst_type): sorted(
            zip(
                graph.nodes[r.src_type].ids.take(r.src).to_pylist(),
                graph.nodes[r.dst_type].ids.take(r.dst).to_pylist(),
                strict=True,
            )
        )
        for r in graph.relations
    }


def test_keys_of_every_shape(database, tmp_path, capsys):
    execute(
        database,
        'CREATE TABLE "no" (id INT PRIMARY KEY, mail TEXT UNIQUE, password TEXT, "a: #b" INT)',
        "INSERT INTO \"no\" VALUES (1, 'a@x', 's', 5), (2, 'b@x', 't', 6)",
        'CREATE TABLE line (n TEXT, m TEXT, mail TEXT REFERENCES "no" (mail), PRIMARY KEY (n, m))',
        "INSERT INTO line VALUES ('a/', 'b', 'b@x'), ('a', '/b', NULL)",
        'CREATE TABLE likes (who INT REFERENCES "no", n TEXT, m TEXT, '
        "FOREIGN KEY (n, m) REFERENCES line)",
        "INSERT INTO likes VALUES (1, 'a', '/b')",
        "CREATE TABLE log (message TEXT)",
    )
    config = init(database, tmp_path / "c.yaml")
    graph, edges = edges_of(config, tmp_path)
    assert edges == {("line", "no"): [("a%2F/b", "2")], ("no", "line"): [("1", "a/%2Fb")]}
    assert list(graph.nodes["no"].feature_spans) == ["mail", "a: #b"]
    said = capsys.readouterr().out
    assert "password may be secret" in said and "unused   log has no primary key" in said
    assert "# the foreign key mail" in (tmp_path / "c.yaml").read_text()


def test_a_folder_is_linked_by_names_and_shared_ids(tmp_path, capsys):
    files = {
        "papers.csv": "Export\nid,pages,venue_id\n1,2,10\n2,3,10\n3,1,11\n4,1,11\n",
        "people.tsv": "login\tage\nann\t30\nbob\t40\ncy\t50\n",
        "writes.csv": "who;paper_id;weight\nann;1;0,5\nbob;2;1\ncy;3;1\nann;9;2\n",
        "cites.jsonl": '{"src": 1, "dst": 2}\n{"src": 3, "dst": 4}\n',
        "labels.csv": "paper_id,topic\n1,a\n2,b\n3,a\n4,b\n",
        "README.md": "Hello, world\n",
    }
    (folder := tmp_path / "data").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    config = init(folder, tmp_path / "c.yaml")
    graph, edges = edges_of(config, tmp_path)
    assert edges == {
        ("papers", "papers"): [("1", "2"), ("3", "4")],
        ("papers", "venue"): [("1", "10"), ("2", "10"), ("3", "11"), ("4", "11")],
        ("people", "papers"): [("ann", "1"), ("ann", "9"), ("bob", "2"), ("cy", "3")],
    }
    assert list(graph.nodes["papers"].feature_spans) == ["pages"]  # though they look like ids
    assert graph.labels.values.tolist() == [0, 1, 0, 1, -1]
    assert config.edges[-1].weight == "weight"
    assert "75% of the values of paper_id are ids of papers" in capsys.readouterr().out

    (tmp_path / "c.yaml").write_text("mine")
    assert main(["init", str(folder), "--out", str(tmp_path / "c.yaml")]) == 1
    assert (tmp_path / "c.yaml").read_text() == "mine"
    assert main(["init", str(folder / "people.tsv"), "--out", str(tmp_path / "d.yaml")]) == 1
    assert "Found no ids" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "chosen", "said"),
    [
        (["labels"], "labels.csv", "Topic of papers has the name of the labels"),
        (["test_labels", "train_labels"], "train_labels.csv", "only train_labels is used"),
        (["labels_test", "labels_train"], "labels_train.csv", "only labels_train is used"),
        (["new_labels", "old_labels"], None, "2 tables of labels, and none is chosen"),
    ],
)
def test_labels_come_from_one_table_and_are_no_feature(tmp_path, capsys, names, chosen, said):
    (folder := tmp_path / "data").mkdir()
    (folder / "papers.csv").write_text("id,pages,Topic\np,2,a\nq,3,b\nr,1,a\n")
    (folder / "cites.csv").write_text("src,dst\np,q\nq,r\n")
    for name in names:
        (folder / f"{name}.csv").write_text("paper_id,topic\np,a\nq,b\n")
    config = init(folder, tmp_path / "c.yaml")
    assert (config.labels and config.labels.file) == chosen
    features = [each.name for each in config.nodes["papers"].features]
    assert features == (["pages"] if chosen else ["pages", "Topic"])
    assert said in " ".join(capsys.readouterr().out.split())


def copy_to_postgres(path, address):
    """With PostgreSQL's own types, and the rows backwards."""
    import psycopg

    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as source:
        found = dict(source.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
        keys = []
        with psycopg.connect(address) as target:
            for name, sql in found.items():
                sql = re.sub(r"[\[\]]", '"', sql).replace("NVARCHAR", "VARCHAR")
                link = r",\s*(FOREIGN KEY .*?REFERENCES .*?\))\s*ON DELETE .* NO ACTION"
                keys += [f'ALTER TABLE "{name}" ADD {key}' for key in re.findall(link, sql)]
                target.execute(re.sub(link, "", sql).replace("DATETIME", "TIMESTAMP"))
                with target.cursor().copy(f'COPY "{name}" FROM STDIN') as copy:
                    for row in source.execute(f'SELECT * FROM "{name}"').fetchall()[::-1]:
                        copy.write_row(row)
            for key in keys:
                target.execute(key)


def train_briefly(source, folder):
    init(source, folder / "c.yaml")
    return train(folder / "c.yaml", "train.epochs=1", "model.hidden=8", f"output={folder}/run")


@pytest.fixture(scope="module")
def chinook(shared_data, tmp_path_factory):
    return train_briefly(shared_data / "chinook", tmp_path_factory.mktemp("chinook"))


@pytest.mark.slow
def test_chinook_trains_as_guessed(chinook, shared_data):
    with closing(sqlite3.connect(f"file:{shared_data / CHINOOK}?mode=ro", uri=True)) as source:
        names = [
            name
            for (name,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
        rows = {n: source.execute(f"SELECT count(*) FROM {n}").fetchone()[0] for n in names}
    assert chinook.embeddings.counts | {"PlaylistTrack": 8715} == rows
    assert "PlaylistTrack" in [edge.name for edge in chinook.config.data.edges]


@pytest.mark.slow
def test_chinook_in_postgres_gives_the_same_vectors(
    postgres, chinook, shared_data, tmp_path, capsys
):
    copy_to_postgres(shared_data / CHINOOK, postgres)
    run = train_briefly(postgres, tmp_path)
    for name in chinook.embeddings.counts:
        assert run.embeddings.ids(name) == chinook.embeddings.ids(name)
        assert np.array_equal(run.embeddings.array(name), chinook.embeddings.array(name))
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    written.append("".join(capsys.readouterr()).encode())
    assert not any(os.environ["PGPASSWORD"].encode() in each for each in written)
