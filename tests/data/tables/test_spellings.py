"""Numbers and dates as people write them, against the values that were written."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgl_gahne.config.upgrades import ADDED
from dgl_gahne.data.tables.column import TEXT, Column, Origin
from dgl_gahne.data.tables.numbers import Habits
from dgl_gahne.errors import GahneError


def column(cells, separator=";"):
    origin = Origin(["t.csv, line"], np.zeros(1, int), np.arange(len(cells)) + 2)
    return Column("x", pa.array(cells, TEXT), origin, None, habits=Habits(separator))


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "\u202f,", "'.", "_.", "_,"]),
    st.sampled_from(["{}", "${}", "{} €", "{}%"]),
)
def test_amounts_in_any_locale(cents, marks, unit):
    marks = {ord(","): marks[0].strip("_"), ord("."): marks[1]}
    cells = [unit.format(f"{each / 100:,.2f}".translate(marks)) for each in cents]
    found = column([*cells, "NA"]).numbers()
    assert found[:-1].tolist() == [each / 100 for each in cents] and np.isnan(found[-1])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,200", "1,000,000"], [1200, 1e6]),
        (["1,200", "0,5"], [1.2, 0.5]),
        (["1.200", "3,5"], [1200, 3.5]),
        (["\uff11\uff12.5", "\u22121"], [12.5, -1]),
        (["12,34,567.5"], [1234567.5]),
        (["($1,200.50)", "-$3"], [-1200.5, -3]),
    ],
)
def test_one_cell_settles_the_column(cells, values):
    assert column(cells).numbers().tolist() == values


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["5", "1,200"], ";", "line 3.*thousands mark or a decimal mark"),
        (["1,2", "3,4"], ",", "line 2.*a list or a number"),
        (["1.5", "2.5", "2,5"], ";", "line 4.*not a number"),
        (["$1", "€1"], ";", "not a number"),
    ],
)
def test_numbers_with_two_meanings_are_refused(cells, separator, message):
    with pytest.raises(GahneError, match=message):
        column(cells, separator).numbers()


@pytest.mark.parametrize(
    "pattern",
    [
        "%d/%m/%Y %H:%M",
        "%-m/%-d/%Y %-I:%M %p",
        "%d.%m.%Y, %H:%M:%S",
        "%-d %b %Y %H:%M",
        "%d-%b-%Y %H:%M",
        "%B %-d, %Y %I:%M %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y.%m.%d %H:%M",
    ],
)
def test_dates_in_any_spelling(pattern):
    minutes = [*np.random.default_rng(0).integers(-(10**7), 3 * 10**7, 40).tolist(), 0]
    times = [datetime.datetime(1970, 1, 1) + datetime.timedelta(minutes=each) for each in minutes]
    days = column([each.strftime(pattern) for each in times]).days(None)
    np.testing.assert_allclose(days * 1440, minutes, rtol=0, atol=1e-3)


@pytest.mark.parametrize("cells", [["01/02/2021"], ["23/11/2021", "11/23/2021"], ["4-Mar-65"]])
def test_dates_with_two_meanings_are_refused(cells):
    with pytest.raises(GahneError, match="`date_format`"):
        column(cells).days(None)


def test_a_day_that_does_not_exist_is_refused():
    with pytest.raises(GahneError, match="does not exist"):
        column(["31 Feb 2021"]).days(None)


def feature(project, text, *others, file="p.csv", **entry):
    """The graph, and the median of the feature x."""
    project.write(file, text)
    features = [{"column": "x", **entry}, *others]
    graph = project.read(nodes={"paper": {"file": file, "id": "id", "features": features}})
    return graph, graph.encoders["paper"][0]["state"]["median"]


@pytest.mark.parametrize(
    ("text", "value", "mark"),
    [('id,x,y\np,"1,500",2.5', 1500, "."), ("id;x;y\np;1,500;2,5", 1.5, ",")],
)
def test_another_column_tells_the_decimal_mark_with_a_note(project, text, value, mark):
    graph, found = feature(project, text, "y")
    assert found == value
    assert [note for note in graph.notes if "decimal" in note] == [
        f"p.csv: x is read with the decimal mark '{mark}', which y has. Set `decimal` if that is "
        "wrong"
    ]


def test_ids_lists_and_categories_tell_no_decimal_mark(project):
    for other in [{"list_separator": ","}, {"kind": "category"}]:
        assert feature(project, "id;x;y\n1,2;1.250;1,2", {"column": "y", **other})[1] == 1.25
    project.write("writes.csv", "author;paper;w\na;1,2;1.250\nb;3;2.500\n")
    dst = {"type": "paper", "column": "paper", "list_separator": ","}
    assert project.read({"weight": "w", "dst": dst}).relations[0].weight.tolist() == [
        1.25,
        1.25,
        2.5,
    ]


def test_commas_between_tabs_are_decimal_marks_only_if_something_says_so(project):
    text = "id\tx\np\t3,7\nq\t12\nr\t4,15\n"
    with pytest.raises(GahneError, match=r"line 2.*a list or a number"):
        feature(project, text)
    assert feature(project, text, kind="number")[1] == 4.15
    assert feature(project, text.replace("4,15", "4,05"))[1] == 4.05


@pytest.mark.parametrize(
    ("cells", "narrow", "usual"),
    [
        (pd.Categorical([1, 2, 3, 1]), "number", "category"),
        (["Mon, 1 Mar 2021", "Tue, 2 Mar 2021"] * 2, "category", "date"),
        (["1\u2019200", "3\u2019400"] * 2, "category", "number"),
    ],
)
def test_stored_runs_infer_the_kinds_that_they_were_trained_with(project, cells, narrow, usual):
    pd.DataFrame({"id": list("pqrs"), "x": cells}).to_parquet(project.root / "p.parquet")
    nodes = {"paper": {"file": "p.parquet", "id": "id", "features": ["x"]}}
    for sparse, kind in [(ADDED["data.sparse_features"], narrow), (True, usual)]:
        graph = project.read(nodes=nodes, sparse_features=sparse)
        assert graph.encoders["paper"][0]["kind"] == kind


def test_the_order_of_training_holds_for_a_table_that_does_not_tell(project):
    nodes = {"paper": {"file": "p.csv", "id": "id", "features": ["day"]}}
    project.write("p.csv", "id,day\na,01/02/2021\nb,23/11/2021\n")
    before = project.read(nodes=nodes)
    project.write("p.csv", "id,day\na,01/02/2021\n")
    after = project.read(nodes=nodes, encoders=before.encoders)
    assert np.array_equal(after.nodes["paper"].features[0], before.nodes["paper"].features[0])
