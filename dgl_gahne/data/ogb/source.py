"""The `ogb` data source."""

from pathlib import Path
from typing import Any

from dgl_gahne.config.sources import OgbData
from dgl_gahne.data.ogb import biokg, mag, mag240m
from dgl_gahne.data.ogb.dataset import GENERATED_MARKER
from dgl_gahne.data.ogb.locate import locate
from dgl_gahne.graph.data import GraphData
from dgl_gahne.storage import cache

DATASETS = {dataset.name: dataset for dataset in (mag.DATASET, mag240m.DATASET, biokg.DATASET)}


def _folder(config: OgbData) -> Path:
    return locate(DATASETS[config.name], config.root or cache.cache_folder(config.cache) / "ogb")


def source_files(config: OgbData) -> list[Path]:
    """Every file that decides the graph, downloaded first if need be."""
    dataset, folder = DATASETS[config.name], _folder(config)
    names = *dataset.inputs, *dataset.listed_inputs(folder), GENERATED_MARKER
    return [folder / name for name in names if (folder / name).is_file()]


def read(config: OgbData, scratch: Path, encoders: dict[str, Any] | None = None) -> GraphData:
    dataset, folder = DATASETS[config.name], _folder(config)
    graph = dataset.read(folder, scratch)
    graph.generated = (folder / GENERATED_MARKER).is_file()
    if not (folder / dataset.release_file).is_file():
        graph.notes.append(f"{folder} has no {dataset.release_file}: it may be another release.")
    return graph
