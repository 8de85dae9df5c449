"""Seconds until the first step, for the same graph in CSV files and in SQLite.

python -m benchmarks.reading FOLDER [--scale 1] [--repeats 3]

The graph is `tables` of benchmarks/features: ten million edges with text ids. The cache is empty.
"""

import argparse
import csv
import sqlite3
from contextlib import closing
from pathlib import Path

from benchmarks.features.graphs import config_of
from benchmarks.measure import gahne, measure, show
from dgl_gahne.storage.files import atomic, remove


def _write_sqlite(edges: Path, path: Path) -> None:
    with atomic(path) as partial, closing(sqlite3.connect(partial)) as db, edges.open() as file:
        rows = csv.reader(file)
        db.execute("CREATE TABLE edges ({} TEXT, {} TEXT)".format(*next(rows)))
        db.executemany("INSERT INTO edges VALUES (?, ?)", rows)
        db.commit()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="for the graph and its runs: about 2 GB")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    config = config_of(options.folder.resolve(), "tables", options.scale)
    edges, database, scratch = map(config.with_name, ("relation0.csv", "edges.sqlite", "scratch"))
    if not database.exists():
        _write_sqlite(edges, database)
    for file in [edges, database] * options.repeats:
        remove(scratch)
        settings = (
            f"output={scratch}/run",
            f"data.cache={scratch}",
            f"data.edges.0.file={file.name}",
        )
        command = gahne("train", "--config", config, *settings)
        trace = measure(*command, until="Training", PYTHONPROFILEIMPORTTIME="1")
        imports, peak = trace.importing(0, trace.seconds), trace.peak("highest")
        prepared = trace.when("  nodes ")  # the summary follows the graph's preparation
        times = f"prepared {prepared:.1f} s, first step {trace.seconds:.1f} s"
        show(file.name, f"{times}, with {imports:.1f} s of imports; {peak:.1f} GB")


if __name__ == "__main__":
    main()
