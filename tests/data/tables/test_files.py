"""Formats, and files as people save them."""

import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgl_gahne.data.tables import source_files
from dgl_gahne.errors import GahneError

CLEAN = "author,paper\nZoé,p1\nbob,p2\n"
PAIRS = [("Zoé", "p1"), ("bob", "p2")]
BY_POSITION = {"src": {"type": "author", "column": 0}, "dst": {"type": "paper", "column": 1}}


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", separator) for separator in [",", ";", "\t", "|", " ", "   ", " , "]),
        "\ufeff" + CLEAN,
        *(("\ufeff" + CLEAN).encode(each) for each in ["utf-16-le", "utf-16-be"]),
        'author,paper,"a name\nof two lines"\nZoé,p1,\nbob,p2,\n',
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.rstrip(),
        "author,paper\r\nZoé,p1\nbob,p2\r\n",
        "\nauthor,paper\n\nZoé,p1\n,\nbob,p2\n\n",
        "author,paper\nZoé,p1\n   \nbob,p2\n,,,\n",
        "Who wrote which paper, by author\n\n" + CLEAN,
        "List of author paper pairs\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "AUTHOR , Paper\n\xa0Zoé ,p1\xa0\nbob,\tp2\n",
        '"author", "paper"\n"Zoé", "p1"\n"bob", "p2"\n',
        'note,paper,author\n"two\nlines, ""quoted""",p1,Zoé\n5" disk,p2,bob\n',
    ],
)
def test_saved_forms_give_the_clean_result(project, text):
    assert project.read_edges(text) == PAIRS


def test_lines_above_the_header_are_reported(project):
    project.write("writes.csv", "Export\n\n" + CLEAN)
    assert project.read().notes == ["writes.csv: the header is line 3; all above is unread"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\nann\n", "writes.csv, line 5: expected 2 cells, found 1"),
        (CLEAN + "Li, Ann,p3\n", "writes.csv, line 4: expected 2 cells, found 3.*double quotes"),
        ('author,paper\nann,"p1\nbob,p2\n', "line 2: a quoted cell does not end"),
        ('author,paper,x\nann,p1,"a\nbob,p2,"b\n', "lines 2 to 3: the quote before 'a'"),
        (CLEAN.encode("cp1252"), "writes.csv, line 2: this is not utf-8.*`encoding`"),
        ("author,papr\na,b\n", "writes.csv has no column 'paper'. Did you mean 'papr'"),
        ("1,2\n3,4\n", "no column 'author'.*`header: false`"),
        ("author,paper,paper\na,b,c\n", "2 columns named 'paper'"),
        (CLEAN + CLEAN, "line 4.*repeats the header"),
        (CLEAN + "Total,2\n", "line 4.*totals"),
    ],
)
def test_faults_name_the_place_and_the_fix(project, content, message):
    with pytest.raises(GahneError, match=message):
        project.read_edges(content)


def test_a_fault_far_down_a_file_has_its_line(project):
    with pytest.raises(GahneError, match="line 20004: this is not utf-8"):
        project.read_edges((CLEAN + "a,b\n" * 20_000).encode() + b"\xe9,b\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(project, encoding):
    assert project.read_edges(CLEAN.encode(encoding), encoding=encoding) == PAIRS


@pytest.mark.parametrize("row", ["{}\t{}", "{},{},1", "{};{}", "{} {} 1", " {}  {} "])
def test_columns_by_position(project, row):
    text = "made today\n" + "\n".join(row.format(*pair) for pair in PAIRS)
    assert project.read_edges(text, header=False, skip=1, **BY_POSITION) == PAIRS


def test_what_is_ambiguous_without_a_header_must_be_set(project):
    with pytest.raises(GahneError, match="Set `header: false`"):
        project.read_edges("0,1\n2,3\n", **BY_POSITION)
    assert project.read_edges("0,1\n2,3\n", header=True, **BY_POSITION) == [("2", "3")]
    with pytest.raises(GahneError, match="Set `separator`"):
        project.read_edges("a,b;c\n", header=False, **BY_POSITION)
    assert project.read_edges("a,b;c\n", header=False, separator=";", **BY_POSITION) == [
        ("a,b", "c")
    ]


def test_a_glob_joins_formats_in_the_order_of_their_names(project):
    paths = [
        project.write("parts [1]/a.CSV.GZ", "paper;author\n1;x\n"),
        project.write("parts [1]/b.parquet", {"Author": ["y"], "paper": [2]}),
        project.write("parts [1]/c.tsv", "author\tpaper\n"),
        project.write("parts [1]/d.tsv", "author\tpaper\nz\t1\n"),
    ]
    settings = {"edge": {"file": "*"}, "root": paths[0].parent}
    assert source_files(project.config(**settings)) == paths
    assert project.pairs(project.read(**settings)) == [("x", "1"), ("y", "2"), ("z", "1")]


def test_a_fault_in_a_glob_names_its_own_file(project):
    project.write("w1.csv", "author,paper,w\na,p,1\n")
    project.write("w2.csv", "author,paper,w\n\na,p,2\na,q,-1\n")
    with pytest.raises(GahneError, match=r"w2\.csv, line 4, column 'w'"):
        project.read({"file": "w?.csv", "weight": "w"})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("w.csv.gz", gzip.compress(CLEAN.encode() * 99, mtime=0)[:-12], "Cannot read .*w.csv.gz"),
        ("w.parquet", CLEAN.encode(), "Cannot read .*w.parquet as Parquet"),
        ("w.npy", b"", "Cannot read .*w.npy"),
        ("w.xlsx", b"PK", "Cannot read .*w.xlsx as a workbook"),
        ("w.feather", b"ARROW1", "Cannot read .*w.feather as Feather"),
        ("w.csv.xz", CLEAN.encode(), "Cannot read .*w.csv.xz"),
        ("w.zip", CLEAN.encode(), "Cannot read .*w.zip"),
        ("w.json", b'[{"author": 1}]', "line 1: expected one JSON object"),
        ("w.pkl", b"", "Save it as CSV or Parquet"),
    ],
)
def test_damaged_and_foreign_files(project, name, content, message):
    (project.root / name).write_bytes(content)
    with pytest.raises(GahneError, match=message):
        project.read({"file": name})


