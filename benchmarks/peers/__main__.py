"""Train a peer on ogbn-mag's layout and print its timings as one line of JSON."""

import argparse
import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import torch

from benchmarks.peers.aggregators import AGGREGATORS
from benchmarks.peers.epochs import Trainer, add_options
from benchmarks.peers.gahne import build_gahne
from benchmarks.peers.graph import load_graph, save_graph, saved_graph
from benchmarks.peers.precomputed import PrecomputedTrainer, add_precomputed_options
from benchmarks.peers.rgcn import build_rgcn
from benchmarks.peers.training import DglTrainer
from dgl_gahne import dgl
from dgl_gahne.errors import GahneError


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("name", choices=["rgcn", "rgcn-learned", "gahne", "precomputed"])
    add("--root", type=Path, required=True, help="the folder that holds ogbn_mag")
    add("--graph", type=Path, help="read this file, not the raw ones; written if it is missing")
    add("--aggregator", choices=list(AGGREGATORS), default="gated", help="for gahne")
    add_options(parser)
    add_precomputed_options(parser)
    return parser.parse_args(argv)


def run(options: argparse.Namespace) -> dict[str, Any]:
    start = time.perf_counter()
    torch.manual_seed(options.seed)
    dgl.seed(options.seed)
    is_saved = options.graph is not None and options.graph.exists()
    graph = saved_graph(options.graph) if is_saved else load_graph(options.root.absolute())
    classes = int(graph.nodes["paper"].data["label"].max()) + 1
    if options.name == "precomputed":
        trainer: Trainer = PrecomputedTrainer(graph, classes, options)
    elif options.name == "gahne":
        trainer = DglTrainer(build_gahne(graph, classes, options.aggregator), graph, options.fanout)
    else:
        model = build_rgcn(graph, classes, learned=options.name == "rgcn-learned")
        trainer = DglTrainer(model, graph, options.fanout)
    result = trainer.run(options, start)
    if options.graph is not None and not is_saved:  # last, so that no timing includes it
        save_graph(graph, options.graph)
    aggregator = options.aggregator if options.name == "gahne" else None
    return {"name": options.name, "aggregator": aggregator, "raw_files": not is_saved, **result}


def main(argv: list[str] | None = None) -> None:
    # DGL gives this advice on every epoch, though it applies only to loaders with workers.
    warnings.filterwarnings("ignore", "Dataloader CPU affinity")
    try:
        print(json.dumps(run(parse(argv))))
    except GahneError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
