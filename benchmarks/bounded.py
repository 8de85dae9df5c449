"""Runs a `gahne` command, and after some warm steps prints how long all its training would take.

python -m benchmarks.bounded STEPS COMMAND ...

The estimate comes after STEPS steps or the last step, whichever is first, and the caller then ends
the process. It leaves out validation.
"""

import sys
import time
from collections.abc import Sequence

from benchmarks.measure import Trace
from dgl_gahne import cli
from dgl_gahne.runtime.console import Progress, say

MARK = "Extrapolated seconds:"
_WARM_UP_STEPS = 4  # more than the loader builds ahead


def module(steps: int) -> list[object]:
    """The arguments for `python` or `torchrun` that come before the command."""
    return ["-m", "benchmarks.bounded", steps]


def estimate(trace: Trace) -> float:
    return next(float(line.split()[-1]) for _, line in trace.lines if MARK in line)


def extrapolate(ends: Sequence[float], total: int, steps: int) -> float | None:
    """None until enough warm steps have run. `ends[i]` is the time that i steps took."""
    done = len(ends) - 1
    if done == total:
        return ends[done]
    if (warm := done - _WARM_UP_STEPS) >= steps:
        return (ends[done] - ends[_WARM_UP_STEPS]) / warm * total
    return None


def watch_progress(steps: int) -> None:
    advance, ends = Progress.advance, [0.0]

    def timed_advance(progress: Progress) -> None:
        advance(progress)
        ends.append(time.monotonic() - progress._started)
        if (whole := extrapolate(ends, progress._total, steps)) is not None:
            say(f"{MARK} {whole}")

    Progress.advance = timed_advance


if __name__ == "__main__":
    watch_progress(int(sys.argv[1]))
    sys.exit(cli.main(sys.argv[2:]))
