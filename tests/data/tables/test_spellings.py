"""Numbers and dates as people write them, against the values that were written."""

import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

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


@pytest.mark.parametrize(
    "cells", [["01/02/2021"], ["23/11/2021", "11/23/2021"], ["4-Mar-65"], ["31 Feb 2021"]]
)
def test_dates_with_two_meanings_or_none_are_refused(cells):
    with pytest.raises(GahneError, match="`date_format`"):
        column(cells).days(None)


@pytest.mark.parametrize(
    ("text", "weight"),
    [('author,paper,w\n2.5,p,"1,500"', 1500), ("author;paper;w\n2,5;p;1,500", 1.5)],
)
def test_another_column_of_the_file_tells_the_decimal_mark(project, text, weight):
    project.write("writes.csv", text)
    assert project.read({"weight": "w"}).relations[0].weight.tolist() == [weight]


def test_the_order_of_training_holds_for_a_table_that_does_not_tell(project):
    nodes = {"paper": {"file": "p.csv", "id": "id", "features": ["day"]}}
    project.write("p.csv", "id,day\na,01/02/2021\nb,23/11/2021\n")
    before = project.read(nodes=nodes)
    project.write("p.csv", "id,day\na,01/02/2021\n")
    after = project.read(nodes=nodes, encoders=before.encoders)
    assert np.array_equal(after.nodes["paper"].features[0], before.nodes["paper"].features[0])
