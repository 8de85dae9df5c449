import json
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dgl_gahne
from dgl_gahne.cli import main
from tests.support.jobs import assert_same_vectors, train_here, vectors, write_project


@pytest.fixture(scope="module", params=["learned", "mean", "structure"])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    settings = f"model.inputs={request.param}", "train.epochs=40"
    return train_here(write_project(folder / "data"), folder / "run", *settings)


@pytest.fixture
def tables(run, tmp_path):
    return shutil.copytree(run.parent / "data", tmp_path / "changed")


def embed(run, out, *overrides):
    return main(["embed", str(run), "--out", str(out), *overrides])


def append(path, lines):
    path.write_text(path.read_text() + lines)


def test_rows_are_matched_by_id_and_not_by_position(run, tables, tmp_path):
    for path in tables.glob("*.csv"):
        pd.read_csv(path, dtype=str).sample(frac=1, random_state=0).to_csv(path, index=False)
    append(tables / "papers.csv", "50,50,50,alone,,\n")  # would shift refitted encoders
    (tables / "tagged.csv").write_text("src,dst\nalone,first\np0,rare\n")
    assert embed(run, tmp_path / "out", f"data.root={tables}") == 0
    after = vectors(tmp_path / "out")
    assert after["paper"].index.tolist() != vectors(run / "embeddings")["paper"].index.tolist()
    for name, before in vectors(run / "embeddings").items():
        np.testing.assert_allclose(after[name].loc[before.index], before, atol=1e-3)


def test_new_nodes_are_predicted_from_their_known_neighbours(run, tables, tmp_path):
    for topic in range(3):  # with features that favour no class
        append(tables / "papers.csv", f"0.3,0.3,0.3,new{topic},,\n")
        append(tables / "writes.csv", "".join(f"a{topic + 3 * n},new{topic}\n" for n in range(3)))
    append(tables / "writes.csv", "newcomer,p0\n")
    assert embed(run, tmp_path / "out", f"data.root={tables}") == 0
    predicted = pd.read_parquet(tmp_path / "out" / "predictions.parquet").set_index("id")
    assert predicted.loc[["new0", "new1", "new2"], "prediction"].tolist() == ["db", "ml", "os"]
    assert vectors(tmp_path / "out")["author"].loc["newcomer"].abs().sum() > 0


def test_the_split_stays_that_of_training(run, tables, tmp_path):
    papers = pd.read_csv(tables / "papers.csv")
    papers.assign(split=papers["split"][::-1].to_numpy()).to_csv(tables / "papers.csv", index=False)
    append(tables / "papers.csv", "0,0,0,new,db,train\n")
    assert embed(run, tmp_path / "out", f"data.root={tables}") == 0
    split = pd.read_parquet(tmp_path / "out" / "predictions.parquet").set_index("id")["split"]
    assert split[papers["id"]].tolist() == papers["split"].tolist()
    assert pd.isna(split["new"])


def test_changed_tables_need_no_labels(run, tables, tmp_path):
    papers = pd.read_csv(tables / "papers.csv", dtype=str)
    papers.drop(columns=["topic", "split"]).to_csv(tables / "papers.csv", index=False)
    assert embed(run, tmp_path / "out", f"data.root={tables}") == 0
    assert_same_vectors(tmp_path / "out", run / "embeddings", 1e-4)
    assert pd.read_parquet(tmp_path / "out" / "predictions.parquet")["label"].isna().all()


def test_a_file_is_not_taken_for_the_frame_of_its_name(tmp_path):
    config = write_project(tmp_path / "data")
    frames = {"writes.csv": pd.read_csv(tmp_path / "data" / "writes.csv")[:100]}
    run = dgl_gahne.train(config, f"output={tmp_path / 'run'}", frames=frames)
    with pytest.raises(dgl_gahne.GahneError, match="was a pandas frame in training"):
        run.embed(tmp_path / "out")
    run.embed(tmp_path / "out", frames=frames)
    assert_same_vectors(tmp_path / "out", run.path / "embeddings")


def test_respelled_ids_are_refused(run, tables, tmp_path, capsys):
    for path in tables.glob("*.csv"):
        path.write_text(re.sub(r"\b[ap](?=\d)", lambda found: found[0].upper(), path.read_text()))
    assert embed(run, tmp_path / "out", f"data.root={tables}") == 1
    assert "spelled differently than in training" in capsys.readouterr().err


def test_every_format_holds_the_same_vectors_under_the_same_ids(run, tables, tmp_path):
    append(tables / "writes.csv", "Ada 100% Lovelace,p0\n")
    out, formats = tmp_path / "out", "export.formats=[parquet,npy,word2vec]"
    assert embed(run, out, f"data.root={tables}", formats, "export.types=[author]") == 0
    schema = pq.read_schema(out / "author.parquet")
    assert schema.types == [pa.string(), pa.list_(pa.float32(), 8)]
    expected = vectors(out)["author"]
    assert json.loads((out / "manifest.json").read_text())["counts"] == {"author": 16}
    np.testing.assert_array_equal(np.load(out / "author.npy"), expected)
    assert pd.read_parquet(out / "author.ids.parquet")["id"].tolist() == expected.index.tolist()
    header, *lines = (line.split(" ") for line in (out / "author.txt").read_text().splitlines())
    assert header == ["16", "8"]
    np.testing.assert_array_equal(np.array([line[1:] for line in lines], np.float32), expected)
    assert "Ada%20100%25%20Lovelace" in [line[0] for line in lines]


def test_an_export_replaces_an_earlier_export_and_nothing_else(run, tmp_path, capsys):
    out = tmp_path / "out"
    assert embed(run, out, "export.formats=[npy]") == embed(run, out) == 0
    assert not list(out.glob("*.npy")) and list(tmp_path.iterdir()) == [out]
    (out / "notes.txt").write_text("mine")
    assert embed(run, out) == 1
    assert "not from an export (notes.txt)" in capsys.readouterr().err
    assert (out / "notes.txt").read_text() == "mine"
    assert_same_vectors(out, run / "embeddings")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.hidden=4", "cannot be changed"),
        ("data.edges.2.name=labelled", "was trained with the channels"),
        ("export.types=[autor]", "Did you mean 'author'?"),
    ],
)
def test_what_the_model_cannot_follow_is_refused(run, tmp_path, capsys, override, message):
    assert embed(run, tmp_path / "out", override) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
