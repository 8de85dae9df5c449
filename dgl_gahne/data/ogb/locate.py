"""Finds a data set's folder, and downloads it if there is none."""

from pathlib import Path

from dgl_gahne.data import downloads
from dgl_gahne.data.ogb.dataset import Dataset, is_occupied
from dgl_gahne.errors import GahneError
from dgl_gahne.storage import cache, files


def locate(dataset: Dataset, root: Path) -> Path:
    """The folder that holds all of `dataset.inputs`. Writes nothing if it is there already."""
    folder = _find(dataset, root)
    if folder is None:
        try:
            with dataset.lock(root):
                # Another process may have finished the download while this one waited.
                folder = _find(dataset, root) or _download(dataset, root)
        except OSError as error:
            raise GahneError(
                f"{dataset.name} is not in {root} and cannot be put there: {error}\n"
                f"Set data.root to a writable folder, or to one that holds {dataset.folder}."
            ) from error
    for name in dataset.inputs:
        if not (folder / name).is_file():
            raise GahneError(
                f"{folder / name} is missing. Restore it, or move {folder} away to download "
                f"{dataset.name} afresh."
            )
    return folder


def _find(dataset: Dataset, root: Path) -> Path | None:
    if is_occupied(root / dataset.folder):
        return root / dataset.folder
    for folder in root / dataset.zip_folder, root:  # unzipped by hand; the folder itself
        if any((folder / name).is_file() for name in dataset.inputs):
            return folder
    return None


def _download(dataset: Dataset, root: Path) -> Path:
    archive, folder = root / f"{dataset.zip_folder}.zip", root / dataset.folder
    supplied = archive.is_file()
    if not supplied:
        advice = f"set data.root to a larger disk, or to a folder that holds {dataset.folder}"
        needed = dataset.download_bytes - downloads.bytes_fetched(archive)
        cache.require_space(root, needed, f"downloading {dataset.name}", advice)
        downloads.fetch(dataset.url(), None, archive)
    unpacked = root / f".{dataset.folder}.unpacked"
    try:
        downloads.unzip(archive, unpacked)
        if not (unpacked / dataset.zip_folder).is_dir():
            raise GahneError(
                f"{archive} is not {dataset.name}: it has no folder '{dataset.zip_folder}'. "
                "Move it away to download the data set afresh."
            )
        (unpacked / dataset.zip_folder).rename(folder)
    finally:
        files.tidy(unpacked)
    if not supplied:
        archive.unlink()
    return folder
