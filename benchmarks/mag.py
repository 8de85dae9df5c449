"""The product beside its peers on a generated graph of ogbn-mag's size, in one run.

python -m benchmarks.mag FOLDER [part ...]

defaults     the job with only `data` set, at this scale and a tenth of it
speed        an epoch with the shipped config's inputs, against the R-GCN on stock DGL
precomputed  the shipped config against a model of SeHGNN's kind: the time to its best accuracy
builders     batches for 1 and 8 GPUs, with the step left out
ranks        the shipped config on 1 and 2 ranks
peers        with the features as the only inputs: R-GCN on DGL and on PyG, and GAHNE on stock DGL
aggregators  likewise with the first hop sampled, against GAHNE on stock DGL
variants, memory_of_ranks, learned, larger

Figures marked * are extrapolated from warm steps. FOLDER takes the generated graphs, the cache and
the runs: 10 GB, and 35 GB more for `larger`.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from benchmarks import bounded, early
from benchmarks.measure import ROOT, Trace, generated_mag, measure, show, torchrun
from benchmarks.peers.aggregators import AGGREGATORS
from benchmarks.peers.recipe import FANOUT
from dgl_gahne.graph.data import TRAIN, VALID
from dgl_gahne.runtime.devices import has_fast_bfloat16
from dgl_gahne.storage.files import remove

# glibc then keeps freed memory, which speeds up the peers far more than the product.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
ALLOCATORS = {"default allocator": {}, "memory kept": KEEP_MEMORY}
# The sampling peers' sizes, with the shipped config's inputs or with the peers' own.
EQUAL_SIZES = [
    "model={aggregator: gated, hidden: 64, layers: 2, dropout: 0.5}",
    "sampling={fanout: 10, batch_size: 1024}",
]
EQUAL_INPUTS = [*EQUAL_SIZES, "model.inputs=mean", "model.label_share=0", "train={}"]
PRECISIONS = ["float32", "bfloat16"]
PEER_BATCHES = 30
OWN_STEPS = 100


class Bench:
    def __init__(self, options: argparse.Namespace, scale: float) -> None:
        self.options, self.scale, self.run = options, scale, options.folder / "run"
        self.root = generated_mag(options.folder, scale)
        self.peer_graph = self.root / "peer-graph.pt"

    def new_run(self, epochs: int, overrides: tuple[str, ...]) -> list[object]:
        remove(self.run)
        arguments = ["--config", ROOT / "configs" / "ogb_mag.yaml", f"output={self.run}"]
        arguments += [f"data.root={self.root}", f"data.cache={self.root / 'cache'}"]
        # The epochs come last, since an override may replace the whole `train` section.
        return [*arguments, *self.options.set, *overrides, f"train.epochs={epochs}"]

    def product(
        self, *overrides: str, epochs: int = 1, ranks: int = 1, cores: str = "", **options: Any
    ) -> tuple[Trace, dict[str, Any]]:
        pinned = ["taskset", "-c", cores] if cores else []
        trace = measure(*pinned, *torchrun(ranks, *self.new_run(epochs, overrides)), **options)
        metrics = self.run / "metrics.json"
        return trace, json.loads(metrics.read_text()) if metrics.exists() else {}

    def epoch_seconds(self, *overrides: str, **options: Any) -> float:
        """Of the second epoch, which no longer pays for the first reading of the cache."""
        trace, _ = self.product(*overrides, epochs=2, until="epoch 2/", **options)
        line = next(line for _, line in trace.lines if "epoch 2/" in line)
        return float(line.split("epoch 2/2 ")[1].split()[0])

    def extrapolated_seconds(self, *overrides: str, **environment: Any) -> float:
        command = [sys.executable, *bounded.module(steps=OWN_STEPS), "train"]
        trace = measure(
            *command,
            *self.new_run(1, (*EQUAL_INPUTS, *overrides)),
            until=bounded.MARK,
            **environment,
        )
        return bounded.estimate(trace)

    def peer(self, name: str, *arguments: object, **environment: Any) -> Trace:
        command = [sys.executable, "-m", "benchmarks.peers", name, "--root", self.root]
        return measure(*command, "--graph", self.peer_graph, *arguments, **environment)

    def peer_seconds(
        self, name: str, *arguments: object, batches: int = PEER_BATCHES, **environment: Any
    ) -> float:
        return _first_epoch(self.peer(name, *arguments, "--batches", batches, **environment))

    def pyg_seconds(self, **environment: Any) -> float:
        """It reads the graph that a DGL peer has saved."""
        command = [self.options.pyg_python, "-m", "benchmarks.peers.pyg", self.peer_graph]
        options = ["--splits", TRAIN, VALID, "--batches", PEER_BATCHES]
        return _first_epoch(measure(*command, *options, **environment))


def _first_epoch(peer: Trace) -> float:
    return float(peer.last_json()["epoch_seconds"][0])


def whole_job(bench: Bench, *overrides: str, **options: Any) -> tuple[Trace, dict[str, Any]]:
    """From the raw files to the export, with the time and memory of each phase."""
    remove(bench.root / "cache")
    trace, metrics = bench.product(*overrides, **options)
    training, export = trace.when("Training"), trace.when("Exporting")
    phases = {
        "preparation": (0, training),
        "training and validation": (training, export),
        "export and report": (export, trace.when("Results are in")),
    }
    for phase, span in phases.items():
        memory = (
            f"RSS {trace.peak('rss', *span):.2f} GB, private {trace.peak('private', *span):.2f}"
        )
        show(f"scale {bench.scale:g}, {phase}", f"{span[1] - span[0]:.1f} s, {memory}")
    show("  seconds an epoch", [round(seconds, 1) for seconds in metrics["epoch_seconds"]])
    show("  validation accuracy", [round(r["valid"]["accuracy"], 4) for r in metrics["history"]])
    return trace, metrics


def compare(name: str, peer: float, ours: float) -> None:
    show(name, f"{peer:.1f} s against {ours:.1f} s: {peer / ours:.1f} times")


def _precisions() -> list[str]:
    return PRECISIONS[: 1 + has_fast_bfloat16(torch.device("cpu"))]


def speed(bench: Bench) -> None:
    """With memory kept, since the peer is at its fastest so."""
    peer = _first_epoch(bench.peer("rgcn", "--epochs", 1, **KEEP_MEMORY))
    for precision in _precisions():
        ours = bench.epoch_seconds(*EQUAL_SIZES, f"train.precision={precision}", **KEEP_MEMORY)
        compare(f"R-GCN in float32, against ours in {precision}", peer, ours)


def precomputed(bench: Bench) -> None:
    """Both sides start from OGB's files, with memory kept, in the fastest precision of the CPU."""
    precision = _precisions()[-1]
    remove(bench.peer_graph)
    theirs = bench.peer("precomputed", "--epochs", 8, "--precision", precision, **KEEP_MEMORY)
    peer = theirs.last_json()
    show(f"the peer in {precision}, to its first step", f"{peer['setup_seconds']:.1f} s")
    show("  seconds an epoch", [round(seconds, 1) for seconds in peer["epoch_seconds"]])
    show("  validation accuracy", [round(value, 4) for value in peer["valid_accuracy"]])
    with tempfile.TemporaryDirectory() as empty:  # so compiling the kernels counts too
        environment = KEEP_MEMORY | {"NUMBA_CACHE_DIR": empty}
        ours, metrics = whole_job(bench, epochs=bench.options.epochs, **environment)

    best = max(peer["valid_accuracy"])
    reached = [each["epoch"] for each in metrics["history"] if each["valid"]["accuracy"] >= best]
    if not reached:
        return show(f"the peer's best, {best:.4f}", "not reached")
    epoch = peer["valid_accuracy"].index(best) + 1
    training = sum(peer["epoch_seconds"][:epoch]), sum(metrics["epoch_seconds"][: reached[0]])
    compare(f"training time to the peer's best, {best:.4f}", *training)
    compare("  from the command", theirs.when(f"epoch {epoch}:"), ours.when(f"epoch {reached[0]}/"))
    command = [sys.executable, "-m", "benchmarks.early", best, "train"]
    with tempfile.TemporaryDirectory() as empty:
        environment = KEEP_MEMORY | {"NUMBA_CACHE_DIR": empty}
        trace = measure(*command, *bench.new_run(reached[0], ()), until=early.MARK, **environment)
    for line in (line for _, line in trace.lines if early.MARK in line):
        show("  ours, validated inside the epoch", line.partition(early.MARK)[2].strip())


