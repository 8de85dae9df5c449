"""The process's memory: a message before the system would kill a job, and reuse of freed blocks."""

import contextlib
import ctypes
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_ALARM_SHARE = 0.95


@cache
def limit() -> int:
    """Bytes that a host's ranks may hold together: the machine's, or a container's or job's."""
    limits = [psutil.virtual_memory().total + psutil.swap_memory().total]
    with contextlib.suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().splitlines()[-1].split(":", 2)[2])
        for group in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                limits.append(int((_CGROUPS / group.relative_to("/") / "memory.max").read_text()))
    return min(limits)


def require(size: float, what: str) -> None:
    if size > _ALARM_SHARE * limit():
        raise MemoryError(f"{what} {size / 1e9:.1f} GB, and the host has {limit() / 1e9:.1f} GB")


def _unevictable(process: psutil.Process) -> int:
    """Mapped files do not count, since the system can evict them."""
    try:
        held = process.memory_info()
    except psutil.Error:  # it has just ended
        return 0
    return int(held.rss - getattr(held, "shared", 0))


def check_use(processes: Iterable[psutil.Process]) -> None:
    require(sum(map(_unevictable, processes)), "the job holds")


_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h


_KEEP = {_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0}

# glibc cannot go back to adjusting its thresholds, so these are where they would have ended.
_USUAL = {_TRIM_THRESHOLD: 64 << 20, _MMAP_THRESHOLD: 32 << 20, _MMAP_MAX: 65_536}


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEP.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
