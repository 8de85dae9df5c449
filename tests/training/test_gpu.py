"""Every model and task on a GPU, against the host, which other tests hold to the equations."""

import numpy as np
import pytest
import torch

from dgl_gahne import GAHNE, prepare_graph
from dgl_gahne.cli import main
from dgl_gahne.runtime import devices
from tests.support.dated import shop, write_shop
from tests.support.graphs import (
    CPU,
    academic,
    assembled,
    heterograph,
    in_dgl_order,
    infer,
    prepared,
    randomised,
    sample_blocks,
)
from tests.support.jobs import (
    assert_identical_runs,
    assert_same_vectors,
    metrics,
    run_ranks,
    train_here,
    write_project,
)
from tests.support.steps import SETTINGS, stepper

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
GPU = torch.device("cuda:0")
every_step = pytest.mark.parametrize("settings", SETTINGS, ids=" ".join)


@pytest.fixture(params=["tables fit", "tables stay on the host"])
def either_home(request, monkeypatch):
    if request.param != "tables fit":
        monkeypatch.setattr(devices, "free_bytes", lambda device: 0)


@every_step
def test_inference_equals_the_host(settings, either_home):
    graph = prepared(academic(weighted=True))
    models = (assembled(graph, *settings, device=device)[2] for device in (CPU, GPU))
    on_host, on_gpu = (infer(randomised(model), batch_size=9) for model in models)
    np.testing.assert_allclose(on_gpu, on_host, rtol=1e-3, atol=1e-3)


@every_step
def test_gradients_equal_the_host(settings, either_home):
    results = []
    for device in (CPU, GPU):
        loader, step, model = stepper([*settings, "model.dropout=0"], device)
        randomised(model)
        loss, touched = step.backward(next(loader.epoch(0)))
        found = {name: p.grad for name, p in model.module.named_parameters() if p.requires_grad}
        results.append(found | {"loss": loss, "rows": touched and touched.values.grad})
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3, check_device=False)


@every_step
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_step_never_makes_the_host_wait(settings, precision):
    loader, step, _ = stepper([*settings, f"train.precision={precision}"], GPU)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [step(batch) for batch in loader.epoch(0)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()


@every_step
def test_a_job_resumes_exactly_and_its_model_embeds_on_the_host(tmp_path, settings):
    config = write_project(tmp_path, train=60, valid=30, test=30)
    settings = ["sampling.batch_size=20", "sampling.fanout=2", "train.device=cuda", *settings]
    whole = train_here(config, tmp_path / "whole", *settings, "export.report=true")
    train_here(config, tmp_path / "resumed", *settings, "train.epochs=1")
    resumed = train_here(config, tmp_path / "resumed", *settings)
    if {"task=link", "task=joint"} & {*settings}:  # their gradients add up in no fixed order
        assert_same_vectors(whole / "embeddings", resumed / "embeddings", 1e-3)
    else:
        assert_identical_runs(whole, resumed)
    assert main(["embed", str(whole), "--out", str(tmp_path / "host"), "train.device=cpu"]) == 0
    assert_same_vectors(whole / "embeddings", tmp_path / "host", 1e-3)


def test_a_run_moves_between_the_host_and_a_gpu(tmp_path):
    config = write_project(tmp_path)
    for epochs, device in enumerate(["cpu", "cuda", "cpu"], start=1):
        settings = f"train.device={device}", f"train.epochs={epochs}", "train.patience=null"
        assert len(metrics(train_here(config, tmp_path / "run", *settings))["history"]) == epochs


def test_all_gpus_train_as_the_host_does(tmp_path):
    config, settings = write_project(tmp_path), ["model.dropout=0", "train.patience=null"]
    on_host = train_here(config, tmp_path / "cpu", *settings)
    job = ["train", "--config", config, f"output={tmp_path / 'gpu'}", "train.device=cuda"]
    run_ranks(torch.cuda.device_count(), [job + settings])
    assert_same_vectors(on_host / "embeddings", tmp_path / "gpu" / "embeddings", 1e-2)


def test_the_module_takes_blocks_from_the_host():
    widths = {"author": 2, "paper": 5, "institution": 1, "field": 3}
    graph = prepare_graph(heterograph(in_dgl_order(widths)), weights="w")
    blocks, model = sample_blocks(graph, {"paper": [1, 4, 7]}, [2, 2]), GAHNE(graph, widths).eval()
    features = blocks[0].srcdata["x"]
    on_host = model(blocks, features)
    on_gpu = model.to(GPU)(blocks, {name: rows.to(GPU) for name, rows in features.items()})
    torch.testing.assert_close(on_gpu, on_host, rtol=1e-3, atol=1e-3, check_device=False)
    on_gpu["paper"].sum().backward()
    assert model.network.fusion_weight.grad.any()


@pytest.mark.parametrize("kind", ["bilinear", "regression", "dated"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_other_jobs_resume_and_embed_on_the_host(tmp_path, kind, precision, either_home):
    config = (
        write_shop(tmp_path, shop()) if kind == "dated" else write_project(tmp_path, 90, 30, 30)
    )
    settings = {
        "bilinear": ["data.labels=null", "data.split={}", "model={}"],
        "regression": ["task=regression", "data.labels.column=x", "data.nodes.paper.features=[y]"],
        "dated": ["data.labels.horizon=20"],
    }[kind] + ["train.device=cuda", f"train.precision={precision}", "train.patience=null"]
    whole = train_here(
        config, tmp_path / "whole", *settings, "train.epochs=3", "export.report=true"
    )
    for epochs in (1, 3):
        resumed = train_here(config, tmp_path / "resumed", *settings, f"train.epochs={epochs}")
    losses = [[each["train_loss"] for each in metrics(run)["history"]] for run in (whole, resumed)]
    np.testing.assert_allclose(*losses, rtol=0.02)
    assert main(["embed", str(whole), "--out", str(tmp_path / "host"), "train.device=cpu"]) == 0
    assert_same_vectors(whole / "embeddings", tmp_path / "host", 1e-3)
