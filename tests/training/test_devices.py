"""The GPU path. The meta device checks placement anywhere: it holds no values, so reading one back
raises, and so does mixing its tensors with the host's.
"""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dgl_gahne.runtime import devices
from tests.support.jobs import metrics, train_here
from tests.support.steps import SETTINGS, stepper

META = torch.device("meta")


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


@pytest.mark.parametrize("settings", SETTINGS, ids=" ".join)
def test_a_step_stays_on_the_device_and_reads_nothing_back(settings):
    loader, step, model = stepper(settings, META)
    assert {tensor.device for tensor in model.weights().values()} == {META}
    batches = list(loader.epoch(0))
    with OneDeviceAnOperator() as watch:
        losses = [step(batch) for batch in batches]
    assert {loss.device for loss in losses} == {META}
    assert any("fused_adam" in name for name in watch.on_device)


@pytest.mark.parametrize("first_hop", ["exact", "sampled"])
def test_tables_that_do_not_fit_stay_on_the_host_and_batches_still_arrive(monkeypatch, first_hop):
    monkeypatch.setattr(devices, "free_bytes", lambda device: 0)
    loader, step, _ = stepper(["model.inputs=mean", f"sampling.first_hop={first_hop}"], META)
    fixed = loader._sampler.fixed
    assert (fixed.whole if first_hop == "exact" else list(fixed.tables.values()))[0].is_cpu
    batch = next(iter(loader.epoch(0)))
    with OneDeviceAnOperator():
        assert step(batch).device == META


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
