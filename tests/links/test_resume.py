"""A bilinear run that is killed and resumed equals an unbroken one, bit for bit."""

import itertools

import pytest

from dgl_gahne.training.bilinear import Gradients
from tests.support.jobs import assert_identical_runs, train_here, write_project

# 4 steps an epoch, with drawn wrong nodes, features, a weight average and a falling rate.
SETTINGS = (
    "task=link",
    "model.hidden=16",
    "data.directed=[cites]",
    "sampling.batch_size=100",
    "link.negatives=8",
    "train.epochs=3",
    "train.checkpoint_seconds=0",
)


class Killed(BaseException):
    """Like SIGKILL, it gives the run no chance to save."""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def unbroken(project, tmp_path_factory):
    return train_here(project, tmp_path_factory.mktemp("unbroken"), *SETTINGS)


@pytest.mark.parametrize(
    ("step", "position"),
    [
        (5, "1 epoch(s) and 1 step(s)"),
        (13, "3 epoch(s) and 0 step(s)"),  # once the held-out edges are back
    ],
)
def test_a_killed_run_resumes_to_the_same_files(
    project, unbroken, tmp_path, capsys, step, position
):
    original, count = Gradients.__call__, itertools.count()

    def until_killed(self, number):
        if next(count) == step:
            raise Killed
        return original(self, number)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Gradients, "__call__", until_killed)
        train_here(project, tmp_path, *SETTINGS)
    assert not (tmp_path / "metrics.json").exists()
    assert_identical_runs(train_here(project, tmp_path, *SETTINGS), unbroken)
    assert f"Resuming after {position}" in capsys.readouterr().out
