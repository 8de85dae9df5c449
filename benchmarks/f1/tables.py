"""Writes the tables that configs/f1_dnf.yaml and configs/f1_position.yaml read.

python -m benchmarks.f1.tables FOLDER [--source FOLDER]

The public tables (Ergast, CC0) are downloaded unless --source has them. Each event gets the time of
its race in the column `at`, and each task gets a table of labels as RelBench defines them.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from dgl_gahne.data.downloads import fetch
from dgl_gahne.errors import GahneError

ADDRESS = "https://raw.githubusercontent.com/TracingInsights/RaceData/{commit}/data/{name}.csv"
COMMIT = "7688b1dc932d89374f8693a78fc9687c813e3e55"
CHECKSUMS = {
    "constructors": "ae423f6f2d6cd74d5cd594eac0bdec7e1e9be2cda3097eb69f870294a225618c",
    "driver_standings": "14d626a932047b451934de57213e51c3187d942cf25a4ee00da924bb9b74fcf6",
    "drivers": "843a4a0557a70950603f03583508adc32093d0793fdf4fbc4733745d13fdd6b2",
    "qualifying": "e39b6dbeb126f7f90cb6b1b9213e48afcc64c21135050edd1d06a94711024ed2",
    "races": "cd6b704a4c52d5712095fb830082ea010d00ce51ed68c96f5ce9ef164de9de0b",
    "results": "c4bb2f009229f3502728fb7ca9803ef84b2561bdab20ea8b88b81b8ee3c3cf6a",
}
VALID_FROM, TEST_FROM = pd.Timestamp("2005-01-01"), pd.Timestamp("2010-01-01")
MOST_TEST_TIMES = 40
# Each task's days ahead, and its label from a driver's results within them.
TASKS: dict[str, tuple[int, Callable[[pd.DataFrame], pd.Series]]] = {
    "dnf": (30, lambda rows: (rows.statusId != 1).groupby(rows.driverId).max().astype(int)),
    "position": (60, lambda rows: rows.groupby("driverId").positionOrder.mean()),
}


def read_tables(source: Path) -> dict[str, pd.DataFrame]:
    tables = {name: pd.read_csv(source / f"{name}.csv", na_values=r"\N") for name in CHECKSUMS}
    races = tables["races"]
    races["at"] = pd.to_datetime(races.date + " " + races.time.fillna("00:00:00"))
    for name, days in (("results", 0), ("driver_standings", 0), ("qualifying", 1)):
        at = tables[name].raceId.map(races.set_index("raceId")["at"])
        tables[name]["at"] = at - pd.Timedelta(days=days)
    return tables


def label_rows(results: pd.DataFrame, task: str) -> pd.DataFrame:
    days, label = TASKS[task]
    step, parts = pd.Timedelta(days=days), []
    times = [
        *pd.date_range(VALID_FROM - step, results["at"].min(), freq=-step)[::-1],
        *pd.date_range(VALID_FROM, TEST_FROM - step, freq=step)[:MOST_TEST_TIMES],
        *pd.date_range(TEST_FROM, periods=MOST_TEST_TIMES, freq=step),
    ]
    for time in times:
        ahead = results[(results["at"] > time) & (results["at"] <= time + step)]
        if len(ahead):
            parts.append(label(ahead).rename(task).reset_index().assign(time=time))
    return pd.concat(parts, ignore_index=True)


def write_tables(folder: Path, source: Path | None) -> dict[str, pd.DataFrame]:
    folder.mkdir(parents=True, exist_ok=True)
    if source is None:
        (source := folder / "public").mkdir(exist_ok=True)
        for name, checksum in CHECKSUMS.items():
            fetch(ADDRESS.format(commit=COMMIT, name=name), checksum, source / f"{name}.csv")
    tables = read_tables(source)
    tables |= {task: label_rows(tables["results"], task) for task in TASKS}
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet", index=False)
    return tables


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="for the tables")
    parser.add_argument("--source", type=Path, help="a folder with the public CSV files")
    options = parser.parse_args()
    try:
        write_tables(options.folder, options.source)
    except (GahneError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Wrote the tables. Train with data.root={options.folder}")


if __name__ == "__main__":
    main()
