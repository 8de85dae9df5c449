import numpy as np
import pytest
from safetensors.torch import load_file

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import GraphData, NodeSet
from tests.support.graphs import academic, assembled, cyclic_labels, prepared, relation, trained
from tests.support.jobs import vectors


@pytest.mark.parametrize("ablation", ["branches=channels", "branches=whole_twice", "channel=cites"])
def test_an_ablation_trains_exports_and_reports(ablation, tmp_path):
    run = trained(academic(), tmp_path / "run", f"model.{ablation}", "model.aggregator=attention")
    for frame in vectors(run.embeddings).values():
        assert np.isfinite(frame.to_numpy()).all()
    assert vectors(run.embeddings)["paper"].std().min() > 0
    assert run.report.stat().st_size > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["model.channel=cite"], "Did you mean 'cites'"),
        (["model.channel=cites"], "'paper -cites> paper', 'paper <cites- paper'"),
        (["model.channel=writes", "model.branches=whole_twice"], "has none"),
    ],
)
def test_a_channel_must_be_named_exactly(settings, message):
    with pytest.raises(GahneError, match=message):
        assembled(prepared(academic(), directed=["cites"]), *settings)


@pytest.mark.parametrize("informative", [0, 1])
def test_attention_favours_an_informative_relation_over_noise(informative, tmp_path):
    rng, items = np.random.default_rng(0), np.repeat(np.arange(300), 3)
    relations = []
    for number, name in enumerate(["left", "right"]):
        classes = items % 3 if number == informative else rng.integers(3, size=len(items))
        tags = 3 * rng.integers(10, size=len(items)) + classes
        relations.append(relation("item", f"has_{name}", name, np.stack([items, tags], axis=1)))
    nodes = {"item": NodeSet(300), "left": NodeSet(30), "right": NodeSet(30)}
    data = GraphData(nodes, relations, cyclic_labels("item", 300))
    settings = "model.aggregator=attention", "model.hidden=16", "model.attention_width=32"
    length = "train.epochs=40", "train.patience=null", "export.report=false"
    weights = load_file(trained(data, tmp_path / "run", *settings, *length).model)
    assert weights["network.layers.1.aggregator.shares"][informative] > 0.6
