"""The `ogb` data source, and generated data in the layouts of its data sets."""

from pathlib import Path
from typing import Any

from dgl_gahne.config.sources import OgbData
from dgl_gahne.data.ogb import biokg, mag, mag240m
from dgl_gahne.data.ogb.dataset import GENERATED_MARKER, Dataset, is_occupied
from dgl_gahne.data.ogb.locate import locate
from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.data import GraphData
from dgl_gahne.storage import cache, files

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


MAX_SCALE = 1000


def write_generated(name: str, root: Path, scale: float, seed: int = 0) -> Path:
    """Write a stand-in for the data set `name`, `scale` times its size, and return its folder."""
    if name not in DATASETS:
        raise GahneError(f"Cannot generate '{name}'. {suggest(name, DATASETS)}")
    if not 0 < scale <= MAX_SCALE:
        raise GahneError(f"Expected a scale above 0 and at most {MAX_SCALE}, found {scale}.")
    if seed < 0:
        raise GahneError(f"Expected a seed of 0 or more, found {seed}.")
    dataset = DATASETS[name]
    folder = root / dataset.folder
    try:
        with dataset.lock(root):
            if is_occupied(folder) and not (folder / GENERATED_MARKER).is_file():
                raise GahneError(
                    f"{folder} exists and does not hold generated data. Choose another root."
                )
            needed = dataset.stand_in.disk_bytes(scale)
            cache.require_space(root, needed, "this scale", "choose a smaller scale")
            with files.atomic(folder) as partial:
                _fill(partial, dataset, scale, seed)
    except OSError as error:
        raise GahneError(f"Cannot write {folder}: {error}") from error
    return folder


def _fill(folder: Path, dataset: Dataset, scale: float, seed: int) -> None:
    folder.mkdir()
    with files.workspace(folder.with_name("scratch")) as scratch:
        dataset.write(dataset.stand_in.generate(scale, scratch, seed), folder)
    files.write_text(
        folder / dataset.release_file, f"Generated data, not the real {dataset.name}.\n"
    )
    files.write_json(
        folder / GENERATED_MARKER, {"name": dataset.name, "scale": scale, "seed": seed}
    )
