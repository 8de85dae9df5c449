"""One graph in every format, folders of parts, and the limits of text."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import sqlite3
import time
import zipfile
from contextlib import closing

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgl_gahne.data.tables import source_files
from dgl_gahne.data.tables.formats import text
from dgl_gahne.errors import GahneError

IDS = ["007", "7", "NA", "2021-03-04", "9007199254740993", 'Zoé, "Z"']
DAYS = [datetime.date(2021, 3, day) for day in (4, 9, 13, 23, 1, 30)]
TABLES = {
    "papers": pd.DataFrame({"id": IDS, "price": [1200.75, 12.5, 3, -0.25, 8, 1e6], "day": DAYS}),
    "writes": pd.DataFrame({"author": [1, 2, 3, 1, 2, 30], "paper": IDS, "w": [0.5, 1, 2] * 2}),
    "labels": pd.DataFrame({"id": IDS[::-1], "topic": ["a", "b"] * 3}),
}
BY_POSITION = {"src": {"type": "author", "column": 0}, "dst": {"type": "paper", "column": 1}}


def as_csv(frame, **settings):
    return frame.to_csv(index=False, **settings).encode()


def zipped(**members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def in_sqlite(frame):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.astype({"day": str} if "day" in frame else {}).to_sql("t", database, index=False)
        return database.serialize()


def through(method):
    return lambda frame: (getattr(frame, method)(stream := io.BytesIO()), stream.getvalue())[1]


def with_dates(frame, pattern):
    return frame.assign(day=[day.strftime(pattern) for day in DAYS]) if "day" in frame else frame


SAVED = {
    "t.csv.xz": lambda f: lzma.compress(as_csv(f)),
    "t.tsv.bz2": lambda f: bz2.compress(as_csv(f, sep="\t")),
    "t.csv.zst": lambda f: pa.compress(as_csv(f), "zstd", asbytes=True),
    "t.zip": lambda f: zipped(**{"a/t.csv": as_csv(f), "__MACOSX/a/._t.csv": b"\0"}),
    "parquet.zip": lambda f: zipped(t=f.to_parquet()),
    "unicode.txt": lambda f: f.to_csv(index=False, sep="\t").encode("utf-16"),
    "german.csv": lambda f: as_csv(with_dates(f, "%d.%m.%Y"), sep=";", decimal=","),
    "us.csv": lambda f: as_csv(with_dates(f, "%m/%d/%Y"), float_format="{:,.2f}".format),
    "quoted.csv": lambda f: as_csv(with_dates(f, "%d %b %Y"), quoting=csv.QUOTE_ALL),
    "indexed.csv": lambda f: f.rename(columns=str.upper).to_csv(lineterminator="\r\n").encode(),
    "no-suffix": lambda f: f.to_parquet(),
    "t.feather": through("to_feather"),
    "t.jsonl": lambda f: with_dates(f, "%F").to_json(orient="records", lines=True).encode(),
    "t.xlsx": lambda f: workbook(t=[["A title"], [], list(f), [], *map(list, f.values)]),
    "t.db": in_sqlite,
}


def read_all(project, ending, save):
    for name, frame in TABLES.items():
        project.write(f"{name}-{ending}", save(frame))
    graph = project.read(
        {"file": f"writes-{ending}", "weight": "w"},
        nodes={"paper": {"file": f"papers-{ending}", "id": "id", "features": ["price", "day"]}},
        labels={"file": f"labels-{ending}", "type": "paper", "id": "id", "column": "topic"},
    )
    assert graph.nodes["paper"].ids.to_pylist() == IDS
    assert project.pairs(graph) == list(zip(["1", "2", "3", "1", "2", "30"], IDS, strict=True))
    assert graph.relations[0].weight.tolist() == [0.5, 1, 2] * 2
    assert [graph.labels.classes[value] for value in graph.labels.values] == ["b", "a"] * 3
    return graph.nodes["paper"].features


@pytest.mark.parametrize("ending", SAVED)
def test_a_node_an_edge_and_a_label_table_in_every_form(project, ending):
    clean = read_all(project, "clean.csv", as_csv)
    assert np.array_equal(read_all(project, ending, SAVED[ending]), clean)


def test_a_sheet_is_chosen_by_name_and_its_cells_keep_their_meaning(project):
    rows = [["author", "paper"], [7, "007"], [None], ["x", 7.5], [True, "Total"], ["y"]]
    project.write("w.xlsx", workbook(Notes=[["hello"]], Links=rows))
    with pytest.raises(GahneError, match=r"has 2 sheets. Set `table`.*Notes, Links"):
        project.read({"file": "w.xlsx"})
    graph = project.read({"file": "w.xlsx", "table": "links"})
    assert project.pairs(graph) == [("7", "007"), ("x", "7.5"), ("true", "Total")]
    assert "line 6" in graph.notes[0]
    rounded = [["author", "paper"], [1234567890123450, "a"], [1234567890123450, "b"]]
    with pytest.raises(GahneError, match=r"line 2: .*rounded"):
        project.read_edges(workbook(t=rounded), "w.xlsx")


def test_a_cell_merged_over_rows_belongs_to_each(project):
    book = openpyxl.load_workbook(
        io.BytesIO(workbook(t=[["author", "paper"], ["a", 1], [None, 2]]))
    )
    book["t"].merge_cells("A2:A3")
    book.save(project.root / "w.xlsx")
    assert project.pairs(project.read({"file": "w.xlsx"})) == [("a", "1"), ("a", "2")]


def test_a_file_of_an_archive_is_chosen_by_name(project):
    project.write("w.zip", zipped(**{"a.csv": "author,paper\na,p", "b.csv": "author,paper\nb,q"}))
    with pytest.raises(GahneError, match="has 2 files"):
        project.read({"file": "w.zip"})
    assert project.pairs(project.read({"file": "w.zip", "table": "b.csv"})) == [("b", "q")]


def test_json_lines_may_mix_types_and_lack_keys(project, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 8)
    rows = [{"x": {}}, {"author": 7, "paper": 2**70}, {"Paper": 1}, {"author": "007", "paper": 7.0}]
    lines = "\n\n".join(map(json.dumps, rows))
    assert project.read_edges(lines, "w.jsonl") == [("7", str(2**70)), ("007", "7")]
    with pytest.raises(GahneError, match=r"w\.jsonl, line 8: expected one JSON object"):
        project.read_edges(lines + '\n{"author": ', "w.jsonl")


@pytest.mark.parametrize("file", ["w", "w/", "w/**/*.parquet", "w/**"])
def test_a_spark_folder_gives_what_pandas_reads(project, file):
    frame = pd.DataFrame({"author": list("abcd"), "paper": ["x/y", "007", "x/y", "z"]})
    frame.to_parquet(project.root / "w", partition_cols=["paper"])
    project.write("w/_temporary/0/paper=z/part-0.parquet", {"author": ["again"]})
    project.write("w/paper=z/empty.parquet", {"author": pa.array([], pa.large_string())})
    project.write("w/paper=z/.part-0.parquet.crc", "crc")
    project.write("w/_SUCCESS", "{}")
    expected = sorted(map(tuple, pd.read_parquet(project.root / "w")[["author", "paper"]].values))
    project.write("w/paper=z/nothing.parquet", b"")
    assert sorted(project.pairs(project.read({"file": file}))) == expected
    assert len(expected) == 4 and len(source_files(project.config({"file": file}))) == 5


def test_a_partition_gives_the_split_and_a_delta_table_is_refused(project):
    project.write("writes.csv", "author,paper\na,1\na,2\na,3\n")
    for number, part in enumerate(["train", "test", "valid"], 1):
        project.write(f"y/split={part}/0.parquet", {"id": [number], "y": ["c"]})
    labels = {"file": "y", "type": "paper", "id": "id", "column": "y"}
    assert project.read(labels=labels, split={"column": "split"}).labels.split.tolist() == [0, 2, 1]
    project.write("y/_delta_log/0.json", "{}")
    with pytest.raises(GahneError, match="Delta table"):
        project.read(labels=labels)


@pytest.mark.parametrize(
    ("row", "separator"),
    [("{} {} {{'weight': 2, 'kind': 'x'}}", " "), ("{} {} 0,5", " "), ("{}|{}|a,b", "|")],
)
def test_a_comma_after_the_wanted_cells_is_not_taken_for_the_separator(project, row, separator):
    ring = [(str(node), str((node + 1) % 20)) for node in range(20)]
    lines = "".join(row.format(*pair) + "\n" for pair in ring)
    with pytest.raises(GahneError, match="Set `separator`"):
        project.read_edges(lines, header=False, **BY_POSITION)
    assert project.read_edges(lines, header=False, separator=separator, **BY_POSITION) == ring


def test_spaces_within_ids_leave_the_separator_clear(project):
    pairs = project.read_edges("Ann Lee,Deep nets\nBo Li,p\n", header=False, **BY_POSITION)
    assert pairs == [("Ann Lee", "Deep nets"), ("Bo Li", "p")]


@given(st.lists(st.text('ab ,"\n', max_size=6), max_size=70), st.integers(1, 40), st.booleans())
def test_rows_and_their_lines_do_not_depend_on_where_blocks_end(new_project, notes, block, ragged):
    stream = io.StringIO()
    notes = [*["plain"] * 50, *notes]  # the first lines are always read together
    rows = [(f"a{number}", note, "p") for number, note in enumerate(notes)]
    csv.writer(stream, lineterminator="\n").writerows([("author", "note", "paper"), *rows])
    content, project = stream.getvalue(), new_project()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_BLOCK", block)
        assert project.read_edges(content, quoting=True) == [(row[0], "p") for row in rows]
        with pytest.raises(GahneError, match=f"line {content.count(chr(10)) + 1}: "):
            project.read_edges(content + ("x,y\n" if ragged else 'x,"y\n') + "a,b,c", quoting=True)


@pytest.mark.parametrize("name", ["w.csv.gz", "w.jsonl.gz"])
def test_a_line_of_a_gigabyte_is_refused_at_once(project, name):
    (project.root / name).write_bytes(gzip.compress(b"a" * 2**20) * 1024)
    started = time.process_time()
    with pytest.raises(GahneError, match="line 1: the limit is 33,554,432 characters"):
        project.read({"file": name})
    assert time.process_time() - started < 2


@pytest.mark.parametrize("decimal", [None, ","])
def test_typed_numbers_are_read_as_they_are(project, monkeypatch, decimal):
    monkeypatch.setattr(text, "_BLOCK", 60)
    names, weights = ["author", "paper", "w"], [1.125, 2, 3.375, "4", 5.125]
    rows = [["a", "p", each] for each in weights]
    project.write("w.xlsx", workbook(t=[names, *rows]))
    project.write("w.jsonl", "\n".join(json.dumps(dict(zip(names, r, strict=True))) for r in rows))
    for number, row in enumerate(rows):
        project.write(f"w/{number}.parquet", {n: [c] for n, c in zip(names, row, strict=True)})
    for file in ["w.xlsx", "w.jsonl", "w"]:
        graph = project.read({"file": file, "weight": "w", "decimal": decimal})
        assert graph.relations[0].weight.tolist() == list(map(float, weights))


@pytest.mark.parametrize("block", [8, 1000])
def test_json_lines_with_lists_objects_and_half_characters(project, monkeypatch, block):
    monkeypatch.setattr(text, "_BLOCK", block)

    def authors(*cells):
        lines = "\n".join(json.dumps({"author": cell, "paper": "p"}) for cell in cells)
        return [author for author, _ in project.read_edges(lines, "w.jsonl")]

    assert authors(["a", "b"], "cd", None, [1, "b"], 7) == ["a", "b", "cd", "1", "b", "7"]
    with pytest.raises(GahneError, match=r"column 'author': cannot read .* as single values"):
        authors("a", {"name": "b"})
    for cell in ["a\ud83d", ["a\ud83d"]]:
        with pytest.raises(GahneError, match=r"line 2, column 'author': '.ud83d' is half"):
            authors("a", cell)
