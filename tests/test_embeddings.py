"""Reading a finished run: `load_run`, `Embeddings` and `gahne neighbors`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import dgl_gahne
from dgl_gahne import Embeddings, GahneError, load_run
from dgl_gahne.cli import main
from dgl_gahne.inference import formats
from dgl_gahne.storage import vector_files
from tests.support.graphs import academic, trained

IDS = ["007", "7", "two words", "50%20", "tab\tbed", "作者", *(f"p{n}" for n in range(14))]
ENDINGS = {"parquet": [".parquet"], "npy": [".npy", ".ids.parquet"], "word2vec": [".txt"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    data = academic()
    data.nodes["paper"].ids = pa.array(IDS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(formats, "_VALUES_IN_CHUNK", 8 * 6)  # several row groups
        output = tmp_path_factory.mktemp("runs") / "run"
        return trained(data, output, "export.formats=[parquet, npy, word2vec]").path


@pytest.fixture(params=ENDINGS)
def export(request, folder, tmp_path, monkeypatch):
    """A copy of the export with only one format, read a few rows at a time."""
    monkeypatch.setattr(vector_files, "_VALUES_IN_CHUNK", 8 * 7)
    manifest = json.loads((folder / "embeddings/manifest.json").read_text())
    for name in manifest["files"]:
        manifest["files"][name] = [name + ending for ending in ENDINGS[request.param]]
        for file in manifest["files"][name]:
            shutil.copy(folder / "embeddings" / file, tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    return Embeddings(tmp_path)


def stored(folder, node_type):
    return np.load(folder / "embeddings" / f"{node_type}.npy")


def test_every_format_reads_back_exactly(export, folder):
    papers = stored(folder, "paper")
    assert export.ids("paper") == IDS
    np.testing.assert_array_equal(export.array("paper"), papers)
    np.testing.assert_array_equal(
        export.array("paper", ["p13", 7, "007", 7]), papers[[19, 1, 0, 1]]
    )
    np.testing.assert_array_equal(export.vector("author", "13"), stored(folder, "author")[13])
    np.testing.assert_array_equal(export.frame("paper").loc["作者"], papers[5])
    assert export.frame("paper", iter(["p1", "7"])).index.tolist() == ["p1", "7"]
    assert export.array("paper", []).shape == (0, 8)


def test_neighbors_agree_with_scikit_learn(export, folder):
    papers = stored(folder, "paper")
    cosines = cosine_similarity(papers[2:3], papers)[0]
    order = [row for row in np.argsort(-cosines) if row != 2]
    for k in (4, 100):
        found = export.neighbors("paper", "two words", k)
        assert [each.id for each in found] == [IDS[row] for row in order[:k]]
        np.testing.assert_allclose(
            [each.similarity for each in found], cosines[order[:k]], atol=1e-5
        )
    cosines = cosine_similarity(papers[1:2], stored(folder, "author"))[0]
    found = export.neighbors("paper", "7", 14, among="author")  # the author 7 is another node
    np.testing.assert_allclose([each.similarity for each in found], -np.sort(-cosines), atol=1e-5)


def test_a_file_cut_short_is_an_error(export):
    for path in export.path.glob("paper.*"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(GahneError, match=r"Cannot read .*paper"):
        export.array("paper")


def test_a_run_gives_its_files(folder):
    run = load_run(folder)
    assert run.metrics == json.loads((folder / "metrics.json").read_text())
    assert run.config.model.hidden == run.embeddings.width == 8
    expected = pq.read_table(folder / "predictions.parquet").to_pydict()
    assert run.predictions().reset_index().to_dict("list") == expected


def test_unfinished_runs_and_other_versions_are_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "run")
    with pytest.raises(GahneError, match=r"Did you mean .*run"):
        Embeddings(tmp_path)
    (copy / "metrics.json").unlink()
    with pytest.raises(GahneError, match="has not finished"):
        load_run(copy)
    for name, read in (("embeddings/manifest.json", Embeddings), ("run.json", load_run)):
        record = json.loads((copy / name).read_text())
        (copy / name).write_text(json.dumps(record | {"format_version": 99}))
        with pytest.raises(GahneError, match="format version 99"):
            read(copy)


def test_the_command_prints_a_line_a_neighbor(folder, capsys):
    assert main(["neighbors", str(folder), "paper", "007", "-k", "19"]) == 0
    header, *lines = (line.split("\t") for line in capsys.readouterr().out.splitlines())
    assert header == ["cosine", "paper"]
    assert {id_ for _, id_ in lines} == set(IDS) - {"007", "tab\tbed"} | {r"'tab\tbed'"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["papers", "7"], "Did you mean 'paper'"),
        (["paper", "07"], "No paper has the id '07'. The paper ids look like: '007'"),
        (["paper", "7", "--among", "autor"], "Did you mean 'author'"),
        (["paper", "7", "-k", "0"], "1 or more"),
    ],
)
def test_the_command_names_a_mistake(folder, capsys, arguments, message):
    assert main(["neighbors", str(folder), *arguments]) == 1
    assert message in capsys.readouterr().err


def test_reading_never_imports_torch(folder):
    code = f"""
import sys, dgl_gahne, dgl_gahne.cli
run = dgl_gahne.load_run({str(folder)!r})
run.config, run.metrics, run.predictions(), run.embeddings.frame("paper")
assert dgl_gahne.cli.main(["neighbors", str(run.path), "paper", "7"]) == 0
print("torch" in sys.modules, "dgl" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.endswith("False False\n"), result.stderr


def test_the_api_refuses_data_in_the_wrong_place(folder, tmp_path):
    run = load_run(folder)
    for mistake, message in [
        (lambda: dgl_gahne.train(), "Give a config"),
        (lambda: dgl_gahne.train({}, {"a.csv": None}), "frames=..."),
        (lambda: dgl_gahne.train(graph=[1]), "Expected a DGL, PyG or NetworkX graph"),
        (lambda: dgl_gahne.train(graph=1, frames={}), "not both"),
        (lambda: run.embed(tmp_path / "out", frames={}), "Frames need"),
        (lambda: run.embeddings.array("paper", "007"), "use `vector`"),
    ]:
        with pytest.raises(GahneError, match=message):
            mistake()
