"""The shipped Formula 1 configs over some seeds, beside gradient boosting.

python -m benchmarks.f1 DATA FOLDER [task ...] [--split valid] [--set key=value]

Every run starts from the tables with an empty cache, and ends with the export and the report.
Choose settings with `--split valid`, which shows no test score.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.f1.boosting import boosting_scores
from benchmarks.f1.tables import TASKS, write_tables
from benchmarks.measure import gahne, measure, show
from dgl_gahne.storage.files import read_json, remove

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
SCORES = {"dnf": ("roc_auc", 100), "position": ("mae", 1)}  # and the factor that they are shown by


def report(task: str, options: argparse.Namespace) -> None:
    (score, factor), runs, seconds = SCORES[task], [], []
    output, cache = options.folder / "run", options.folder / "cache"
    for seed in range(options.seeds):
        remove(output)
        remove(cache)
        paths = [f"data.root={options.folder}", f"output={output}", f"data.cache={cache}"]
        settings = [*paths, f"train.seed={seed}", *options.set]
        config = CONFIGS / f"f1_{task}.yaml"
        seconds.append(measure(*gahne("train", "--config", config, *settings)).seconds)
        runs.append(read_json(output / "metrics.json"))
    values = [factor * run[options.split][score] for run in runs]
    cost = f"{np.mean(seconds):.1f} s (at most {max(seconds):.1f})"
    show(f"driver-{task}", f"{score} {np.mean(values):.2f} ± {np.std(values):.2f}  {cost}")
    for name, scores in runs[0]["baselines"].items():
        show(f"  {name}", f"{score} {factor * scores[options.split][score]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path, help="the folder of the real data sets")
    parser.add_argument(
        "folder", type=lambda text: Path(text).resolve(), help="for tables and runs"
    )
    parser.add_argument("tasks", nargs="*", choices=list(TASKS))
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_intermixed_args()
    tables = write_tables(options.folder, options.shared / "f1")
    for task in options.tasks or TASKS:
        report(task, options)
        (score, factor), rival = SCORES[task], boosting_scores(tables, task)
        show("  gradient boosting", f"{score} {factor * rival[options.split]:.2f}")


if __name__ == "__main__":
    main()
