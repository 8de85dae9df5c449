"""What a job prints: messages, and progress with the time left."""

import os
import re
import sys
import time
from datetime import timedelta
from typing import Any

_SECONDS_BETWEEN_LINES = 30
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def _is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def printable(text: str) -> str:
    """Names come from users' files, and a terminal would obey the control characters in them."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str, every_rank: bool = False) -> None:
    """Print once for the job; with `every_rank`, on whichever rank gets here."""
    if every_rank or _is_first_rank():
        print(printable(message), flush=True)


class Progress:
    """A bar on a terminal. Elsewhere, such as in a log file, a plain line now and then."""

    def __init__(
        self, label: str, total: int | None, done: int = 0, every_rank: bool = False
    ) -> None:
        self._label, self._total = printable(label), total
        self._shown = every_rank or _is_first_rank()
        self._done = self._done_at_start = done
        self._started = self._last_line = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        if self._shown and sys.stdout.isatty():
            from rich import progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TextColumn("{task.fields[left]}"),
                transient=True,
                refresh_per_second=4,
            )
            self._task = self._bar.add_task(
                self._label, total=self._total, completed=self._done, left=""
            )
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def time_left(self) -> str:
        if self._total is None:
            return "of an unknown total"
        rate = (time.monotonic() - self._started) / max(self._done - self._done_at_start, 1)
        return f"at most {timedelta(seconds=round(rate * (self._total - self._done)))} left"

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._bar is not None:
            self._bar.update(self._task, completed=self._done, left=self.time_left())
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            total = "" if self._total is None else f" of {self._total:,}"
            self.say(f"{self._label}: {self._done:,}{total}")

    def say(self, message: str) -> None:
        self._last_line = time.monotonic()
        say(message if self._bar is not None else f"{message}  ({self.time_left()})", self._shown)
