"""The pretrained encoder, against the library's own vectors."""

import sys

import numpy as np
import pytest

from dgl_gahne import GahneError, train
from dgl_gahne.data.tables import sentences

pytestmark = pytest.mark.slow
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Query plans for joins", "A cat sleeps", "", "Radio networks", "A cat sleeps", "Trees"]


def test_texts_are_encoded_once_and_again_by_embed(project, tmp_path, monkeypatch, capsys):
    model, seen = sentences._load(MODEL, None), []
    encode = model.encode
    monkeypatch.setattr(
        model, "encode", lambda texts, **k: seen.extend(texts) or encode(texts, **k)
    )
    monkeypatch.setattr(sentences, "_load", lambda *_: model)
    monkeypatch.setattr(sentences, "_BATCH", 3)
    rows = "".join(f"p{number},{text},{number % 2}\n" for number, text in enumerate(TEXTS))
    project.write("papers.csv", "id,title,y\n" + rows)
    project.write("writes.csv", "author,paper\n" + "".join(f"a{n % 2},p{n}\n" for n in range(6)))
    papers = {"file": "papers.csv", "id": "id", "features": [{"column": "title", "encoder": MODEL}]}
    labels = {"file": "papers.csv", "type": "paper", "id": "id", "column": "y"}
    settings = {"nodes": {"paper": papers}, "labels": labels, "cache": tmp_path / "cache"}

    graph = project.read(**settings)
    varied = np.ptp(encode(TEXTS[:2]), axis=0) > 1e-4  # a few of this model's columns are dead
    expected = encode([text for text in TEXTS if text])[:, varied]
    expected = np.insert((expected - expected.mean(0)) / expected.std(0), 2, 0, axis=0)
    np.testing.assert_allclose(graph.nodes["paper"].features[:, varied], expected, atol=1e-3)
    assert "Encoding 4 texts" in capsys.readouterr().out

    seen.clear()
    config = {"data": project.config(**settings).model_dump(), "output": tmp_path / "run"}
    run = train(config, "train.epochs=1", "export.report=false", "model.inputs=mean")
    project.write(
        "papers.csv", f"id,title,y\n{rows}new,Dogs bark,\ntwin,Dogs bark,\nother,Trees,\n"
    )
    found = run.embed(tmp_path / "out").array("paper", ["new", "twin", "other"])
    assert set(seen) == {sentences._PROBE, "Dogs bark"} and seen.count("Dogs bark") == 1
    assert np.allclose(found[0], found[1]) and not np.allclose(found[0], found[2])

    monkeypatch.setattr(model, "encode", lambda texts, **k: -encode(texts, **k))
    with pytest.raises(GahneError, match="not encoded by these weights"):
        project.read(encoders=graph.encoders, **settings)
    negated = project.read(**settings).nodes["paper"].features  # and so not from the cache
    assert np.sum(negated[:2, varied] * expected[:2]) < 0


@pytest.mark.parametrize(
    ("file", "message"), [("pytorch_model.bin", "pickle"), ("a", "Cannot load")]
)
def test_a_folder_that_is_no_safe_encoder(project, file, message):
    project.write(f"model/{file}", "x")
    project.write("papers.csv", "id,title\np,a\n")
    features = [{"column": "title", "encoder": "model"}]
    with pytest.raises(GahneError, match=message):
        project.read(nodes={"paper": {"file": "papers.csv", "id": "id", "features": features}})


def test_a_library_that_is_absent_or_too_new_for_torch_is_explained(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(GahneError, match="needs the package sentence-transformers"):
        sentences._load(MODEL, None)
    del sys.modules["sentence_transformers"]
    (tmp_path / "sentence_transformers.py").write_text("class Layer(nn.Identity): pass")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(GahneError, match=r"beside torch 2.*'nn' is not defined.*transformers<5"):
        sentences._load(MODEL, None)
