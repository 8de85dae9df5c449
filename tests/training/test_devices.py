"""The GPU path. The meta device checks placement anywhere: it holds no values, so reading one back
raises, and so does mixing its tensors with the host's.
"""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dgl_gahne.runtime import devices
from dgl_gahne.training.loader import Loader
from dgl_gahne.training.optimizer import Optimizer
from dgl_gahne.training.trainer import Step
from tests.support.graphs import academic, assembled, infer, prepared, randomised
from tests.support.jobs import assert_same_vectors, metrics, run_ranks, train_here, write_project

META = torch.device("meta")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
SETTINGS = [
    ("model.aggregator=gated", "model.inputs=mean"),
    ("model.aggregator=attention", "model.inputs=learned", "model.order=2"),
    ("model.aggregator=pooling", "model.inputs=mean", "sampling.first_hop=sampled"),
    ("task=joint", "sampling.batch_size=50"),
]
SAMPLED = ("sampling.batch_size=6", "sampling.fanout=2", "model.dropout=0.5")


class OneDeviceAnOperator(TorchDispatchMode):
    """Some meta kernels accept host tensors that a GPU's would refuse."""

    def __init__(self):
        super().__init__()
        self.on_device = set()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        leaves = tree_leaves((arguments, options))
        devices = {leaf.device for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.dim()}
        assert len(devices) < 2, operator
        if META in devices:
            self.on_device.add(operator.overloadpacket.__name__)
        return operator(*arguments, **(options or {}))


def stepper(settings, device):
    model = assembled(prepared(academic(weighted=True)), *SAMPLED, *settings, device=device)[2]
    loader = Loader(model)
    return loader, Step(model, Optimizer(model, 0.01, 0.0005), loader.bfloat16), model


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_step_stays_on_the_device_and_reads_nothing_back(settings):
    loader, step, model = stepper(settings, META)
    assert {tensor.device for tensor in model.tensors().values()} == {META}
    batches = list(loader.epoch(0))
    with OneDeviceAnOperator() as watch:
        losses = [step(batch) for batch in batches]
    assert {loss.device for loss in losses} == {META}
    assert any("fused_adam" in name for name in watch.on_device)


@pytest.mark.parametrize("first_hop", ["exact", "sampled"])
def test_tables_that_do_not_fit_stay_on_the_host_and_batches_still_arrive(monkeypatch, first_hop):
    monkeypatch.setattr(devices, "free_bytes", lambda device: 0)
    loader, step, _ = stepper(["model.inputs=mean", f"sampling.first_hop={first_hop}"], META)
    tables = loader._sampler.fixed.tables
    assert (tables.whole if first_hop == "exact" else list(tables.values()))[0].is_cpu
    batch = next(iter(loader.epoch(0)))
    with OneDeviceAnOperator():
        assert step(batch).device == META


@needs_gpu
@pytest.mark.parametrize("fits", [True, False])
@pytest.mark.parametrize("settings", SETTINGS)
def test_inference_on_a_gpu_equals_the_host(monkeypatch, settings, fits):
    if not fits:
        monkeypatch.setattr(devices, "free_bytes", lambda device: 0)
    graph, results = prepared(academic(weighted=True)), []
    for device in ("cpu", "cuda:0"):
        _, _, model = assembled(graph, *settings, device=torch.device(device))
        results.append(infer(randomised(model), batch_size=9))
    np.testing.assert_allclose(*results, atol=1e-3)


@needs_gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("settings", SETTINGS)
def test_a_step_on_a_gpu_never_makes_the_host_wait(settings, precision):
    loader, step, _ = stepper([*settings, f"train.precision={precision}"], torch.device("cuda:0"))
    batches = list(loader.epoch(0))
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [step(batch) for batch in batches]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()


@needs_gpu
@pytest.mark.parametrize("fits", [True, False])
def test_all_gpus_train_as_the_host_does(tmp_path, monkeypatch, fits):
    config, settings = write_project(tmp_path), ["model.dropout=0", "train.patience=null"]
    on_host = train_here(config, tmp_path / "cpu", *settings)
    settings.append("train.device=cuda")
    if fits:
        job = ["train", "--config", config, f"output={tmp_path / 'gpu'}", *settings]
        run_ranks(torch.cuda.device_count(), [job])
    else:
        monkeypatch.setattr(devices, "free_bytes", lambda device: 0)
        train_here(config, tmp_path / "gpu", *settings)
    assert_same_vectors(on_host / "embeddings", tmp_path / "gpu" / "embeddings", 1e-2)


@pytest.mark.slow
def test_bfloat16_learns_as_well_as_float32(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("data: {source: synthetic, scale: 0.004}\nexport: {report: false}")
    settings = ["model.inputs=mean", "sampling.batch_size=512", "train.epochs=4"]
    exact, rounded = (
        metrics(train_here(config, tmp_path / name, *settings, f"train.precision={name}"))
        for name in ("float32", "bfloat16")
    )
    assert 0 < abs(rounded["valid"]["loss"] - exact["valid"]["loss"]) < 0.05
