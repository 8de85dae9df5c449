"""Files that appear whole or not at all, and arrays that live on disk."""

import hashlib
import json
import mmap
import os
import re
import secrets
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dgl_gahne.errors import DamagedFileError, GahneError

_CLAIM = ".claim"
_MAPPED: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def tidy(path: Path) -> None:
    """Delete what can be deleted of a leftover. NFS keeps a file for as long as it is mapped."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def workspace(path: Path) -> Iterator[Path]:
    """A new, hidden folder beside `path`, which replaces those that killed attempts left.

    Callers that may race hold a lock. If one was only suspended and has lost its lock, it fails
    here, and none of its files mix with those of its successor.
    """
    folder = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    folder.mkdir(parents=True)
    earlier = re.compile(rf"\.{re.escape(path.name)}(\.[0-9a-f]{{8}})?\.partial")
    try:
        (folder / _CLAIM).touch()
        for left in list(path.parent.iterdir()):
            if left != folder and earlier.fullmatch(left.name):
                with suppress(OSError):  # moved first, so that its owner loses all of it at once
                    tidy(left.rename(folder / left.name))
        yield folder
        _require_claim(folder)
    finally:
        tidy(folder)


def _require_claim(folder: Path) -> None:
    if not (folder / _CLAIM).exists():
        raise GahneError(f"Another process took over the work in {folder.parent}. Start again.")


def publish(partial: Path, path: Path) -> None:
    """Give a finished file or folder its name, for good."""
    replaced = path.with_name(f".{path.name}.replaced")
    for entry in [*partial.rglob("*"), partial] if partial.is_dir() else [partial]:
        _sync(entry)
    if path.is_dir() and partial.is_dir():  # a rename cannot replace a folder with content
        remove(replaced)
        path.rename(replaced)
    partial.replace(path)
    _sync(path.parent)
    tidy(replaced)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder; sync it and rename it to `path` on success."""
    with workspace(path) as folder:
        yield folder / "partial"
        _require_claim(folder)
        publish(folder / "partial", path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_text(path, as_json(value))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedFileError(f"{path} is damaged: {error}") from error


def check_format(found: object, newest: int, path: Path) -> None:
    if found not in range(1, newest + 1):
        raise GahneError(
            f"{path} has format version {found}, and this release reads up to version {newest}. "
            "Upgrade dgl-gahne."
        )


def create_array(path: Path, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """A zero-filled, writable `.npy` file, mapped into memory."""
    array = np.lib.format.open_memmap(path, "w+", dtype, tuple(int(size) for size in shape))
    # Reserved now, a full disk is an OSError here instead of a SIGBUS at some later write.
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return array


@contextmanager
def append_array(
    path: Path, shape: tuple[int, ...], dtype: DTypeLike
) -> Iterator[Callable[[np.ndarray], object]]:
    """Yield a function that appends rows to a new `.npy` file, holding none of them in memory."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda rows: file.write(np.ascontiguousarray(rows, dtype).reshape(-1).data)


def map_array(path: Path) -> np.ndarray:
    """A `.npy` file that this package wrote, mapped read-only."""
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError, FileNotFoundError) as error:
        raise DamagedFileError(
            f"{path} is damaged or missing. Delete its folder to rebuild it."
        ) from error
    _MAPPED[id(array)] = array
    return np.asarray(array)


def release_mapped() -> None:
    """`release` all that `map_array` opened."""
    for array in list(_MAPPED.values()):
        release(array)


def release(array: np.ndarray) -> None:
    """Let go of a mapped array's pages. It stays valid: the next read maps them again."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap):
        owner.madvise(mmap.MADV_DONTNEED)


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    """A short, stable name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
