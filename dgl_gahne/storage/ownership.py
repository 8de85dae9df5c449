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

# Commit 00ae2eb kept no record, and a copy may leave hidden files behind. Such a result is known by
# its first bytes. Nothing tells whether it was edited, so it is kept, as NAME.bak.
_STARTS = {
    ".json": rb'\{\n  "format_version": \d+,\n  "split": ',
    ".html": rb'<!doctype html>\n<html lang="en">\s*<head>\s*<meta charset="utf-8"><meta name=',
    ".csv": rb"dataset,variant,curve,value,choice,split,",
    ".md": rb"# .*\n\nScores in percent on the \w+ split: ",
    ".png": rb"(?s)\x89PNG.{,99}Matplotlib",
}


def holds_predictions(path: Path) -> bool:
    try:
        return pq.read_schema(path).names == ["id", "prediction", "probability", "label", "split"]
    except (OSError, pa.ArrowException):
        return False


def _record_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def is_ours(path: Path) -> bool:
    record = _record_of(path)
    return path.is_file() and record.exists() and files.hash_file(path) in record.read_text()


def _backup_for(path: Path) -> Path | None:
    """Where to keep a file that looks like a result and has no record."""
    backup, start = path.with_name(f"{path.name}.bak"), _STARTS.get(path.suffix)
    if not path.is_file() or backup.exists() or _record_of(path).exists():
        return None
    is_result = re.match(start, path.read_bytes()) if start else holds_predictions(path)
    return backup if is_result else None


def require_replaceable(*paths: Path) -> None:
    for path in paths:
        if path.exists() and not is_ours(path) and not _backup_for(path):
            raise GahneError(
                f"{path} was not written by dgl-gahne, or has changed since, and a result needs "
                "its name. Move or delete it, and start again."
            )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """As `files.atomic`, for a result."""
    require_replaceable(path)
    record = _record_of(path)
    with files.atomic(path) as partial:
        yield partial
        if backup := _backup_for(path):
            path.rename(backup)
        # Both versions are recorded before the rename, so a kill leaves no file disowned.
        hashes = [files.hash_file(each) for each in (partial, path) if each.exists()]
        files.write_text(record, " ".join(hashes))
    files.write_text(record, hashes[0])


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def discard(*paths: Path) -> None:
    """Take outdated results out of sight."""
    for path in paths:
        if is_ours(path):
            path.unlink()
            _record_of(path).unlink()
        elif backup := _backup_for(path):
            path.rename(backup)
