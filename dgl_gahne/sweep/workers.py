"""Runs tasks in this process, or in single-thread processes that last for the whole sweep."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection

from threadpoolctl import threadpool_limits

from dgl_gahne.errors import GahneError


def _start_worker(lifeline: Connection) -> None:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    threadpool_limits(1)  # for the libraries that have read those already
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep's own process answers Ctrl-C

    def end_with_the_sweep() -> None:
        lifeline.poll(None)  # returns when the other end closes, also by a kill
        os._exit(1)

    threading.Thread(target=end_with_the_sweep, daemon=True).start()


class Workers:
    """Processes start on first use, so that a finished sweep starts none."""

    def __init__(self, count: int) -> None:
        self._pool: ProcessPoolExecutor | None = None
        if count > 1:
            # A fork would inherit the locks of torch's and Arrow's threads, without the threads.
            context = multiprocessing.get_context("spawn")
            theirs, self._lifeline = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(count, context, _start_worker, (theirs,))

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        if self._pool is not None:
            if error_type is not None:
                self._lifeline.close()  # their runs resume from a checkpoint
            self._pool.shutdown()
            self._lifeline.close()

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[tuple[Task, Result]]:
        """Each task with its result, as they finish."""
        if self._pool is None:
            yield from ((task, function(task)) for task in tasks)
            return
        try:
            futures = {self._pool.submit(function, task): task for task in tasks}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BrokenProcessPool as error:
            raise GahneError(
                "A worker process was killed, perhaps for lack of memory. Lower --jobs; the same "
                "command resumes."
            ) from error
