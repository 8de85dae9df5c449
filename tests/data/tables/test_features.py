import datetime
import json
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from dgl_gahne.config.tables import MAX_FEATURE_WIDTH, MAX_VOCABULARY
from dgl_gahne.data.tables import features
from dgl_gahne.errors import GahneError


def read_column(project, cells, encoders=None, table=None, parquet=False, **feature):
    """The graph whose papers have the one feature x."""
    file = "papers.parquet" if parquet else "papers.csv"
    text = "id;x\n" + "".join(f"p{row};{cell}\n" for row, cell in enumerate(cells))
    project.write(file, {"id": range(len(cells)), "x": cells} if parquet else text)
    papers = {"file": file, "id": "id", "features": [{"column": "x", **feature}], **(table or {})}
    return project.read(nodes={"paper": papers}, encoders=encoders)


def encode(*args, **settings):
    return read_column(*args, **settings).nodes["paper"].features


def read_matrix(project, matrix, encoders=None):
    file = "x.npz" if scipy.sparse.issparse(matrix) else "x.npy"
    project.write(file, matrix)
    return project.read(nodes={"paper": {"features": [file]}}, encoders=encoders)


@pytest.mark.parametrize(
    ("cells", "parquet", "kind"),
    [
        (["1", "-2.5e3", "NA"], False, "number"),
        (["02139", "10001", "94305"], False, "category"),
        (["PG", "R", "12"], False, "category"),
        (["New York", "New York", "San Jose", "San Jose"], False, "category"),
        (["Mining large graphs", "Query plans"], False, "text"),
        (["异构图神经网络嵌入", "大规模图数据挖掘"], False, "text"),
        (["a|b", "a", "a"], False, "text"),
        (["2024-01-31", "2024-02-01T10:00:00Z"], False, "date"),
        (["[1, 2]", "[3, 4e-1]"], False, "vector"),
        (["0.5 -1.5", "0.25 2.0"], False, "vector"),
        ([True, False], True, "category"),
        ([datetime.date(2024, 1, 31), None], True, "date"),
        ([datetime.datetime(2024, 1, 31, 5), None], True, "date"),
        ([[0.5, 1.0], None], True, "vector"),
        ([["a"], ["a", "b"]], True, "category"),
        ([1.5, None], True, "number"),
    ],
)
def test_inferred_kinds(project, cells, parquet, kind):
    assert read_column(project, cells, parquet=parquet).encoders["paper"][0]["kind"] == kind


def test_unusable_cells_are_filled_flagged_and_counted(project):
    graph = read_column(project, ["1", "", "NaN", "-inf", "#DIV/0!", "1e999", "3"])
    assert graph.nodes["paper"].features.tolist() == [[-1, 0], *[[0, 1]] * 5, [1, 0]]
    assert graph.notes[-1] == "paper features: x (number, 2 wide, 5 cells filled)"


def test_the_summary_of_a_wide_table_is_short(project):
    names = [f"c{number}" for number in range(50)]
    project.write("papers.csv", f"id,{','.join(names)}\np1{',' * 50}\n")
    graph = project.read(nodes={"paper": {"file": "papers.csv", "id": "id", "features": names}})
    assert graph.notes[-1].endswith("20 more (20 cells filled)")


def test_a_constant_column_is_zero(project):
    assert encode(project, [0.1] * 3).tolist() == [[0]] * 3


def test_values_near_a_billion_keep_their_differences(project):
    np.testing.assert_allclose(
        encode(project, [10**9 + step for step in range(3)]).ravel(),
        [-(1.5**0.5), 0, 1.5**0.5],
        rtol=1e-6,
    )


def test_an_outlier_does_not_flatten_the_rest(project):
    assert encode(project, [*range(200), 1e12])[:200].std() > 0.2


@given(st.lists(st.floats(), min_size=1, max_size=12))
def test_any_numbers_become_small_finite_and_ordered(new_project, values):
    graph = read_column(new_project(), values)
    scores = graph.nodes["paper"].features[:, 0]
    assert (np.abs(scores) <= 10).all()
    known = np.isfinite(values)
    assert (np.diff(scores[known][np.argsort(np.array(values)[known])]) >= 0).all()
    json.dumps(graph.encoders, allow_nan=False)


@pytest.mark.parametrize("cell", ["1,23.5", "2,5,1", "(3)", "3-", "$4", "about 5", "12 34"])
def test_a_number_in_another_spelling_is_not_taken_for_a_category(project, cell):
    with pytest.raises(GahneError, match=r"papers\.csv, line 4, column 'x'.*is not a number"):
        encode(project, ["1", "2", cell])


def test_a_decimal_comma(project):
    with pytest.raises(GahneError, match="`decimal`"):
        encode(project, ["1,5", "2,5", "-7,25"], table={"decimal": "."})
    commas = encode(project, ["1,5", "2,5", "\N{MINUS SIGN}7,25"], table={"decimal": ","})
    assert np.array_equal(commas, encode(project, [1.5, 2.5, -7.25]))


