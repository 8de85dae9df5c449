"""The default batch on each kind of hardware, and batches that several threads build."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dgl_gahne.runtime.ranks import World
from dgl_gahne.runtime.transfer import gathered, map_tensors
from dgl_gahne.tasks.link_queries import LinkSampler
from dgl_gahne.training import defaults, loader
from tests.support.graphs import configured, prepared
from tests.support.planted import friends
from tests.support.steps import SETTINGS, stepper

GPU = torch.device("cuda")


def tensors_of(batch):
    found = []
    map_tensors(batch, lambda leaf: found.append(gathered(leaf)))
    return found


@pytest.mark.parametrize("overrides", [SETTINGS[0], SETTINGS[2], SETTINGS[5]], ids=" ".join)
def test_several_builders_give_the_batches_of_one_thread(monkeypatch, overrides):
    built, own = [], stepper(overrides, torch.device("cpu"))[0]
    for builders in (0, 4):
        monkeypatch.setattr(loader, "builder_count", lambda world, count=builders: count)
        built.append([tensors_of(batch) for epoch in range(3) for batch in own.epoch(epoch)])
    assert len(built[0]) > 3
    torch.testing.assert_close(*built, rtol=0, atol=0)


def test_two_link_steps_that_are_dealt_at_once_do_not_mix(monkeypatch):
    deal = stepper(SETTINGS[6], torch.device("cpu"))[2].task.epoch(0)
    expected = [tensors_of(deal(step)) for step in range(2)]
    original, pending = LinkSampler._false_negatives, [1]

    def interrupted(*arguments):
        if pending:  # as if another thread ran now
            deal(pending.pop())
        return original(*arguments)

    monkeypatch.setattr(LinkSampler, "_false_negatives", interrupted)
    torch.testing.assert_close([tensors_of(deal(step)) for step in range(2)], expected)
    assert not pending


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**8), st.integers(1, 64), st.booleans())
def test_more_ranks_never_leave_an_epoch_with_a_handful_of_steps(examples, ranks, on_gpu):
    alone, _ = defaults._batch_size(examples, World())
    world = World(size=ranks, device=GPU if on_gpu else torch.device("cpu"))
    size, _ = defaults._batch_size(examples, world)
    assert alone <= size <= alone * ranks * 2
    assert size == alone or examples / size >= 16


def test_the_batch_and_the_rate_grow_with_the_ranks_unless_they_are_given():
    graph = prepared(friends(40_000, 33_000))

    def chosen(world, *overrides):
        config = defaults.resolve(configured(*overrides), graph, world)
        return config.sampling.batch_size, config.train.lr

    assert chosen(World()) == (512, 0.01)
    assert chosen(World(size=4)) == chosen(World(size=2, device=GPU)) == (2048, 0.02)
    assert chosen(World(size=4), "sampling.batch_size=100") == (100, 0.01)
    assert chosen(World(size=4), "train.lr=0.003") == (2048, 0.003)
