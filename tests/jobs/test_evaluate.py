import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from dgl_gahne.cli import main
from dgl_gahne.config.loading import load_config
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.evaluation import held_out
from dgl_gahne.evaluation.held_out import HeldOut
from dgl_gahne.evaluation.protocol import score_embeddings
from dgl_gahne.storage.vector_files import read_vectors


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """Both types have 150 nodes, and ids hold a space and a percent sign."""
    folder = tmp_path_factory.mktemp("shop")
    rows = [f"item {n}%,u{n},u{n % 12},{'cab'[n % 3]},{'cab'[n % 3]}|{n % 2}" for n in range(150)]
    (folder / "items.csv").write_text("\n".join(["item,owner,fan,kind,tags", *rows]))
    item = {"type": "item", "column": "item"}
    edges = [
        {"name": name, "file": "items.csv", "src": {"type": "user", "column": name}, "dst": item}
        for name in ("owner", "fan")
    ]
    labels = {"file": "items.csv", "type": "item", "id": "item", "column": "kind"}
    settings = {
        "data": {"edges": edges, "labels": labels, "split": {"train": 0.4, "valid": 0.2}},
        "model": {"hidden": 4},
        "train": {"epochs": 1},
        "export": {"formats": ["parquet", "npy", "word2vec"], "report": False},
    }
    (folder / "shop.yaml").write_text(yaml.safe_dump(settings))
    return folder / "shop.yaml"


@pytest.fixture(scope="module")
def run(config):
    assert main(["train", "--config", str(config), f"output={config.parent / 'run'}"]) == 0
    return config.parent / "run"


def evaluate(*arguments):
    return main(["evaluate", *map(str, arguments)])


