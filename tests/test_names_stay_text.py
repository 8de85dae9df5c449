"""Users' names reach a terminal, a spreadsheet and a word2vec file as text."""

import csv

import pytest

from dgl_gahne import Embeddings
from dgl_gahne.cli import main
from dgl_gahne.sweep.csv_files import _write

IDS = ["a\u2028b", "c\x85d", "e\xa0f", "g\x1b[2Jh", "%E2%80%A8", "é"]
CONFIG = r"""
data:
  edges: [{name: e, file: e.csv, src: {type: "t\e[2J", column: a}, dst: {type: u, column: b}}]
  labels: {file: e.csv, type: "t\e[2J", id: a, column: y}
export: {formats: [word2vec], report: false}
train: {epochs: 1}
"""


def test_escapes_in_types_labels_and_ids(tmp_path, capsys):
    rows = "".join(f"{id_},u{n % 2},\x1b]0;class{n % 2}\x07\n" for n, id_ in enumerate(IDS))
    (tmp_path / "e.csv").write_text("a,b,y\n" + rows)
    (config := tmp_path / "c.yaml").write_text(CONFIG)
    assert main(["inspect", "--config", str(config)]) == 0
    assert main(["train", "--config", str(config), f"output={tmp_path}/run"]) == 0
    assert main(["neighbors", f"{tmp_path}/run", "t\x1b[3J", "é"]) == 1
    for printed in capsys.readouterr():
        assert r"t\x1b[2J" in printed and printed.replace("\n", "").isprintable()
    for path in (tmp_path / "run" / "embeddings").glob("*.txt"):
        head, *lines = path.read_text().splitlines()
        count, width = map(int, head.split())
        assert [len(line.split()) for line in lines] == [1 + width] * count
    assert sorted(Embeddings(tmp_path / "run").ids("t\x1b[2J")) == sorted(IDS)


@pytest.mark.parametrize("name", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1"])
def test_a_sweeps_csv_holds_no_formula(tmp_path, name):
    _write(tmp_path / "r.csv", ["name", "value", "mean"], [[name, "-1", -0.5]])
    assert list(csv.reader((tmp_path / "r.csv").read_text().splitlines()))[1] == [
        f"'{name}",
        "-1",
        "-0.5",
    ]