def builders(bench: Bench) -> None:
    command = [sys.executable, "-m", "benchmarks.builders", *bench.new_run(1, ())[1:]]
    one, eight = (measure(*command, "--ranks", count).last_json() for count in (1, 8))
    (alone,), slowest = one["seconds"], max(eight["seconds"])
    rate = f"{alone:.2f} s an epoch, {one['examples'] / alone:,.0f} nodes a second"
    show(f"1 rank, batch {one['batch_size']:,}", rate)
    share = f"{slowest:.3f} s: 1/{alone / slowest:.1f} of that"
    show(f"the slowest of 8 ranks, batch {eight['batch_size']:,}", share)


def peers(bench: Bench) -> None:
    pyg_python = bench.options.pyg_python
    has_pyg = pyg_python is not None and shutil.which(pyg_python) is not None
    for allocator, environment in ALLOCATORS.items():
        ours = bench.epoch_seconds(*EQUAL_INPUTS, **environment)
        compare(f"R-GCN*, {allocator}", bench.peer_seconds("rgcn", **environment), ours)
        compare(f"GAHNE on DGL*, {allocator}", bench.peer_seconds("gahne", **environment), ours)
        if has_pyg:
            compare(f"R-GCN on PyG*, {allocator}", bench.pyg_seconds(**environment), ours)
    if not has_pyg:
        show("R-GCN on PyG", "skipped: --pyg-python must name a Python with PyG and pyg-lib")
    trace, _ = bench.product(*EQUAL_INPUTS, until="Training")
    show("a second start, to its first step", f"{trace.when('Training'):.1f} s")


