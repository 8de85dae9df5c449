"""Tables and queries in SQLite, DuckDB and a real PostgreSQL."""

import sqlite3
import traceback
from contextlib import closing

import pytest

from dgl_gahne.config.loading import load_config
from dgl_gahne.data import tables
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from tests.support.databases import execute

ODD = 'x"; DROP TABLE papers; --%s'
QUOTED = '"x""; DROP TABLE papers; --%s"'
SHOP = [
    "CREATE TABLE papers (id TEXT PRIMARY KEY, price NUMERIC(8, 2), day DATE)",
    "INSERT INTO papers VALUES ('a', 1.1, '2021-03-04'), ('7', 3, NULL), ('B', NULL, '2020-01-01'),"
    " ('007', 1200.75, '2021-11-23')",
    f"CREATE TABLE {QUOTED} (author BIGINT, {QUOTED} TEXT)",
    f"INSERT INTO {QUOTED} VALUES (9007199254740993, '007'), (NULL, 'a'), (1, '7')",
]
EDGE = {"file": None, "table": ODD, "dst": {"type": "paper", "column": ODD}}
PAPERS = {"paper": {"table": "Papers", "id": "id", "features": ["price", "day"]}}


def test_a_database_gives_what_its_csv_export_gives(project, database):
    execute(database, *SHOP)
    graph = project.read(EDGE, database=database, nodes=PAPERS)
    assert project.pairs(graph) == [("9007199254740993", "007"), ("1", "7")]
    rows = "007,1200.75,2021-11-23\n7,3,\nB,,2020-01-01\na,1.1,2021-03-04\n"
    project.write("p.csv", "id,price,day\n" + rows)
    exported = project.read(nodes={"paper": PAPERS["paper"] | {"table": None, "file": "p.csv"}})
    assert graph.nodes["paper"].ids == exported.nodes["paper"].ids
    assert graph.nodes["paper"].features.tolist() == exported.nodes["paper"].features.tolist()

    query = "SELECT 5 AS author, id AS paper FROM papers WHERE id LIKE '%7' ORDER BY id -- note"
    assert project.pairs(project.read({"file": database, "query": query})) == [
        ("5", "007"),
        ("5", "7"),
    ]
    with pytest.raises(GahneError, match=r"no table 'paper'\. Did you mean 'papers'"):
        project.read({"file": database, "table": "paper"})
    with pytest.raises(GahneError, match="has no column 'author'"):
        project.read({"file": database, "table": "papers"})
    labels = {"table": "papers", "type": "paper", "column": "price"}
    with pytest.raises(GahneError, match="a database keeps no order"):
        project.read(EDGE, database=database, nodes=PAPERS, labels=labels)
    with pytest.raises(GahneError, match="is the label, and also a feature"):
        project.read(EDGE, database=database, nodes=PAPERS, labels=labels | {"id": "id"})


def test_no_query_can_write(project, database):
    execute(database, *SHOP)
    select = "SELECT 1 AS author, 1 AS paper"
    for query in [
        "DELETE FROM papers RETURNING id AS author, id AS paper",
        f"WITH gone AS (DELETE FROM papers RETURNING id) {select}",
        f"{select}) AS a; DELETE FROM papers; SELECT * FROM ({select}",
        f"{select}) AS a; COMMIT; DELETE FROM papers; SELECT * FROM ({select}",
    ]:
        with pytest.raises(GahneError, match="read-only"):
            project.read({"file": database, "query": query})
    assert project.read(EDGE, database=database, nodes=PAPERS).nodes["paper"].count == 4


def test_a_changed_row_rebuilds_the_graph(project, database):
    execute(database, *SHOP)
    config = project.config(EDGE, database=database, nodes=PAPERS)
    first = prepare(config).fingerprint
    assert prepare(config).fingerprint == first
    execute(database, "UPDATE papers SET price = 4 WHERE id = '7'")
    assert prepare(config).fingerprint != first


def test_rows_that_are_only_in_sqlites_log_count(project):
    with closing(sqlite3.connect(project.root / "w.db", autocommit=True)) as writer:
        writer.execute("PRAGMA journal_mode = wal")
        writer.execute("CREATE TABLE w AS SELECT 7 AS author, 'p' AS paper")
        config = project.config({"file": "w.db"})
        assert prepare(config).edge_counts == (1,)
        writer.execute("INSERT INTO w VALUES ('text among integers', 7.0)")
        assert prepare(config).edge_counts == (2,)


def test_a_server_is_read_as_it_was_at_one_moment(project, postgres, monkeypatch):
    execute(postgres, *SHOP)
    config, read = project.config(EDGE, database=postgres, nodes=PAPERS), tables.read
    with monkeypatch.context() as patch:
        insert = "INSERT INTO papers (id) VALUES ('new')"
        patch.setattr(tables, "read", lambda *given: execute(postgres, insert) or read(*given))
        assert prepare(config).counts[0] == 4
    assert prepare(config).counts[0] == 5


def test_a_server_allows_no_side_effect_and_a_wrong_password_is_not_shown(
    project, postgres, monkeypatch
):
    execute(postgres, "CREATE SEQUENCE s")
    entry = {"file": postgres, "query": "SELECT nextval('s') AS author, 1 AS paper"}
    with pytest.raises(GahneError, match="in a read-only transaction"):
        project.read(entry)
    monkeypatch.setenv("PGPASSWORD", wrong := "hunter" + "2")
    with pytest.raises(GahneError, match=r"authentication failed.*PGPASSWORD") as caught:
        project.read(entry)
    assert wrong not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:{}@localhost/shop",
        "postgresql://me:a/{}@localhost/shop",
        "postgresql://me@corp.com:{}@localhost/shop",
        "postgresql://me@corp.com:a?{}@localhost/shop",
        "postgres://localhost/shop?pass%77ord={}",
        "mysql://me:{}@localhost/shop",
        "dbname=shop password={}",
    ],
)
@pytest.mark.parametrize("key", ["database", "edges.0.file"])
def test_a_password_in_an_address_is_refused_and_not_repeated(project, address, key):
    secret, settings = "hunter" + "2", {"data": project.config().model_dump()}
    with pytest.raises(GahneError, match=f"data.{key}") as caught:
        load_config(settings, [f"data.{key}={address.format(secret)}"])
    assert secret not in "".join(traceback.format_exception(caught.value))
