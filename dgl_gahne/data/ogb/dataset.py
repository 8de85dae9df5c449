"""What the OGB data sets have in common."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Protocol

import numpy as np

from dgl_gahne.data.synthetic import Shape, generate
from dgl_gahne.graph.data import TEST, VALID, GraphData
from dgl_gahne.storage.turns import in_turn

GENERATED_MARKER = "GENERATED.json"


class StandIn(Protocol):
    """Generates a graph like a data set's, `scale` times its size."""

    def disk_bytes(self, scale: float) -> float:
        """The generator's arrays and the finished files are on disk together for a while."""

    def generate(self, scale: float, scratch: Path, seed: int) -> GraphData: ...


@dataclass(frozen=True)
class PaperStandIn:
    """Generates an academic graph of the given shape."""

    shape: Shape

    def disk_bytes(self, scale: float) -> float:
        shape = self.shape.scaled(scale)
        feature_bytes = shape.nodes["paper"] * shape.width * np.dtype(shape.dtype).itemsize
        return 1.5 * feature_bytes + 24 * sum(shape.edges.values())

    def generate(self, scale: float, scratch: Path, seed: int) -> GraphData:
        return generate(self.shape.scaled(scale), scratch, seed)


@dataclass(frozen=True)
class Dataset:
    """One data set: where its files are, and how to read and write them."""

    name: str
    folder: str  # under the root, as the `ogb` package names it
    zip_folder: str  # the top folder in the published zip, and the zip's stem
    release_file: str
    inputs: tuple[str, ...]  # the files that `read` needs, relative to the folder
    download_bytes: float  # the zip and its contents together
    url: Callable[[], str]
    read: Callable[[Path, Path], GraphData]  # (folder, scratch)
    stand_in: StandIn
    write: Callable[[GraphData, Path], None]  # (generated graph, folder)
    listed_inputs: Callable[[Path], list[str]] = lambda folder: []  # more, which `inputs` name

    def lock(self, root: Path) -> AbstractContextManager[None]:
        """Held while the folder is being downloaded or generated."""
        root.mkdir(parents=True, exist_ok=True)
        return in_turn(root / f".{self.folder}.lock")


def is_occupied(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


def years_for(split: np.ndarray, test_year: int) -> np.ndarray:
    """Years that give this split under OGB's rule: test last, validation the year before."""
    years = np.resize(np.arange(test_year - 9, test_year - 1), len(split))
    years[split == VALID] = test_year - 1
    years[split == TEST] = test_year
    return years


@cache
def import_ogb(submodule: str) -> ModuleType:
    """Without its PyG loaders: PyG takes seconds to import, and fails beside some torches."""
    # First, since it keeps `ogb` off the network, and `ogb`'s own import of DGL would fail.
    from dgl_gahne.runtime.dgl_import import import_without

    name = f"ogb.{submodule}"
    if name in sys.modules or "torch_geometric" in sys.modules:
        return import_module(name)
    module = import_without(name, "torch_geometric")
    del sys.modules[name]  # so the user's own import of it is whole
    delattr(sys.modules["ogb"], submodule)
    return module
