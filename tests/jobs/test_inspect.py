import re
from pathlib import Path

import numpy as np
import pytest

from dgl_gahne.cli import main
from dgl_gahne.config.loading import load_config
from dgl_gahne.data.prepare import prepare
from dgl_gahne.evaluation.leaks import find_leaks
from dgl_gahne.graph.data import GraphData, Labels, NodeSet
from dgl_gahne.jobs.inspect import inspect
from tests.support import graphs

CONFIGS = Path(__file__).parents[2] / "configs"
COUNT = 300
ITEMS = np.arange(COUNT)
CLASS = ITEMS % 3
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=COUNT)
HONEST = np.where(RANDOM.random(COUNT) < 0.2, RANDOM.integers(0, 3, COUNT), CLASS)


def described(data, *overrides):
    text = inspect(graphs.configured(*overrides), lambda _: graphs.prepared(data))
    return [" ".join(line.split()) for line in text.splitlines()]


def leaks_in(column=NOISE, tags=ITEMS % 7, labels=None):
    cells = np.column_stack([NOISE[::-1], column]).astype(np.float32)
    spans = {"other": (0, 1), "suspect": (1, cells.shape[1])}
    nodes = {"item": NodeSet(COUNT, None, cells, spans), "tag": NodeSet(COUNT)}
    pairs = np.c_[np.resize(ITEMS, len(tags)), tags]
    labels = labels or graphs.cyclic_labels("item", COUNT)
    data = GraphData(nodes, [graphs.relation("item", "tagged", "tag", pairs)], labels)
    return {leak.name: leak.classes for leak in find_leaks(graphs.prepared(data))}


@pytest.mark.parametrize(
    ("column", "classes"),
    [
        (np.eye(3)[CLASS], "abc"),
        (CLASS - 1.0, "abc"),
        (CLASS + NOISE / 20, "abc"),
        (np.eye(12)[ITEMS % 12], "abc"),  # subclasses
        (ITEMS % 12 + 1.0, "abc"),
        (CLASS == 1, "b"),
        (np.eye(3)[HONEST], ""),
        (CLASS + NOISE / 2, ""),
        (np.eye(COUNT), ""),  # an id fits any labels, and tells nothing about another node
        (np.ones(COUNT), ""),
    ],
)
def test_a_feature_that_gives_the_label_away(column, classes):
    assert leaks_in(column) == ({"suspect": list(classes)} if classes else {})


@pytest.mark.parametrize(
    ("tags", "leaks"),
    [
        (CLASS, True),
        (ITEMS % 12, True),
        (np.r_[CLASS, RANDOM.integers(3, 200, 2 * COUNT)], True),  # amid other tags
        (HONEST, False),
        (ITEMS, False),
    ],
)
def test_a_relation_that_gives_the_label_away(tags, leaks):
    assert leaks_in(tags=tags) == ({"tagged": list("abc")} if leaks else {})


def test_rare_classes_several_labels_and_held_out_labels():
    split = graphs.cyclic_labels("item", COUNT).split
    rare = Labels("item", ["no", "yes"], (ITEMS % 15 == 0).astype(int), split)
    assert leaks_in(np.ones(COUNT), np.zeros(COUNT, int), rare) == {}
    assert "yes" in leaks_in(rare.values, labels=rare)["suspect"]
    several = Labels("item", list("xyz"), np.c_[ITEMS >= 0, CLASS == 0, NOISE > 0], split)
    assert leaks_in(NOISE, labels=several) == {"suspect": ["z"]}
    scrambled = Labels("item", list("abc"), np.where(split == 0, CLASS, ITEMS % 2), split)
    assert leaks_in(tags=CLASS, labels=scrambled) == {"tagged": list("abc")}


@pytest.mark.parametrize("name", ["dblp", "yelp", "movielens", "acm", "imdb"])
@pytest.mark.slow
def test_no_false_alarm_on_real_data(name, shared_data):
    config = load_config(CONFIGS / f"{name}.yaml", [f"data.root={shared_data / name}"])
    assert find_leaks(prepare(config.data)) == []


def test_yelps_category_as_a_relation(shared_data, tmp_path, capsys):
    copy = tmp_path / "category.txt"
    copy.write_bytes((shared_data / "yelp/business_category.txt").read_bytes())
    overrides = [f"data.root={shared_data}/yelp", f"data.edges.1.file={copy}"]
    assert main(["inspect", "--config", str(CONFIGS / "yelp.yaml"), *overrides]) == 0
    assert re.findall(r"The (.*) gives the label away", capsys.readouterr().out) == [
        "relation 'offers'"
    ]


def test_counts_degrees_classes_and_choices():
    labels = Labels("item", list("abc"), np.array([0, 1, 1, 2, -1]), np.array([0, 0, 2, 2, -1]))
    edges = [graphs.relation("user", "buys", "item", [(0, 0), (0, 1), (0, 2), (1, 0)])]
    data = GraphData({"user": NodeSet(3), "item": NodeSet(5)}, edges, labels, notes=["3 filled"])
    lines = described(data, "sampling.batch_size=2")
    assert {
        "user 3 1 structure",
        "item 5 2 structure",
        "user -buys- item 4 user 1 1 1.3 3",
        "user -buys- item 4 item 2 1 0.8 2",
        "b 1 0 1 50.0%",
        "(all 3 classes) 2 0 2",
        "3 filled",
        "sampling.fanout = 3",
        "Absent from training, and so never predicted: 'c'.",
        "There are no validation nodes, so training cannot stop early.",
    } <= set(lines)
    assert not any(line.startswith("sampling.batch_size") for line in lines)
    assert any(re.match(r"memory of each rank [\d.]+ MB", line) for line in lines)


def test_a_relation_that_tells_one_class_of_many_is_no_leak():
    items = np.arange(58 * 40)
    labels = Labels("item", list(range(58)), items % 58, np.zeros(len(items), np.int8))

    def leaks(told):
        tags = np.where(items % 58 < told, items % 58, 58 + items // 58)
        edges = [graphs.relation("item", "tagged", "tag", np.c_[items, tags])]
        nodes = {"item": NodeSet(len(items)), "tag": NodeSet(100)}
        return find_leaks(graphs.prepared(GraphData(nodes, edges, labels)))

    assert leaks(told=1) == []
    assert leaks(told=20)[0].classes == list(range(20))


def test_many_classes_and_no_labels():
    data = graphs.academic(papers=400)
    data.labels.classes, data.labels.values = list(range(349)), np.arange(400) % 349
    assert "... 320 more" in described(data)
    data.labels, data.generated = None, True
    lines = described(data)
    assert "generated" in lines[0] and "task = link" in lines


def test_a_choice_is_listed_even_if_it_equals_the_default_but_a_given_setting_is_not():
    lines = described(graphs.academic(), "model.hidden=auto", "model.dropout=0.3")
    assert "model.hidden = 64" in lines
    assert not any(line.startswith("model.dropout") for line in lines)