def test_dates(project):
    clean = encode(project, ["2024-01-02", "2024-01-09", "2025-01-01", ""])
    assert clean[0, 0] < clean[1, 0] < clean[2, 0]
    np.testing.assert_allclose(clean[0, [3, 5]], clean[1, [3, 5]], atol=1e-6)  # the same weekday
    np.testing.assert_allclose(clean[0, [2, 4]], clean[2, [2, 4]], atol=0.01)  # the same season
    assert clean[3].tolist() == [0, 1, 0, 0, 0, 0]
    year_first = ["2024/01/02", "2024-01-09T02:00+02:00", "2025-01-01 00:00", "NaT"]
    assert np.array_equal(encode(project, year_first), clean)
    day_first = ["02/01/2024", "09/01/2024", "01/01/2025", ""]
    with pytest.raises(GahneError, match=r"line 2.*'02/01/2024'.*`date_format`"):
        encode(project, day_first)
    assert np.array_equal(encode(project, day_first, date_format="%d/%m/%Y"), clean)


def test_categories_keep_the_most_frequent(project):
    graph = read_column(project, ["b|NA", "c|b", "", "NA"], list_separator="|", vocabulary=2)
    assert graph.nodes["paper"].features.tolist() == [[1, 1], [0, 1], [0, 0], [1, 0]]
    assert "paper x: 1 values are outside its vocabulary" in graph.notes


def test_a_bag_of_words(project):
    graph = read_column(project, ["Graph, graph CAFÉ!", "cafe\u0301\xa0图图"], kind="text")
    assert graph.encoders["paper"][0]["state"]["vocabulary"] == ["café", "graph", "图"]
    assert graph.nodes["paper"].features.tolist() == [[1, 1, 0], [1, 0, 1]]


def test_vectors(project):
    stored = encode(project, [np.ones(2, np.float16), None], parquet=True)
    assert (stored.dtype, stored.tolist()) == (np.float16, [[1, 1], [0, 0]])
    assert encode(project, [[1, 2], [3, 4]], parquet=True).tolist() == [[1, 2], [3, 4]]
    assert encode(project, ["[0.5, 1]", "", "[ -1.  nan]"]).tolist() == [[0.5, 1], [0, 0], [-1, 0]]
    with pytest.raises(GahneError, match=r"line 3.*not a vector of 2"):
        encode(project, ["[1, 2]", "[1, 2, 3]"])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_well_scaled_matrix_stays_in_its_file(project, dtype):
    matrix = np.random.default_rng(0).normal(size=(5, 3)).astype(dtype)
    papers = read_matrix(project, matrix).nodes["paper"]
    assert papers.features.filename == project.root / "x.npy"
    assert papers.features.dtype == dtype
    assert np.array_equal(papers.features, matrix)
    assert papers.ids.to_pylist() == list("01234")


def test_a_large_matrix_that_needs_mending_goes_to_scratch(project, monkeypatch):
    monkeypatch.setattr(features, "_IN_MEMORY_CELLS", 0)
    graph = read_matrix(project, np.array([[100, np.inf], [300, 7]], np.float16))
    mended = graph.nodes["paper"].features
    assert (mended.filename.parent.name, mended.dtype) == ("scratch0", np.float16)
    assert mended.tolist() == [[-1, 0], [1, 0]]
    assert "1 cells filled" in graph.notes[-1]


def test_badly_scaled_matrices(project):
    dense = np.array([[1e9, 0.001], [1e9 + 2, 0.003]])
    np.testing.assert_allclose(
        read_matrix(project, dense).nodes["paper"].features, [[-1, -1], [1, 1]]
    )
    sparse = scipy.sparse.coo_matrix(np.eye(3) / 100)
    assert np.array_equal(read_matrix(project, sparse).nodes["paper"].features, np.eye(3))


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.array([{"a": 1}], object), "Cannot read .*x.npy"),
        (np.zeros((2, 2, 2)), "one or two dimensions"),
        (np.array(["a"]), "real numbers"),
        (scipy.sparse.csr_matrix((10**6, MAX_VOCABULARY + 1)), "the limit is 1,000,000"),
        (np.zeros((2, MAX_FEATURE_WIDTH + 1), np.float16), "the limit is 32,768"),
    ],
)
def test_refused_matrices(project, matrix, message):
    with pytest.raises(GahneError, match=message):
        read_matrix(project, matrix)


def test_a_matrix_needs_a_row_a_node(project):
    project.write("x.npy", np.zeros((3, 2)))
    project.write("papers.csv", "id\na\nb\n")
    with pytest.raises(GahneError, match="3 rows for 2 nodes"):
        project.read(nodes={"paper": {"file": "papers.csv", "id": "id", "features": ["x.npy"]}})


