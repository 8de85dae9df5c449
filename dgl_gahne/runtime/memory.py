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
_OWN_CGROUPS = Path("/proc/self/cgroup")
_ALARM_SHARE = 0.95


def _cgroup_limit_files() -> Iterator[Path]:
    """Those of every enclosing group. A container sees its own group as the root."""
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        for group in (Path(own.lstrip("/")), *Path(own.lstrip("/")).parents):
            if not controllers:  # version 2
                yield _CGROUPS / group / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUPS / controllers / group / "memory.limit_in_bytes"


@cache
def limit() -> int:
    """Bytes that a host's ranks may hold together: the machine's, or a container's or job's."""
    limits = [psutil.virtual_memory().total + psutil.swap_memory().total]
    with contextlib.suppress(OSError):
        for path in _cgroup_limit_files():
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                limits.append(int(path.read_text()))
    return min(limits)


def require(size: float, what: str) -> None:
    if size > _ALARM_SHARE * limit():
        raise MemoryError(f"{what} {size / 1e9:.1f} GB, and the host has {limit() / 1e9:.1f} GB")


def _footprint(pid: int) -> int:
    """macOS's own figure for a process, which leaves mapped files out; 0 if there is none."""
    usage = (ctypes.c_uint64 * 12)()  # struct rusage_info_v0, from sys/resource.h
    read = getattr(ctypes.CDLL(None), "proc_pid_rusage", None)
    return int(usage[9]) if read and read(pid, 0, usage) == 0 else 0  # ri_phys_footprint


def _unevictable(process: psutil.Process) -> int:
    """Mapped files do not count, since the system can evict them."""
    try:
        held = process.memory_info()
    except psutil.Error:  # it has just ended
        return 0
    return int(held.rss - held.shared) if hasattr(held, "shared") else _footprint(process.pid)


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
