"""What time costs: an epoch on a generated ogbn-mag, undated and dated, in seconds a node.

python -m benchmarks.dated_mag FOLDER [--scale 1] [--steps N] [--set key=value]

Both sides have their defaults, with a sampled first hop. Each paper gets a day within the years of
its split, which its edges take too. So a paper sees only a part of the graph. In the last case each
label is moved past all edges: it then sees as many as without dates, and shares no time's work.
"""

import argparse
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.measure import show
from dgl_gahne.config.loading import load_config
from dgl_gahne.config.schema import Config
from dgl_gahne.data import synthetic
from dgl_gahne.data.periods import with_node_times
from dgl_gahne.data.prepare import open_or_build, prepare
from dgl_gahne.graph.data import TRAIN, VALID, GraphData
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.graph.timeline import DATES, DAY, Period
from dgl_gahne.jobs.assembly import join_for, new_model
from dgl_gahne.runtime.memory import keeping_freed_memory
from dgl_gahne.storage import cache
from dgl_gahne.training.defaults import resolve
from dgl_gahne.training.loader import Loader
from dgl_gahne.training.optimizer import Optimizer
from dgl_gahne.training.trainer import Step

FIRST_DAYS = np.array([0, 8, 9, 10]) * 365  # of training, validation and test, and their end
WARM_UP = 3


def dated(data: GraphData) -> GraphData:
    labels, papers = data.labels, data.nodes["paper"]
    days = np.random.default_rng(0).integers(FIRST_DAYS[labels.split], FIRST_DAYS[labels.split + 1])
    papers.time = days * DAY
    relations = [with_node_times(edges, data.nodes) for edges in data.relations]
    end, validated = (int(papers.time[labels.split == part].max()) for part in (TRAIN, VALID))
    return replace(
        data,
        relations=relations,
        encoders=data.encoders | {DATES: {"end": end, "validated": validated}},
        labels=replace(labels, nodes=np.arange(papers.count, dtype=np.int32), times=papers.time),
        period=Period(int(papers.time.max()), 2 * sum(len(edges.src) for edges in relations)),
    )


def seconds_a_node(given: Config, graph: PreparedGraph, steps: int | None) -> tuple[float, float]:
    """On the clock and on the processor."""
    with join_for(given) as world, keeping_freed_memory():
        config = resolve(given, graph, world)
        model = new_model(config, graph, world)
        loader = Loader(model)
        optimizer = Optimizer(model, config.train.lr, config.train.weight_decay)
        step, batches, nodes = Step(model, optimizer, loader.bfloat16), loader.epoch(0), 0
        for batch in islice(batches, WARM_UP):
            step(batch)
        clock, processor = time.perf_counter(), time.process_time()
        for batch in islice(batches, steps):
            step(batch)
            nodes += batch.total
        return (time.perf_counter() - clock) / nodes, (time.process_time() - processor) / nodes


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), help="for the cache")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--steps", type=int, help="time only so many, and not the whole epoch")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args(argv)
    data = {"source": "synthetic", "scale": options.scale, "cache": options.folder}
    config = load_config({"data": data, "sampling": {"first_hop": "sampled"}}, options.set)
    with cache.locked((home := options.folder / f"dated-{options.scale}") / "lock"):
        graph = open_or_build(home, "0", (), lambda path: dated(synthetic.read(config.data, path)))
    late = replace(graph.labels, times=graph.labels.times + FIRST_DAYS[-1] * DAY)
    cases = {
        "undated": prepare(config.data),
        "dated": graph,
        "dated, all edges visible": replace(graph, labels=late),
    }
    costs = {name: seconds_a_node(config, each, options.steps) for name, each in cases.items()}
    for name, (clock, processor) in costs.items():
        ratio = clock / costs["undated"][0]
        show(name, f"{1e6 * clock:.0f} µs a node ({1e6 * processor:.0f} of CPU), {ratio:.2f} times")


if __name__ == "__main__":
    main()