def aggregators(bench: Bench) -> None:
    """With memory kept, since the peer is at its fastest so."""
    fanout = bench.options.fanout
    same_work = ["sampling.first_hop=sampled", f"sampling.fanout={fanout}"]
    for name in AGGREGATORS:
        ours = bench.extrapolated_seconds(*same_work, f"model.aggregator={name}", **KEEP_MEMORY)
        peer = bench.peer_seconds("gahne", "--aggregator", name, "--fanout", *fanout, **KEEP_MEMORY)
        compare(f"GAHNE on DGL* against ours*, {name}, fan-out {fanout}", peer, ours)


def defaults(bench: Bench) -> None:
    marks = ["Computing the structure", "Computing the exact", "Computing the label", "Training"]
    marks += ["epoch 1/", "Exporting", "Results are in"]
    phases = ["structure", "first hop", "label inputs", "first epoch", "others", "export"]
    for each in (Bench(bench.options, bench.scale / 10), bench):
        remove(each.root / "cache")
        trace, metrics = each.product("model={}", "sampling={}", epochs=bench.options.epochs)
        for phase, span in zip(phases, pairwise(map(trace.when, marks)), strict=True):
            memory = f"private {trace.peak('private', *span):.2f} GB"
            show(f"scale {each.scale:g}, {phase}", f"{span[1] - span[0]:.1f} s, {memory}")
        show("  to the structure inputs", f"{trace.when(marks[0]):.1f} s")
        show("  in all", f"{trace.seconds:.1f} s, private {trace.peak('private'):.2f} GB")
        show(
            "  validation accuracy", [round(r["valid"]["accuracy"], 4) for r in metrics["history"]]
        )


def variants(bench: Bench) -> None:
    for setting in ("train.precision=float32", "model.aggregator=attention"):
        show(setting, f"{bench.epoch_seconds(setting):.1f} s an epoch")


def ranks(bench: Bench) -> None:
    # One rank is held to one core, or its prefetching thread would take the second.
    first_core = str(min(os.sched_getaffinity(0)))
    alone = bench.epoch_seconds("train.threads=1", cores=first_core)
    compare("1 rank against 2, one thread each", alone, bench.epoch_seconds(ranks=2))


def memory_of_ranks(bench: Bench) -> None:
    runs = (bench.product("train.threads=1", ranks=count, with_pss=True) for count in (1, 2))
    sizes = [trace.peak("pss") for trace, _ in runs]
    show("peak PSS of 1 and 2 ranks", f"{sizes[0]:.2f} and {sizes[1]:.2f} GB")


def learned(bench: Bench) -> None:
    trace, metrics = bench.product(*EQUAL_INPUTS, "model.inputs=learned", **KEEP_MEMORY)
    peer = bench.peer_seconds("rgcn-learned", batches=PEER_BATCHES // 2, **KEEP_MEMORY)
    compare("DGL's recipe against learned rows, memory kept", peer, metrics["epoch_seconds"][0])
    show("  private memory", f"{trace.peak('private'):.2f} GB")


def larger(bench: Bench) -> None:
    whole_job(Bench(bench.options, 5 * bench.scale), *EQUAL_INPUTS)


def main() -> None:
    every = [defaults, speed, precomputed, builders, ranks, peers, aggregators]
    every += [variants, memory_of_ranks, learned, larger]
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=lambda text: Path(text).resolve())
    add("parts", nargs="*", metavar="part", help="default: all")
    add("--scale", type=float, default=1)
    add("--epochs", type=int, default=2, help="of ours, in `defaults` and `precomputed` (2)")
    add("--pyg-python", metavar="PATH", help="an interpreter that has PyG and pyg-lib")
    add("--fanout", type=int, nargs=2, default=FANOUT, help="of both sides in `aggregators`")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of dgl-gahne")
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    chosen = [parts[name] for name in options.parts or parts]
    bench = Bench(options, options.scale)
    for part in chosen:
        part(bench)


if __name__ == "__main__":
    main()