@pytest.mark.slow
def test_a_run_is_scored_on_its_test_nodes_without_torch(run):
    program = (
        "import sys; from dgl_gahne.cli import main; "
        f"assert main(['evaluate', {str(run)!r}]) == 0 and 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    nodes = pq.read_table(run / "predictions.parquet").to_pandas().query("split == 'test'")
    nodes = nodes.merge(pq.read_table(run / "embeddings/item.parquet").to_pandas(), on="id")
    classes = np.unique(nodes.label, return_inverse=True)[1]
    expected = score_embeddings(np.stack(nodes.embedding), classes)
    saved = json.loads((run / "evaluation.json").read_text())
    assert (saved["format_version"], saved["nodes"]) == (1, 60)
    assert saved["scores"] == {name: spread._asdict() for name, spread in expected.items()}
    assert all(str(spread) in printed for spread in expected.values())


def test_a_config_and_a_file_give_the_run_s_validation_scores(config, run, tmp_path):
    assert evaluate(run, "--split", "valid") == 0
    own = json.loads((run / "evaluation-valid.json").read_text())
    file, out = run / "embeddings/item.txt", tmp_path / "scores.json"
    assert evaluate(config, "--embeddings", file, "--split", "valid", "--out", out) == 0
    assert own["nodes"] == 30
    assert json.loads(out.read_text()) == own


def test_another_tool_s_file_leaves_the_run_alone(run, tmp_path, capsys):
    lines = [f"item%20{n}%25 {n % 3} 0" for n in reversed(range(150))]
    (tmp_path / "perfect.vec").write_text("\n".join(lines))
    before = {path: path.stat().st_mtime_ns for path in run.iterdir()}
    assert evaluate(run, "--embeddings", tmp_path / "perfect.vec") == 0
    assert "K-means NMI        100.00 ± 0.00" in capsys.readouterr().out
    assert before == {path: path.stat().st_mtime_ns for path in run.iterdir()}


def test_several_labels_read_alike_from_a_run_and_a_graph(config, tmp_path, capsys):
    tags = ["data.labels.column=tags", "data.labels.list_separator='|'"]
    assert main(["train", "--config", str(config), f"output={tmp_path}", *tags]) == 0
    from_run = HeldOut.from_predictions(tmp_path / "predictions.parquet", "test")
    from_graph = HeldOut.from_graph(prepare(load_config(config, tags).data), "test")
    assert from_run.classes == from_graph.classes == ["0", "1", "a", "b", "c"]
    assert (from_run.targets == from_graph.targets).all()
    assert (from_run.targets.sum(axis=1) == 2).all()
    assert evaluate(tmp_path) == 0
    assert "No K-means scores" in capsys.readouterr().out


def test_a_very_large_split_is_sampled_with_its_labels(run, monkeypatch):
    monkeypatch.setattr(held_out, "_MOST_NODES", 40)
    nodes = HeldOut.from_predictions(run / "predictions.parquet", "test")
    expected = ["cab"[int(name[5:-1]) % 3] for name in nodes.ids.to_pylist()]
    assert (len(nodes.ids), nodes.nodes_in_split) == (40, 60)
    assert [nodes.classes[target] for target in nodes.targets] == expected


def test_what_cannot_be_scored_is_named(config, run, tmp_path, capsys):
    copy, file = shutil.copytree(run, tmp_path / "copy"), run / "embeddings/item.npy"

    def refusal(*arguments):
        assert evaluate(*arguments) == 1
        return capsys.readouterr().err

    assert "add --embeddings" in refusal(config)
    assert "Overrides go with a config" in refusal(run, "data.split.seed=1")
    assert "need at least 25" in refusal(config, "--embeddings", file, "data.split.train=0.7")
    manifest = json.loads((copy / "embeddings/manifest.json").read_text())
    (copy / "embeddings/manifest.json").write_text(json.dumps(manifest | {"counts": {"user": 150}}))
    assert "Cannot find the labelled node type" in refusal(copy)
    (copy / "metrics.json").unlink()
    assert "has not finished" in refusal(copy)


def write(path, content):
    if isinstance(content, dict):
        pq.write_table(pa.table(content), path)
    elif isinstance(content, np.ndarray):
        np.save(path, content)
    else:
        path.write_bytes(content)


def read(folder, contents):
    for name, content in contents.items():
        write(folder / name, content)
    return read_vectors(folder / next(iter(contents), "absent.txt"), pa.array([1, 2]))


ROWS = np.array([[2.0, 20], [9, 90], [1, 10]])


@pytest.mark.parametrize(
    "contents",
    [
        {"e.parquet": {"id": ["2", "9", "1"], "embedding": ROWS.tolist()}},
        {"e.npy": ROWS, "e.ids.parquet": {"id": [2, 9, 1]}},
        {"e.npy": ROWS.astype(np.float16), "e.ids.npy": np.array(["2", "9", "1"])},
        {"e.npy": ROWS, "e.ids.txt": b"2\r\n9\r\n1\r\n"},
        {"e.txt": b"3 2\n2 2 20 \n</s> 9 90\n1 1.0 1e1\n"},
        {"e.emb": b"2\t2\t20\n\n1\t1\t10"},
    ],
)
def test_rows_are_matched_by_id(tmp_path, contents):
    assert read(tmp_path, contents).tolist() == [[1, 10], [2, 20]]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({}, "Cannot read .*absent.txt"),
        ({"e.txt": b""}, "no vector for 2 of the 2"),
        ({"e.txt": b"1 0 0\na2 0 0"}, r"no vector for 1 of the 2 .*\['2'\].*\['1', 'a2'\]"),
        ({"e.txt": b"1 0 0\n2 0 0\n1 0 1"}, "several vectors"),
        ({"e.txt": b"1 0 0\n2 nan 0"}, "NaN or infinite"),
        ({"e.txt": b"1 0 0\n2 0"}, "differ in length"),
        ({"e.csv": b"1,0,0\n2,0,0"}, "Expected a .parquet file"),
        ({"e.parquet": b"cut short"}, "Cannot read"),
        ({"e.parquet": {"node": [1, 2]}}, "id and embedding, found node"),
        ({"e.parquet": {"id": [1, 2], "embedding": [[1], [1, 2, 3]]}}, "differ in length"),
        ({"e.parquet": {"id": [1, 2], "embedding": ["a", "b"]}}, "lists of numbers"),
        ({"e.npy": ROWS}, "e.ids.parquet or e.ids.npy or e.ids.txt"),
        ({"e.npy": ROWS, "e.ids.txt": b"1\n2"}, "3 rows, and 2 ids"),
        ({"e.npy": ROWS, "e.ids.npy": np.array([2, "9", 1], object)}, "Python objects"),
        ({"e.npy": ROWS.astype(object)}, "Python objects"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, contents, message):
    with pytest.raises(GahneError, match=message):
        read(tmp_path, contents)
