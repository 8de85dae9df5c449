"""The host's side of training on GPUs: how fast batches are built, with the step left out.

python -m benchmarks.builders CONFIG [key=value ...] [--ranks N]

The tables are put on torch's meta device, which holds no values. So the host draws, numbers and
packs each batch as it would for a GPU, and nothing is computed. Ranks are timed one after another.
"""

import argparse
import json
import time
from pathlib import Path

import torch

from dgl_gahne.config.loading import load_config
from dgl_gahne.data.prepare import prepare
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.jobs.assembly import new_model
from dgl_gahne.runtime.memory import keeping_freed_memory
from dgl_gahne.runtime.ranks import World
from dgl_gahne.training.defaults import resolve
from dgl_gahne.training.loader import Loader

_EPOCHS = 3  # of which the median counts


def epoch_seconds(model: NetworkModel) -> float:
    loader, seconds = Loader(model), []
    for epoch in range(_EPOCHS):
        start = time.perf_counter()
        for _ in loader.epoch(epoch):
            pass
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)[_EPOCHS // 2]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("config", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--ranks", type=int, default=1)
    options = parser.parse_intermixed_args(argv)
    given = load_config(options.config, options.overrides)
    graph = prepare(given.data)
    config = resolve(given, graph, World(size=options.ranks, device=torch.device("cuda")))
    world = World(size=options.ranks, device=torch.device("meta"))
    model, seconds = new_model(config, graph, world), []
    assert isinstance(model, NetworkModel)
    with keeping_freed_memory():
        for world.rank in range(options.ranks):
            seconds.append(epoch_seconds(model))
    sizes = {"examples": model.task.examples, "batch_size": config.sampling.batch_size}
    print(json.dumps(sizes | {"seconds": seconds}))


if __name__ == "__main__":
    main()
