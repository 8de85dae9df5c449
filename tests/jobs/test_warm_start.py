import shutil

import numpy as np
import pandas as pd
import pytest

from dgl_gahne.cli import main
from tests.support.jobs import train_arguments, train_here, vectors, write_project

pytestmark = pytest.mark.slow


def changed_project(folder):
    """With the papers in another order, and a new one."""
    config = write_project(folder)
    papers = pd.read_csv(folder / "papers.csv")
    pd.concat([papers[:1].assign(id="new", x=50, topic=None, split=None), papers[::-1]]).to_csv(
        folder / "papers.csv"
    )
    return config


@pytest.mark.parametrize(
    "settings",
    [
        ["model.label_share=0"],
        ["model.name=rgcn", "model.inputs=learned"],
        ["task=joint", "link.test=0"],
    ],
)
def test_a_warm_start_begins_with_the_vectors_that_embed_gives(tmp_path, settings):
    earlier = train_here(write_project(tmp_path / "before"), tmp_path / "earlier", *settings)
    config, root = changed_project(tmp_path / "now"), f"data.root={tmp_path / 'now'}"
    assert main(["embed", str(earlier), "--out", str(tmp_path / "embedded"), root]) == 0
    still = f"train.start_from={earlier}", "train.lr=1e-9", "train.epochs=1"
    found = vectors(train_here(config, tmp_path / "warm", *still) / "embeddings")
    for name, expected in vectors(tmp_path / "embedded").items():
        old = expected.index != "new"
        np.testing.assert_allclose(found[name][old], expected[old], atol=1e-3)
    shutil.rmtree(earlier)
    resumed = vectors(train_here(config, tmp_path / "warm", *still) / "embeddings")
    pd.testing.assert_frame_equal(resumed["paper"], found["paper"])


def test_what_cannot_be_started_from_is_named(tmp_path, capsys):
    config = write_project(tmp_path / "data")
    earlier = train_here(config, tmp_path / "earlier", "train.epochs=1")
    moved = write_project(tmp_path / "moved", train=30, valid=21)
    train_here(moved, tmp_path / "warm", f"train.start_from={earlier}", "train.epochs=1")
    assert "10 of the 30 validation and test nodes trained the earlier" in capsys.readouterr().out
    for settings, message in (
        ([f"train.start_from={tmp_path}"], "train.start_from: "),
        ([f"train.start_from={earlier}", f"output={earlier}"], "own folder"),
        (
            [f"train.start_from={earlier}", "data.labels.classes=[db, ml]"],
            "3 classes and this one 2",
        ),
    ):
        assert main(["train", *train_arguments(config, tmp_path / "run", *settings)]) == 1
        assert message in capsys.readouterr().err
