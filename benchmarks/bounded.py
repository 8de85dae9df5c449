"""Runs a `gahne` command, and after some warm steps prints how long all its training would take.

python -m benchmarks.bounded STEPS SECONDS COMMAND ...

The estimate comes after STEPS steps, SECONDS seconds or the last step, whichever is first, and the
caller then ends the process. It leaves out validation.
"""

import math
import sys
import time
from collections.abc import Sequence

from benchmarks.measure import Trace
from dgl_gahne import cli
from dgl_gahne.runtime.console import Progress, say

START, MARK = "Before the first step", "Extrapolated seconds:"
_WARM_UP_STEPS = 4  # more than the loader builds ahead


def module(steps: float = math.inf, seconds: float = math.inf) -> list[object]:
    """The arguments for `python` or `torchrun` that come before the command."""
    return ["-m", "benchmarks.bounded", steps, seconds]


def estimate(trace: Trace) -> float:
    return next(float(line.split()[-1]) for _, line in trace.lines if MARK in line)


def extrapolate(ends: Sequence[float], total: int, steps: float, seconds: float) -> float | None:
    """None until enough warm steps have run. `ends[i]` is the time that i steps took."""
    done = len(ends) - 1
    cold = next((i for i in range(1, done) if i == _WARM_UP_STEPS or ends[i] >= seconds), 0)
    if cold and (done - cold >= steps or ends[done] - ends[cold] >= seconds):
        return (ends[done] - ends[cold]) / (done - cold) * total
    return ends[done] if done == total else None


def watch_progress(steps: float, seconds: float) -> None:
    enter, advance, ends = Progress.__enter__, Progress.advance, [0.0]

    def timed_enter(progress: Progress) -> Progress:
        say(START)
        return enter(progress)

    def timed_advance(progress: Progress) -> None:
        advance(progress)
        ends.append(time.monotonic() - progress._started)
        if (whole := extrapolate(ends, progress._total, steps, seconds)) is not None:
            say(f"{MARK} {whole}")

    Progress.__enter__, Progress.advance = timed_enter, timed_advance


if __name__ == "__main__":
    watch_progress(float(sys.argv[1]), float(sys.argv[2]))
    sys.exit(cli.main(sys.argv[3:]))
