"""The shipped configs on the real data sets."""

import pandas as pd
import pytest

from benchmarks.new_nodes import trial
from tests.support.jobs import (
    ROOT,
    TRAIN,
    finish,
    fork,
    metrics,
    torchrun_command,
    train_arguments,
    train_here,
    vectors,
)

pytestmark = pytest.mark.slow
CONFIGS = ROOT / "configs"


def test_dblp_on_two_ranks(shared_data, tmp_path):
    arguments = train_arguments(
        CONFIGS / "dblp.yaml", tmp_path, f"data.root={shared_data / 'dblp'}"
    )
    finish(fork(*torchrun_command(2, TRAIN, *arguments, "train.device=cpu")))
    assert metrics(tmp_path)["test"]["accuracy"] >= 0.92
    counts = {name: len(frame) for name, frame in vectors(tmp_path / "embeddings").items()}
    assert counts == {"author": 14_475, "paper": 14_376, "venue": 20, "term": 8_920}


def test_dblp_authors_added_after_training_and_unlabelled_papers(shared_data, tmp_path):
    found = trial(shared_data / "dblp", tmp_path, seed=0)
    assert found["authors added afterwards"] > found["authors that stayed"] - 0.02 > 0.9
    assert found["papers, leave-one-out KNN"] > 2 * found["papers, most frequent class"]


def test_acm_with_a_tenth_of_the_labels(shared_data, tmp_path):
    train_here(CONFIGS / "acm.yaml", tmp_path, f"data.root={shared_data / 'acm'}")
    assert metrics(tmp_path)["test"]["accuracy"] >= 0.91


@pytest.mark.parametrize(
    "genres", [[], ["data.labels.multi_label=true", "data.labels.classes=null"]]
)
def test_imdb_from_the_raw_table(shared_data, tmp_path, genres):
    settings = f"data.root={shared_data / 'imdb'}", "train.epochs=20", *genres
    train_here(CONFIGS / "imdb.yaml", tmp_path, *settings)
    assert set(vectors(tmp_path / "embeddings")) == {"movie", "director", "actor"}
    labels = pd.read_parquet(tmp_path / "predictions.parquet")["label"].explode()
    assert (labels.nunique() > 20) == bool(genres)
    assert metrics(tmp_path)["test"]["micro_f1"] > (0.4 if genres else 0.55)
