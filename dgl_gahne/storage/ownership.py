"""Replaces or deletes a result only if this package wrote it, and nobody has changed it since.

Users keep files of their own beside results, often under the same obvious names. So each result's
hash is recorded in a hidden file beside it.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dgl_gahne.errors import GahneError
from dgl_gahne.storage import files

# Commit 00ae2eb kept no record, so its results are known by their names and their first bytes.
_UNRECORDED = {
    r"evaluation(-valid)?\.json": rb'\{\n  "format_version": 1,\n  "split": ',
    r"report\.html": rb'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name=',
    r"(results|runs)\.csv": rb"dataset,variant,curve,value,choice,split,",
    r"results\.md": rb"# .*\n\nScores in percent on the \w+ split: ",
}


def holds_predictions(path: Path) -> bool:
    try:
        return pq.read_schema(path).names == ["id", "prediction", "probability", "label", "split"]
    except (OSError, pa.ArrowException):
        return False


def _unrecorded_results(folder: Path) -> Iterator[Path]:
    for path in filter(Path.is_file, folder.iterdir()):
        for name, start in _UNRECORDED.items():
            if re.fullmatch(name, path.name) and re.match(start, text := path.read_bytes()):
                plots = re.findall(rb"^!\[((?:scores|curve-\d+|tsne-\d+)\.png)\]", text, re.M)
                yield from filter(Path.is_file, [path, *(folder / p.decode() for p in plots)])
        if path.name == "predictions.parquet" and holds_predictions(path):
            yield path


def _record_of(path: Path) -> Path:
    if not any(path.parent.glob(".*.sha256")):
        for found in list(_unrecorded_results(path.parent)):
            files.write_text(found.with_name(f".{found.name}.sha256"), files.hash_file(found))
    return path.with_name(f".{path.name}.sha256")


def is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    record = _record_of(path)
    return record.exists() and files.hash_file(path) in record.read_text().split()


def require_replaceable(*paths: Path) -> None:
    for path in paths:
        if path.exists() and not is_ours(path):
            raise GahneError(
                f"{path} was not written by dgl-gahne, or has changed since, and a result needs "
                "its name. Move or delete it, and start again."
            )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """As `files.atomic`, for a result."""
    require_replaceable(path)
    with files.atomic(path) as partial:
        record = _record_of(path)
        yield partial
        # Both versions are recorded before the rename, so a kill leaves no file disowned.
        hashes = [files.hash_file(each) for each in (partial, path) if each.exists()]
        files.write_text(record, " ".join(hashes))
    files.write_text(record, hashes[0])


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def discard(*paths: Path) -> None:
    for path in filter(is_ours, paths):
        record = _record_of(path)
        path.unlink()
        record.unlink()
