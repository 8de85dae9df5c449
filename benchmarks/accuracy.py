"""Scores, time and memory on the real data sets, with only `data` set.

python -m benchmarks.accuracy DATA FOLDER [name ...] [--split valid] [--set key=value]

Every run starts from the tables with an empty cache, and ends with the export and the report.
Choose settings with `--split valid`, which shows no test score.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import gahne, measure, show
from benchmarks.real_data import WRITERS, config_of
from dgl_gahne.storage.files import read_json, remove


def _spread(runs: list[dict[str, Any]], split: str) -> str:
    scores = {key: [100 * run[split][key] for run in runs] for key in ("accuracy", "macro_f1")}
    return "  ".join(f"{k} {np.mean(v):.2f} ± {np.std(v):.2f}" for k, v in scores.items())


def report(config: Path, options: argparse.Namespace) -> None:
    runs, seconds, memory = [], [], []
    output, cache = config.with_name("run"), config.with_name("cache")
    for seed in range(options.seeds):
        remove(output)
        remove(cache)
        settings = [f"output={output}", f"data.cache={cache}", f"train.seed={seed}", *options.set]
        trace = measure(*gahne("train", "--config", config, *settings))
        runs.append(read_json(output / "metrics.json"))
        seconds.append(trace.seconds)
        memory.append(trace.peak("highest"))
    cost = f"{np.mean(seconds):.1f} s (at most {max(seconds):.1f}), {max(memory):.2f} GB"
    epochs = [f"{run['best_epoch']}/{len(run['history'])}" for run in runs]
    show(config.parent.name, f"{_spread(runs, options.split)}  {cost}  epochs {' '.join(epochs)}")
    for name, scores in runs[0]["baselines"].items():
        show(f"  {name}", _spread([scores], options.split))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path, help="the folder of the real data sets")
    parser.add_argument(
        "folder", type=lambda text: Path(text).resolve(), help="for tables and runs"
    )
    parser.add_argument("names", nargs="*", metavar="name", help=f"of {', '.join(WRITERS)}")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_intermixed_args()
    for name in options.names or WRITERS:
        report(config_of(name, options.shared, options.folder), options)


if __name__ == "__main__":
    main()
