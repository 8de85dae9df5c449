"""What a warm start takes from an earlier link run, and when it no longer needs that run."""

import shutil

import numpy as np
import pandas as pd
import pytest

import dgl_gahne
from dgl_gahne.errors import GahneError
from tests.support.jobs import assert_identical_runs

RNG = np.random.default_rng(0)
EDGES = pd.DataFrame(RNG.integers(40, size=(400, 2)), columns=["u", "i"]).assign(r=[*"ab"] * 200)
TEXTS = [" ".join(f"w{word}" for word in words) for words in RNG.integers(200, size=(40, 30))]
ENDS = {"src": {"type": "user", "column": "u"}, "dst": {"type": "item", "column": "i"}}
CONFIG = {
    "data": {
        "nodes": {"user": {"file": "users", "id": "u", "features": ["text"]}},
        "edges": [{"name": {"column": "r"}, "file": "edges", **ENDS}],
    },
    "model": {"hidden": 16},
    "train": {"device": "cpu", "epochs": 1},
    "export": {"report": False},
}


def frames(edges=400):
    return {"users": pd.DataFrame({"u": range(40), "text": TEXTS}), "edges": EDGES[:edges]}


def train(output, *settings, edges=400):
    return dgl_gahne.train(CONFIG, f"output={output}", *settings, frames=frames(edges))


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    settings = "link.relations=[a]", "data.sparse_features=false"
    return train(tmp_path_factory.mktemp("earlier"), *settings, edges=300).path


def test_it_inherits_the_predicted_relations_and_dense_features(earlier, tmp_path):
    warm = train(tmp_path, f"train.start_from={earlier}")
    assert list(warm.metrics["relations"]) == warm.config.link.relations == ["a"]
    assert not warm.config.data.sparse_features


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("link.relations=[a, b]", "also asks for 'b'"),
        ("link.relations=null", "also asks for 'b'"),
        ("data.sparse_features=true", "that run has data.sparse_features=False"),
    ],
)
def test_settings_that_do_not_fit_the_earlier_run_are_refused(earlier, tmp_path, setting, message):
    with pytest.raises(GahneError, match=message):
        train(tmp_path, f"train.start_from={earlier}", setting)


def test_inspect_shows_the_inherited_settings_or_why_there_are_none(earlier, tmp_path):
    def inspected(start):
        return dgl_gahne.inspect(CONFIG, f"train.start_from={start}", frames=frames())

    assert "link.relations = ['a']" in inspected(earlier)
    assert "Training would stop: train.start_from" in inspected(tmp_path / "absent")


def test_it_needs_the_list_of_the_earlier_links(earlier, tmp_path):
    bare = shutil.copytree(earlier, tmp_path / "bare", ignore=shutil.ignore_patterns("embeddings"))
    with pytest.raises(GahneError, match=r"links\.safetensors is missing"):
        train(tmp_path / "warm", f"train.start_from={bare}")
    dgl_gahne.train(bare / "config.yaml", frames=frames(300))
    train(tmp_path / "warm", f"train.start_from={bare}")


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["model.name=bilinear", "model.name=gahne"])
def test_with_a_checkpoint_it_does_without_the_earlier_folder(tmp_path, setting):
    earlier = train(tmp_path / "earlier", setting, edges=300).path
    settings = f"train.start_from={earlier}", "link.restore=false"
    warm = train(tmp_path / "warm", *settings)
    straight = train(tmp_path / "straight", *settings, "train.epochs=2")
    shutil.rmtree(earlier)
    again = warm.embed(tmp_path / "again", frames=frames())
    np.testing.assert_array_equal(again.array("user"), warm.embeddings.array("user"))
    dgl_gahne.train(warm.path / "config.yaml", "train.epochs=2", frames=frames())
    assert_identical_runs(warm.path, straight.path)
    for path in (warm.path / "checkpoints").iterdir():
        path.write_text("damaged")
    with pytest.raises(GahneError, match=r"train\.start_from: .* is not a run's folder"):
        dgl_gahne.train(warm.path / "config.yaml", frames=frames())


@pytest.mark.parametrize(
    ("rows", "half_life"),
    [
        (np.arange(300), 2),  # the same links
        (np.arange(320), 2),
        (np.arange(150, 400), 7),  # about as many links, but many others
        (np.arange(150), 7),  # no new link, and half of the old ones gone
        (np.arange(150).repeat(3), 7),  # the same, in a log that repeats its rows
        (np.flatnonzero(EDGES["i"][:300] < 20), 7),  # gone together with their items
    ],
)
def test_the_schedule_is_longer_the_more_links_have_changed(earlier, tmp_path, rows, half_life):
    given = pd.DataFrame({"u": [0], "i": [1], "r": ["a"], "part": ["valid"]})
    edges = pd.concat([EDGES.iloc[rows].assign(part="train"), given])
    settings = f"output={tmp_path}", f"train.start_from={earlier}", "data.edges.0.split.column=part"
    warm = dgl_gahne.train(CONFIG, *settings, frames=frames() | {"edges": edges})
    assert warm.config.train.lr_half_life == half_life


def test_relations_in_another_order_are_refused(tmp_path):
    def config(*names):
        edges = [{"name": name, "file": "edges", **ENDS} for name in names]
        return CONFIG | {"data": {"edges": edges}}

    run = dgl_gahne.train(config("a", "b"), f"output={tmp_path / 'old'}", frames={"edges": EDGES})
    settings = f"output={tmp_path / 'new'}", f"train.start_from={run.path}"
    with pytest.raises(GahneError, match=r"in the order user -a- item, .* has user -b- item, "):
        dgl_gahne.train(config("b", "a"), *settings, frames={"edges": EDGES})


def test_a_refusal_names_only_the_relations_that_differ(earlier, tmp_path):
    edges = pd.concat([EDGES, EDGES[:20].assign(r=[f"new{n:02}" for n in range(20)])])
    settings = f"output={tmp_path}", f"train.start_from={earlier}"
    with pytest.raises(GahneError, match=r"new00.* and 14 more, which the model does not") as error:
        dgl_gahne.train(CONFIG, *settings, frames=frames() | {"edges": edges})
    assert "-a-" not in str(error.value) and "lacks" not in str(error.value)
