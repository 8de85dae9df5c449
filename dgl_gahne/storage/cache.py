"""The cache of downloads and prepared graphs, which jobs share and which may be read-only."""

import errno
import fcntl
import os
import secrets
import shutil
import socket
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from dgl_gahne.errors import DamagedFileError, GahneError
from dgl_gahne.runtime.console import say
from dgl_gahne.storage.files import atomic, create_array, map_array, release_mapped, tidy
from dgl_gahne.storage.turns import flock, in_turn

Create = Callable[[tuple[int, ...], Any], np.ndarray]  # from a shape and a type
_SECONDS_A_MARK_HOLDS = 7 * 24 * 3600  # a killed job leaves its mark behind


def is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK)


@contextmanager
def locked(lock: Path) -> Iterator[None]:
    """One process at a time builds in the lock's folder. If none can, all may read it at once."""
    folder = lock.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with in_turn(lock) if is_writable(folder) else nullcontext():
            yield
    except OSError as error:
        if is_writable(folder) or error.errno not in (errno.EROFS, errno.EACCES, errno.EPERM):
            raise
        raise GahneError(
            f"This job needs to add to the cache, and cannot write {folder}: {error.strerror}. "
            "Point data.cache to a folder that it can write."
        ) from error


def array(path: Path, title: str, fill: Callable[[Create], object]) -> np.ndarray:
    """The `.npy` file `path`, mapped. If need be, one process has `fill` create and fill it."""
    with locked(path.with_suffix(".lock")):
        with suppress(DamagedFileError):
            return map_array(path)
        with atomic(path) as partial:
            if title:
                say(f"Computing {title} (once for this graph)", every_rank=True)
            fill(lambda shape, dtype: create_array(partial, shape, dtype))
        release_mapped()  # what `fill` has read, the next phase may not need
    return map_array(path)


def hold(folder: Path, owner: object) -> None:
    """Keep `remove_unless_held` off a folder for as long as `owner` lives.

    A lock tells this host. A mark tells the hosts that the lock may not reach.
    """
    if is_writable(folder):
        descriptor = os.open(folder / "held", os.O_RDWR | os.O_CREAT, 0o666)
        weakref.finalize(owner, os.close, descriptor)
        host = socket.gethostname() if flock(descriptor, fcntl.LOCK_SH) else ""
        mark = folder / f"held-{secrets.token_hex(4)}@{host}"
        mark.touch()
        weakref.finalize(owner, tidy, mark)


def _marked_elsewhere(folder: Path) -> bool:
    for mark in folder.glob("held-*@*"):
        with suppress(FileNotFoundError):  # its job has just ended
            recent = time.time() - mark.stat().st_mtime < _SECONDS_A_MARK_HOLDS
            if recent and mark.name.partition("@")[2] != socket.gethostname():
                return True
    return False


def remove_unless_held(folder: Path) -> None:
    with suppress(OSError):  # it is held, or is another user's
        with (folder / "held").open("a") as marker:
            flock(marker.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not _marked_elsewhere(folder):
            # Hidden first, so that a kill cannot leave half a folder under the good name.
            hidden = folder.name if folder.name.startswith(".") else f".{folder.name}.removed"
            tidy(folder.rename(folder.with_name(hidden)))


def require_space(
    folder: Path, size: float, purpose: str, advice: str = "point data.cache to a larger disk"
) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise GahneError(
            f"{folder} has {free / 1e9:,.1f} GB free, and about {size / 1e9:,.1f} GB are needed "
            f"for {purpose}. Free some space, or {advice}."
        )


def cache_folder(configured: Path | None) -> Path:
    """Where downloads and prepared graphs are kept."""
    if configured is not None:
        return configured
    if "GAHNE_CACHE" in os.environ:
        return Path(os.environ["GAHNE_CACHE"]).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dgl-gahne"
