"""Watches a command's process for what no exception would tell it: signals, memory, its parent."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import psutil

from dgl_gahne.runtime import failures, memory

_SECONDS_BETWEEN_LOOKS = 0.2


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def exit_now(status: int) -> NoReturn:
    """An orderly exit could wait for collectives that will never end."""
    sys.stdout.flush()
    os._exit(status)


def _watch(parent: int, done: threading.Event) -> None:
    workers = [psutil.Process()]
    while not done.wait(_SECONDS_BETWEEN_LOOKS):
        # A killed torchrun leaves its workers running, and they would hold the run's lock.
        if under_torchrun() and os.getppid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        if under_torchrun() and len(workers) < int(os.environ.get("LOCAL_WORLD_SIZE", 1)):
            with suppress(psutil.Error):
                workers = psutil.Process(parent).children()
        try:
            memory.check_use(workers)
        except MemoryError as error:
            exit_now(failures.report(error))


@contextmanager
def watched() -> Iterator[None]:
    done = threading.Event()
    threading.Thread(target=_watch, args=(os.getppid(), done), daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turns SIGTERM and Ctrl-C into a request that the loop answers between two steps."""
    request = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # only it may handle signals
        yield request
        return

    def note(number: int, frame: object) -> None:
        if request.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        request.set()

    before = {number: signal.signal(number, note) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
