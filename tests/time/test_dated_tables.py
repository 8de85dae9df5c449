"""Dates as people write them, splits by date, and what is refused."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

import dgl_gahne
from benchmarks.f1.tables import write_tables
from dgl_gahne.cli import main
from dgl_gahne.config.loading import load_config
from dgl_gahne.data.prepare import prepare
from dgl_gahne.graph.data import SPLITS
from tests.support.dated import day, edge, shop, write_shop
from tests.support.jobs import ROOT, train_arguments, write_project

TABLES = shop(orders=100)
NO_LABELS = "data.labels=null", "task=auto"


def prepared(folder, tables, *overrides):
    return prepare(load_config(write_shop(folder, TABLES | tables), overrides).data)


def seconds(times):
    return (times - pd.Timestamp(0)) // pd.Timedelta(seconds=1)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d %b %Y", "%d/%m/%Y", "%m/%d/%Y", "%Y%m%d", "%Y-%m-%dT02:00:00+02:00", "%d%m%y"),
        *("%Y%m%d.0", "%Y%m%d%H%M%S", seconds),
        *(lambda times, unit=unit: seconds(times) * unit for unit in (1e3, 10**6, 10**9)),
    ],
)
def test_spellings_give_the_same_times(tmp_path, spelling):
    times = TABLES["labels"].time
    written = spelling(times) if callable(spelling) else times.dt.strftime(spelling)
    given = ["data.labels.time_format='%d%m%y'"] * (spelling == "%d%m%y")
    graph = prepared(tmp_path, {"labels": TABLES["labels"].assign(time=written)}, *given)
    assert graph.labels.times.tolist() == (seconds(times) * 10**6).tolist()


@pytest.mark.parametrize(
    ("split", "more", "expected"),
    [
        ("{}", (), "tttttt vv ss"),
        ("{test_from: 2021-06-30}", (), "tttttt vv ss"),
        ("{valid_from: 1 May 2021}", (), "ttttt vvvvv"),
        ("{column: part}", (), "tttttt v sss"),
        ("{valid_from: 2021-05-01, test_from: 2021-06-10}", ("horizon=30",), "tttt- v- sss"),
    ],
)
def test_labels_are_split_by_date(tmp_path, split, more, expected):
    labels = TABLES["labels"].assign(part=lambda t: np.where(t.time >= day(160), "test", "train"))
    overrides = f"data.split={split}", *(f"data.labels.{each}" for each in more)
    found = prepared(tmp_path, {"labels": labels}, *overrides).labels.split.reshape(10, -1)
    assert (found == found[:, :1]).all()
    assert "".join("tvs-"[part] for part in found[:, 0]) == expected.replace(" ", "")


def test_a_label_takes_the_time_of_its_node(tmp_path):
    labels = "data.labels={file: orders.csv, type: order, id: id, column: weight}"
    graph = prepared(tmp_path, {}, labels)
    assert graph.labels.times.tolist() == (seconds(TABLES["orders"]["at"]) * 10**6).tolist()


def test_new_links_of_later_dates_are_held_out(tmp_path):
    graph, views = prepared(tmp_path, {}, *NO_LABELS), TABLES["views"]
    joined = views.a.map(TABLES["users"].set_index("id")["at"])
    first = np.maximum(views["at"], joined).groupby([views.a, views.b]).min()
    channel = graph.schema.channel_number("viewed")
    user, item = map(graph.schema.type_number, ("user", "item"))
    for name, own in (("valid", first.between(day(120), day(159))), ("test", first >= day(160))):
        edges = graph.held_out[name].of(channel, graph.relation(channel))
        pairs = zip(
            graph.ids(user, edges.src).tolist(), graph.ids(item, edges.dst).tolist(), strict=True
        )
        assert set(pairs) == set(first.index[own]) != set()
    assert graph.edge_counts[channel] == (views["at"] < day(120)).sum()
    assert prepared(tmp_path, {}, *NO_LABELS, "data.split={}").links_by_date


@pytest.mark.parametrize(
    ("times", "overrides", "message"),
    [
        ("01/02/2021", (), "line 2, column 'at': '01/02/2021' fits two orders"),
        ("", (), "an empty cell is no time"),
        ("17", (), "'17' is a number"),
        ("202103041530", (), "or Unix time. Set the table's `time_format`"),
        ("2021030415", (), "or Unix time. Set the table's `time_format`"),
        ("today", (), "'today' would mean another time on each run"),
        ("2021-03-04 10:00 EST", (), "names its time zone"),
        ("2021-03-04 10:00:00 GMT+1", (), "names its time zone"),
        ("2021-02-30", (), "that does not exist"),
        (["2021-03-04"] * 199 + ["9999-12-31"], (), "line 201, column 'at': '9999-12-31' lies far"),
        (None, ("data.split.test_from=now",), "test_from: 'now' is no date"),
        (
            None,
            ("data.split.valid_from=2021-02-10", "data.labels.horizon=30"),
            "leaves no training row. With validation from 2021-02-10, the test from 2021-06-10",
        ),
        ("soon", (), "set the table's `time_format`"),
        (None, ("data.split.valid_from=03/04/2021",), "valid_from: '03/04/2021' is no date"),
        (None, ("data.split.valid_from=2022-01-01",), "must be earlier"),
        (None, ("data.split.valid_from=2020-01-01",), "in the training period"),
        (None, ("data.labels.time=null", "data.nodes.user.time=null"), "need a `time`"),
        (None, ("data.labels.time=null",), "date them with `time`"),
        (None, ("model.name=gcn",), "gcn reads all edges"),
        (None, ("model.inputs=structure",), "show a dated label its future"),
        (None, ("model.label_share=0.5",), "data.labels.horizon"),
        (None, ("data.as_of=2021-06-01",), "is for `gahne embed`"),
    ],
)
def test_faults_name_their_cause(tmp_path, capsys, times, overrides, message):
    views = TABLES["views"] if times is None else TABLES["views"].assign(at=times)
    config = write_shop(tmp_path, TABLES | {"views": views})
    assert main(["train", *train_arguments(config, tmp_path / "run", *overrides)]) != 0
    assert message in capsys.readouterr().err


def test_inspect_warns_of_a_split_that_follows_undeclared_dates(tmp_path):
    config, rng = write_project(tmp_path), np.random.default_rng(0)
    papers = pd.read_csv(tmp_path / "papers.csv")
    papers = papers.assign(year=2000 + papers.index // 10, seen=day(rng.permutation(60)))
    papers.to_csv(tmp_path / "papers.csv", index=False)
    for text in (
        dgl_gahne.inspect(config),
        dgl_gahne.inspect(config, frames={"papers.csv": papers}),
    ):
        assert "column 'year' of papers.csv" in text and "'seen'" not in text
    assert "does not declare" not in dgl_gahne.inspect(config, "data.nodes.paper.time=year")
    cites = pd.read_csv(tmp_path / "cites.csv").assign(on=day(np.arange(120)))
    cites.assign(part=np.repeat(SPLITS, [90, 15, 15])).to_csv(tmp_path / "cites.csv", index=False)
    links = "data.labels=null", "data.edges.1.split={column: part}"
    assert "column 'on' of cites.csv" in dgl_gahne.inspect(config, *links)
    assert "does not declare" not in dgl_gahne.inspect(config, *links, "data.edges.1.time='on'")


def test_inspect_warns_of_later_dates_in_an_undated_table(tmp_path):
    config = write_shop(tmp_path, TABLES)
    assert dgl_gahne.inspect(config).endswith("No warnings.")
    assert "'at' of views.csv has dates after" in dgl_gahne.inspect(
        config, "data.edges.1.time=null"
    )


def test_rows_that_end_early_are_read_only_on_request(tmp_path):
    config = write_shop(tmp_path, TABLES)
    lines = (tmp_path / "friends.csv").read_text().splitlines()
    whole = prepare(load_config(config).data)
    rows = [*lines[:-3], *(line.rpartition(",")[0] for line in lines[-3:])]
    (tmp_path / "friends.csv").write_text("\n".join(rows))
    with pytest.raises(dgl_gahne.GahneError, match=r"expected 4 cells, found 3.*pad_rows"):
        prepare(load_config(config).data)
    padded = prepare(load_config(config, ["data.edges.2.pad_rows=true"]).data)
    assert padded.edge_counts == whole.edge_counts


def test_a_later_class_does_not_reorder_the_earlier_ones(tmp_path):
    labels = TABLES["labels"].assign(y=lambda t: np.resize(["1", "2", "10"], len(t)))
    later = labels.assign(y=[*labels.y[:-1], "other"])
    first, second = (
        prepared(tmp_path / name, {"labels": table}, "task=classification").labels
        for name, table in (("a", labels), ("b", later))
    )
    assert first.values[:-1].tolist() == second.values[:-1].tolist()


def test_rows_of_one_node_and_time_are_one_example_with_several_labels(tmp_path):
    labels = pd.concat([TABLES["labels"].assign(y="stay"), TABLES["labels"][::2].assign(y="vip")])
    overrides = "task=classification", "data.labels.multi_label=true"
    values = prepared(tmp_path, {"labels": labels}, *overrides).labels.values
    assert values.tolist() == [[True, True], [True, False]] * (len(TABLES["labels"]) // 2)


def test_a_horizon_never_takes_all_validation_rows(tmp_path):
    split = prepared(tmp_path, {}, "data.split={}", "data.labels.horizon=41").labels.split
    assert {*split} == {-1, 0, 1, 2}
    with pytest.raises(dgl_gahne.GahneError, match="leaves no validation row"):
        prepared(tmp_path, {}, "data.labels.horizon=41")


def test_validation_is_drawn_only_among_labels_that_are_known_in_time(tmp_path):
    labels = TABLES["labels"][:90].assign(time=day(np.repeat([31, 62, 90], 30)))
    graph = prepared(tmp_path, {"labels": labels}, "data.split={}", "data.labels.horizon=30")
    assert [set(date) for date in graph.labels.split.reshape(3, -1)] == [{0, 1}, {-1}, {2}]
    notes = "\n".join(graph.notes)
    assert "30 training rows are left out" in notes and "seen the future" not in notes


def test_a_node_has_one_label_and_one_part_at_a_time(tmp_path):
    labels = TABLES["labels"].assign(part=lambda t: np.where(t.time >= day(160), "test", "train"))

    def with_row(**changes):
        rows = pd.concat([labels, labels[-1:].assign(**changes)])
        return prepared(tmp_path, {"labels": rows}, "data.split={column: part}")

    assert len(with_row().labels.split) == len(labels)
    with pytest.raises(dgl_gahne.GahneError, match=r"two labels for one time.*301.*302"):
        with_row(y=99)
    with pytest.raises(dgl_gahne.GahneError, match=r"two splits: test .*301.* train .*302"):
        with_row(part="train")


def test_the_summary_gives_the_dates(tmp_path):
    notes = prepared(
        tmp_path, {"views": TABLES["views"].assign(at=["2020.0", "2022.0"] * 100)}
    ).notes
    assert "views.csv: the dates in 'at' run from 2020-01-01 to 2022-01-01" in notes
    assert "nodes are embedded as of 2022-01-01, the latest time in the data" in notes


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        (["data.split.test_from=2030-01-01"], "The test is empty"),
        ([*NO_LABELS, "data.split.test_from=2030-01-01"], "The test is empty"),
        ([*NO_LABELS, "data.split={train: 0.8, valid: 0.1}"], "no effect on dated links"),
    ],
)
def test_inspect_warns_of_a_split_that_is_not_as_asked(tmp_path, overrides, warning):
    text = dgl_gahne.inspect(write_shop(tmp_path, TABLES), *overrides)
    assert warning in text.partition("\nWarnings\n")[2]


def test_a_warning_says_that_labelled_nodes_have_no_past(tmp_path, capsys):
    users = TABLES["users"].assign(at=day(2 * np.arange(30)), y=np.arange(30))
    next_day = users.set_index("id")["at"] + pd.Timedelta(days=1)
    later = {n: TABLES[n].assign(at=TABLES[n].a.map(next_day)) for n in ("orders", "views")}
    friends = TABLES["friends"].assign(at=day(99))
    config = write_shop(tmp_path, TABLES | later | {"users": users, "friends": friends})
    labels = "data.labels={file: users.csv, type: user, id: id, column: y}", "data.split={}"
    main(["train", *train_arguments(config, tmp_path / "run", *labels)])
    assert re.search(r"warning  Only 0 of the 18 .*data.labels.time", capsys.readouterr().out)


def test_inspect_warns_of_a_second_relation_that_lacks_the_time(tmp_path):
    config = write_shop(tmp_path, TABLES)
    settings = yaml.safe_load(config.read_text())
    settings["data"]["edges"].append(edge("liked", "views", ("user", "a"), ("item", "b")))
    config.write_text(yaml.safe_dump(settings))
    text = dgl_gahne.inspect(config)
    assert "the relation 'liked' has no `time`" in text and text.count("has no `time`") == 1


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%m/%d/%y", "%Y%m%d%H%M%S", "%Y%m%d%H%M"])
def test_inspect_finds_dates_among_bad_cells(tmp_path, spelling):
    cells = ["unknown", "0000-00-00", *TABLES["views"]["at"].dt.strftime(spelling)[2:]]
    config = write_shop(tmp_path, TABLES | {"views": TABLES["views"].assign(at=cells)})
    text = dgl_gahne.inspect(config, "data.edges.1.time=null")
    assert "'at' of views.csv has dates after" in text


@pytest.mark.parametrize("later", ["gold", "7", "[1.5, 2.5]"])
def test_a_feature_that_begins_after_training_is_left_out(tmp_path, later):
    orders = TABLES["orders"]
    empty, graph = (
        prepared(tmp_path / name, {"orders": orders.assign(kind=cells)})
        for name, cells in (("a", ""), ("b", np.where(orders["at"] > day(150), later, "")))
    )
    assert "order kind: left out, as it is empty in the training period" in graph.notes
    order = graph.schema.type_number("order")
    np.testing.assert_array_equal(graph.spaces[order].table, empty.spaces[order].table)
    assert graph.encoders["order"] == empty.encoders["order"]


@pytest.mark.slow
def test_the_formula_1_tasks_have_relbenchs_rows(shared_data, tmp_path):
    write_tables(tmp_path, shared_data / "f1")
    for task, rows in {"dnf": [11_411, 566, 702], "position": [7453, 499, 760]}.items():
        config = load_config(ROOT / "configs" / f"f1_{task}.yaml", [f"data.root={tmp_path}"])
        assert np.bincount(prepare(config.data).labels.split).tolist() == rows
