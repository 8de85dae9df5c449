import uuid

import numpy as np
import pandas as pd
import pytest

from dgl_gahne import GahneError, train
from dgl_gahne.config.loading import load_config
from dgl_gahne.data.objects.frames import prepare_frames

CONFIG = {
    "data": {
        "nodes": {"item": {"file": "items.csv", "id": "sku", "features": ["price", "colour"]}},
        "edges": [
            {
                "name": "buys",
                "file": "orders.csv",
                "src": {"type": "user", "column": "user"},
                "dst": {"type": "item", "column": "sku"},
            }
        ],
        "labels": {"file": "items.csv", "type": "item", "id": "sku", "column": "aisle"},
    },
    "model": {"hidden": 8},
    "train": {"epochs": 3, "device": "cpu"},
}


def shop(skus=range(100, 120), users="abcde"):
    rng, skus, users = np.random.default_rng(0), list(skus), list(users)
    items = pd.DataFrame({"sku": skus, "price": rng.integers(1, 90, len(skus))})
    items["colour"] = pd.Categorical(rng.choice(["red", "blue"], len(skus)))
    items["aisle"] = [["food", "toys"][number % 2] for number in range(len(skus))]
    orders = pd.DataFrame({"sku": skus * 2, "user": (users * 2 * len(skus))[: 2 * len(skus)]})
    return {"items.csv": items, "orders.csv": orders}


def prepared(frames, *overrides):
    return prepare_frames(load_config(CONFIG, overrides).data, frames)


def ids_of(graph, node_type):
    number = graph.schema.type_number(node_type)
    return graph.ids(number, np.arange(graph.counts[number])).to_pylist()


@pytest.mark.parametrize(
    "ids",
    [
        [2**63 - 1, 2**53 + 1, -5, 0],
        [2**64 - 1, 2**63, 1, 2],
        ["007", "7", "NA", "null", "1e3", "nan"],
        [" padded ", 'a,"b"', "line\nbreak", "作者"],
    ],
)
def test_ids_survive_exactly(ids):
    graph = prepared(shop(ids, ids))
    assert ids_of(graph, "item") == ids
    assert sorted(ids_of(graph, "user")) == sorted(ids)


def test_ids_that_are_no_single_arrow_type_become_text():
    ids = [1, "a", uuid.UUID(int=5), 2**70]
    uuids = [uuid.UUID(int=number) for number in range(2)]
    graph = prepared(shop(ids, uuids))
    assert ids_of(graph, "item") == list(map(str, ids))
    assert ids_of(graph, "user") == list(map(str, uuids))


def test_integer_ids_with_gaps_stay_integers():
    frames = shop(users=[7, 8, None])
    assert frames["orders.csv"]["user"].dtype == float
    assert list(map(repr, ids_of(prepared(frames), "user"))) == ["7", "8"]


def test_only_the_content_of_used_columns_names_the_data():
    frames = shop()
    fingerprint = prepared(frames).fingerprint
    items, orders = frames.values()
    alike = {
        "orders.csv": pd.concat([orders[:7], orders[7:]]),
        "items.csv": items.assign(unused=object()),
    }
    assert prepared(alike).fingerprint == fingerprint
    assert ids_of(prepared(frames | {"items.csv": items.set_index("sku")}), "item") == list(
        items.sku
    )
    items.loc[3, "price"] += 1
    assert prepared(frames).fingerprint != fingerprint


def test_frames_train_as_their_files_do_and_resume(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first = train(CONFIG, "train.epochs=1", frames=shop())
    run = train(CONFIG, frames=shop())
    assert run.path == first.path and "Resuming after 1 epoch" in capsys.readouterr().out
    for name, frame in shop().items():
        frame.to_csv(name, index=False)
    from_files = train(CONFIG)
    for node_type in ("item", "user"):
        expected = from_files.embeddings.array(node_type)
        np.testing.assert_array_equal(run.embeddings.array(node_type), expected)
    assert run.predictions().index.tolist() == list(range(100, 120))

    frames = shop()
    items, orders = frames.values()
    orders.loc[len(orders)] = [100, "newcomer"]
    items.loc[len(items)] = [999, 10_000, "red", None]  # would shift a scale that was fitted anew
    new = run.embed("new", frames={"items.csv": items[::-1], "orders.csv": orders})
    assert new.vector("user", "newcomer").any() and pd.isna(new.predictions().loc[999, "label"])
    np.testing.assert_allclose(
        new.vector("user", "c"), run.embeddings.vector("user", "c"), atol=1e-6
    )


def test_frames_and_files_mix(tmp_path):
    frames = shop()
    frames.pop("orders.csv").to_csv(tmp_path / "orders.csv", index=False)
    assert prepared(frames, f"data.root={tmp_path}").edge_counts == (40,)


def test_mistakes_name_the_frame():
    items, orders = shop().values()
    for change, message in [
        ({"order.csv": orders}, "Did you mean 'orders.csv'"),
        ({"orders.csv": orders.to_numpy()}, "'orders.csv' is a ndarray"),
        (
            {"items.csv": items.rename(columns={"price": "prices"})},
            "frame 'items.csv' has no column 'price'. Did you mean 'prices'",
        ),
        ({"items.csv": items[1:]}, "frame 'orders.csv', row 1"),
    ]:
        with pytest.raises(GahneError, match=message):
            prepared(shop() | change)