def test_a_missing_file_gets_the_nearest_name(project):
    with pytest.raises(GahneError, match=r"Did you mean 'writes\.csv'"):
        source_files(project.config({"file": "write.csv"}))


def test_source_files_lists_every_kind_of_input_once(project):
    names = ["papers.csv", "x.npy", "writes.csv", "labels.csv", "train.txt"]
    paths = [project.write(name, "") for name in names]
    config = project.config(
        nodes={
            "paper": {"file": "papers.csv", "id": "id", "features": ["year", "x.npy"]},
            "author": {"file": "writes.csv", "id": "author"},
        },
        labels={"file": "labels.csv", "type": "paper", "column": "topic"},
        split={"train_ids": "train.txt"},
    )
    assert source_files(config) == [paths[0], paths[2], paths[1], *paths[3:]]


def test_an_array_is_a_table_without_a_header(project):
    edges = np.array([[0, 5], [1, 6]], ">i4")
    assert project.read_edges(edges, "edges.npy", **BY_POSITION) == [("0", "5"), ("1", "6")]


def test_reading_imports_no_torch_and_listing_files_no_parser():
    code = (
        "import sys, dgl_gahne.data.tables\n"
        "assert not {'pandas', 'scipy', 'requests', 'pyarrow.csv'} & set(sys.modules)\n"
        "import dgl_gahne.data.tables.assemble\n"
        "assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


cell = st.text("ab7é作 ,;|\t\n\"'", min_size=1, max_size=5).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(cell, cell), max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_whatever_a_csv_writer_writes_is_read_back(new_project, pairs, separator, quoting, end):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows([("author", "paper"), *pairs])
    assert new_project().read_edges(text.getvalue(), quoting=True) == pairs


@pytest.mark.parametrize("separator", ["\t", ",", ", ", ";"])
@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize("closing", [11, 12, 70])
def test_stray_quotes_swallow_no_rows(project, separator, position, closing):
    pairs = [(f"a{line}", f"p{line}") for line in range(2, 100)]
    comments = {1: "comment", 10: '"Heroes', closing: 'vinyl 12"'}
    text = "".join(
        separator.join([*pair[:position], comments.get(line, "ok"), *pair[position:]]) + "\n"
        for line, pair in enumerate([("author", "paper"), *pairs], 1)
    )
    with pytest.raises(GahneError, match=f"lines 10 to {closing}: .*Heroes.*`quoting: false`"):
        project.read_edges(text)
    assert project.read_edges(text, quoting=False) == pairs
    assert project.read_edges(text + "  \n", quoting=False) == pairs
    assert len(project.read_edges(text, quoting=True)) == len(pairs) - (closing - 10)


@pytest.mark.parametrize(
    "note", ["1 Main St\nSpringfield, IL, USA", "Dear Ann,\n\nred, green, blue\nBye", "a\nb\nc"]
)
def test_prose_of_several_lines_is_one_cell(project, note):
    assert project.read_edges(f'author,paper,note\nZoé,p1,"{note}"\nbob,p2,\n') == PAIRS


@pytest.mark.parametrize(
    ("header", "row"),
    [("author,paper,title,x,y", "a{0},p{0},{1},,"), ("author,paper,title", "a{0}, p{0}, {1}")],
)
@pytest.mark.parametrize("closing", ['vinyl 12"', '"ok"'])
@pytest.mark.parametrize("last", [3, 7])
def test_stray_quotes_among_empty_or_padded_cells(project, header, row, closing, last):
    rows = [row.format(n, {2: '"Heroes', last: closing}.get(n, "t")) for n in range(10)]
    with pytest.raises(GahneError, match=f"lines 4 to {last + 2}: .*Heroes"):
        project.read_edges("\n".join([header, *rows]))


@pytest.mark.parametrize("cell", ["We use 1,000 graphs.\nIt works.", '{"a":[1,2,3],\n"b":2}'])
def test_commas_that_do_not_fall_as_in_rows_are_part_of_the_cell(project, cell):
    quoted = cell.replace('"', '""')
    assert project.read_edges(f'author,paper\na,"{quoted}"\nb,q\n') == [("a", cell), ("b", "q")]


def test_the_first_row_without_a_header_may_open_a_quote(project):
    with pytest.raises(GahneError, match="line 2: a quoted cell does not end"):
        project.read_edges('\na0,"p0\n' + "a,p\n" * 8, header=False, **BY_POSITION)
    for lines in (5, 70):
        text = ',,\nZoé,p1,"' + "line\n" * lines + '"\nbob,p2,x\n'
        assert project.read_edges(text, header=False, **BY_POSITION) == PAIRS
