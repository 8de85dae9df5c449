import pytest
import torch
from safetensors.torch import load_file

from tests.support.graphs import academic, trained
from tests.support.jobs import assert_identical_runs, last_state

FIXED_LENGTH = "train.patience=null", "export.report=false"


def test_the_kept_model_is_the_running_average_of_undisturbed_weights(tmp_path):
    expected = {}
    for epoch, share in enumerate([1, 3 / 4, 3 / 5, 1 / 2, 1 / 2], start=1):
        settings = f"train.epochs={epoch}", "train.average_epochs=1"
        weights = load_file(trained(academic(), tmp_path / "plain", *FIXED_LENGTH, *settings).model)
        expected = {n: share * t + (1 - share) * expected.get(n, 0) for n, t in weights.items()}
    settings = "train.epochs=5", "train.average_epochs=2"
    averaged = trained(academic(), tmp_path / "averaged", *FIXED_LENGTH, *settings)
    torch.testing.assert_close(load_file(averaged.model), expected)
    assert torch.equal(last_state(averaged.path)["model/head.weight"], weights["head.weight"])


@pytest.mark.parametrize("patience", ["null", 30])
def test_a_continued_run_carries_the_average_on(patience, tmp_path):
    settings = "export.report=false", "model.dropout=0.5", f"train.patience={patience}"
    settings += ("train.average_epochs=20",)
    trained(academic(), tmp_path / "continued", *settings, "train.epochs=3")
    for name in ("continued", "unbroken"):
        trained(academic(), tmp_path / name, *settings, "train.epochs=6")
    assert "average/head.weight" in last_state(tmp_path / "unbroken")
    assert_identical_runs(tmp_path / "continued", tmp_path / "unbroken")
