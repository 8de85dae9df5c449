"""Python commands as forks of one process that has already imported torch and the package.

A new interpreter spends five seconds on imports, and a fork none. It is a real process, and a
forked torchrun is the real launcher and the parent of its workers. But all forks share a hash seed
and what was imported, and skip Python's shutdown. A test that those could blind uses `jobs.start`.
"""

import gc
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

from torch.distributed.elastic.multiprocessing.subprocess_handler import SubprocessHandler

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [
        "dgl_gahne.api",
        "dgl_gahne.cli",
        "dgl_gahne.evaluation.report.page",
        "dgl_gahne.jobs.embed",
        "dgl_gahne.jobs.train",
        "torch._dynamo",  # DDP imports it
        "torch.distributed.launcher",
        __name__,
    ]
)


def _become(arguments, environment):
    """Does what `python *arguments` would, and ends the process."""
    status = 1
    try:
        gc.freeze()  # a collection would copy every page that holds an object
        gc.enable()
        os.environ.clear()
        os.environ.update(environment)
        sys.stdout.reconfigure(line_buffering=True)
        sys.argv = list(arguments[arguments[0] in ("-m", "-u") :])
        if arguments[0] == "-m":
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            sys.path.insert(0, str(Path(sys.argv[0]).parent))
            runpy.run_path(sys.argv[0], run_name="__main__")
        status = 0
    except SystemExit as stop:
        status = stop.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def _descriptors():
    return {int(name) for name in os.listdir("/dev/fd") if os.path.exists(f"/dev/fd/{name}")}


def _fork_worker(inherited, command, environment):
    """For torchrun, a Popen whose child never gets to its `exec`."""

    def instead_of_exec():
        for descriptor in _descriptors() - inherited:  # torchrun's own, and one that Popen awaits
            os.close(descriptor)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _become(command[1:], environment)

    return subprocess.Popen(command, start_new_session=True, preexec_fn=instead_of_exec)


def _begin(arguments, environment, log):
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    SubprocessHandler._popen = staticmethod(partial(_fork_worker, _descriptors()))
    _become(arguments, environment)


class Forked:
    """Stands in for the Popen of `jobs.start`, for a command that begins with `sys.executable`."""

    def __init__(self, command, environment):
        python, *arguments = self.args = list(map(str, command))
        assert python == sys.executable
        self._log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        self._process = _SERVER.Process(
            target=_begin, args=(arguments, dict(environment), self._log.name)
        )
        self._process.start()
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def communicate(self, timeout=None):
        self._process.join(timeout)
        output = Path(self._log.name).read_text()
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout, output)
        return output, None
