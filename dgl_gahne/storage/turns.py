"""Makes processes take turns, also on a shared file system whose locks are local or missing."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLease, Timeout

from dgl_gahne.runtime.console import say

# Lustre without `flock` gives the first, and NFS without its lock service the second.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
LEASE_SECONDS = 60  # filelock refuses a lease of another length, so releases must agree on it


def flock(descriptor: int, operation: int) -> bool:
    """As `fcntl.flock`. Returns False if the file system has no locks."""
    try:
        fcntl.flock(descriptor, operation)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return False
    return True


@contextmanager
def in_turn(lock: Path) -> Iterator[None]:
    """Wait until no other process, on any host, is inside this block for `lock`.

    `flock` may exclude only this host's processes, and nothing tells whether it does. So its
    holder also takes a lease: a file that it keeps touching, and that others take once it stops.
    """
    lease = SoftFileLease(
        f"{lock}.lease", lease_duration=LEASE_SECONDS, heartbeat_interval=LEASE_SECONDS / 12
    )
    descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        flock(descriptor, fcntl.LOCK_EX)
        try:
            turn = lease.acquire(timeout=LEASE_SECONDS / 6)
        except Timeout:
            say(f"Waiting for another process that works in {lock.parent}", every_rank=True)
            turn = lease.acquire(poll_interval=LEASE_SECONDS / 60)
        with turn:
            yield
    finally:
        os.close(descriptor)
