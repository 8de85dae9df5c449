"""Writes users and items with text ids as CSV tables, in any shape."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_ENDS = [("user", "item"), ("item", "item"), ("user", "user")]
_CLASSES = 5


def _named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "-")


def _days(count: int, rng: np.random.Generator) -> pa.Array:
    return pa.array(np.datetime64("2024-01-01") + rng.integers(365, size=count))


@dataclass(frozen=True)
class Tables:
    users: int = 200_000
    items: int = 100_000
    edges: int = 2_000_000
    labelled: int = 100_000  # users
    relations: int = 1
    width: int = 16  # of the items' features
    skew: float = 3  # the first of n targets gets n ** (-1 / skew) of a relation's edges
    is_dated: bool = False  # the edges and the labels, within 2024

    def __call__(self, folder: Path, scale: float) -> dict[str, Any]:
        """Write the files, and return the config's `data` section."""
        rng = np.random.default_rng(0)
        counts = {"user": round(self.users * scale), "item": round(self.items * scale)}
        labelled, size = np.arange(round(self.labelled * scale)), self.edges * scale
        files = {
            "items.csv": {"id": _named("item", np.arange(counts["item"]))},
            "labels.csv": {
                "id": _named("user", labelled),
                "segment": _named("segment", labelled % _CLASSES),
                "spent": rng.lognormal(labelled % _CLASSES).round(2),
            },
        }
        edges = []
        for number in range(self.relations):
            (src, dst), name = _ENDS[number % len(_ENDS)], f"relation{number}"
            sources = rng.integers(counts[src], size=round(size / self.relations))
            targets = (rng.random(len(sources)) ** self.skew * counts[dst]).astype(int)
            files[f"{name}.csv"] = {"src": _named(src, sources), "dst": _named(dst, targets)}
            ends = {"src": {"type": src, "column": "src"}, "dst": {"type": dst, "column": "dst"}}
            edges.append({"name": name, "file": f"{name}.csv", **ends})
        labels = {"file": "labels.csv", "type": "user", "id": "id", "column": "segment"}
        for entry in [*edges, labels] if self.is_dated else ():
            columns = files[entry["file"]]
            columns["at"], entry["time"] = _days(len(next(iter(columns.values()))), rng), "at"
        for name, columns in files.items():
            pyarrow.csv.write_csv(pa.table(columns), folder / name)
        np.save(folder / "items.npy", rng.standard_normal((counts["item"], self.width), np.float32))
        return {
            "nodes": {"item": {"file": "items.csv", "id": "id", "features": ["items.npy"]}},
            "edges": edges,
            "labels": labels,
        }