def test_stored_encoders_give_changed_tables_the_same_meaning(project):
    names = ["year", "venue", "title", "day", "vector"]
    header, first = f"id,{','.join(names)}\n", "p1,2001,7,deep graph,2020-01-01,[100 2]\n"
    project.write("papers.csv", header + first + "p2,2005,kdd,big data,2021-05-05,[300 4]\n")
    papers = {"file": "papers.csv", "id": "id", "features": [*names]}
    papers["features"][1] = {"column": "venue", "kind": "category"}
    before = project.read(nodes={"paper": papers})
    assert before.nodes["paper"].feature_spans == dict(
        zip(names, [(0, 1), (1, 3), (3, 7), (7, 12), (12, 14)], strict=True)
    )

    project.write("papers.csv", header + "p3,,8,graph theory,,\n" + first)
    encoders = json.loads(json.dumps(before.encoders))
    after = project.read(nodes={"paper": {**papers, "features": names[::-1]}}, encoders=encoders)
    assert after.encoders == before.encoders
    assert np.array_equal(after.nodes["paper"].features[1], before.nodes["paper"].features[0])
    assert after.nodes["paper"].features[0].tolist() == [0] * 6 + [1] + [0] * 7

    with pytest.raises(GahneError, match="was trained with the paper features"):
        project.read(nodes={"paper": {**papers, "features": ["year"]}}, encoders=encoders)


def test_stored_encoders_refuse_another_width(project):
    encoders = read_matrix(project, np.ones((2, 3))).encoders
    with pytest.raises(GahneError, match="have 4 numbers, and the model was trained on 3"):
        read_matrix(project, np.ones((2, 4)), encoders)


def weights(project, cells, **edge):
    project.write("writes.csv", "author;paper;w\n" + "".join(f"a;p;{cell}\n" for cell in cells))
    return project.read({"weight": "w", **edge}).relations[0].weight.tolist()


def test_dots_that_may_be_thousands_marks_need_a_decimal_setting(project):
    cells = ["5", "991", "1.008", "5.088"]
    message = r"line 4, column 'w': '1\.008' may have a thousands mark.*`decimal"
    with pytest.raises(GahneError, match=message):
        weights(project, cells, decimal=None)
    with pytest.raises(GahneError, match=message):
        project.read(nodes={"w": {"file": "writes.csv", "id": "w", "features": ["w"]}})
    assert weights(project, cells, decimal=".") == pytest.approx([5, 991, 1.008, 5.088])


@pytest.mark.parametrize(
    "cells", ["1.008 5.088 12.500", "5 1.008 0.125", "5 1.008 2.5", "5 1.008 1200", "5 991"]
)
def test_plain_decimals_need_no_setting(project, cells):
    assert weights(project, cells.split()) == pytest.approx(list(map(float, cells.split())))


def test_text_is_scikit_learns_tfidf_and_new_texts_are_encoded_alike(project):
    words = np.random.default_rng(0).integers(3000, size=(3000, 9))
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    graph = read_column(project, texts, kind="text")
    papers, (record,) = graph.nodes["paper"], graph.encoders["paper"]
    vocabulary = record["state"]["vocabulary"]
    assert len(vocabulary) == (np.bincount(words.ravel()) > 1).sum()
    expected = TfidfVectorizer(vocabulary=vocabulary, sublinear_tf=True).fit_transform(texts)
    assert abs(papers.sparse["x"] - expected).max() < 1e-3
    assert papers.features.shape == (3000, 128)

    again = read_column(project, [texts[7], "unseen"], graph.encoders, kind="text").nodes["paper"]
    np.testing.assert_allclose(again.features, [papers.features[7], np.zeros(128)], atol=1e-6)


@pytest.mark.slow
def test_memory_follows_the_non_zeros_of_a_wide_category(project):
    cells = [f"v{row % 250_000}" for row in range(500_000)]
    tracemalloc.start()
    papers = read_column(project, cells, parquet=True, kind="category").nodes["paper"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert papers.sparse["x"].shape == (500_000, 250_000) and papers.sparse["x"].nnz == 500_000
    assert peak < 600e6  # a thousand dense columns alone are 2 GB


def test_the_units_of_a_sparse_column_change_nothing(project):
    matrix = scipy.sparse.random(50, 300, 0.05, "lil", random_state=0)
    plain = read_matrix(project, matrix.tocsr())
    matrix[:, :10] *= 2000
    found = read_matrix(project, matrix.tocsr()).nodes["paper"].sparse["x.npz"]
    assert abs(found - plain.nodes["paper"].sparse["x.npz"]).max() < 0.01
    with pytest.raises(GahneError, match="another kind or width"):
        read_matrix(project, matrix.tocsr()[:, :200], plain.encoders)
