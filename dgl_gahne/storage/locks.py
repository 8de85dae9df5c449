"""Lets one job at a time write a folder, and picks which of its hosts do the writing."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dgl_gahne.errors import GahneError
from dgl_gahne.runtime.ranks import World
from dgl_gahne.storage.turns import flock

_SECONDS_FOR_A_KILLED_JOB_TO_GO = 3


def _try_lock(descriptor: int, job: str) -> bool | None:
    """True with the lock taken, False if this job holds it already, None if another does."""
    deadline = time.monotonic() + _SECONDS_FOR_A_KILLED_JOB_TO_GO
    while time.monotonic() < deadline:
        # Read first: some shared file systems keep locks to one host, and would grant a second.
        if os.pread(descriptor, len(job), 0) == job.encode():
            return False
        try:
            flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
        else:
            os.pwrite(descriptor, job.encode(), 0)
            os.fsync(descriptor)
            return True
    return None


@contextmanager
def exclusive(lock: Path, folder: Path, world: World) -> Iterator[bool]:
    """Hold `lock` for this job, and yield whether this rank's host writes `folder`.

    Each host's first rank tries the lock. With a shared file system one of them gets it; without,
    all do, and each host keeps a whole copy. The system frees the lock when a job is killed.
    """
    descriptor, locked = None, None
    try:
        for my_turn in (world.rank == 0, world.rank > 0 and world.local_rank == 0):
            if my_turn:
                lock.parent.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
                locked = _try_lock(descriptor, world.job)
                if locked is None:
                    raise GahneError(
                        f"Another job is writing {folder}. Wait for it, or choose another folder."
                    )
            answers = world.gather(locked)
        yield bool(answers[world.leader])
    finally:
        if descriptor is not None:
            os.close(descriptor)
