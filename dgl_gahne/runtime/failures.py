"""Says why a command failed: once for a job, and without a traceback if the user can mend it."""

import errno
import os
import re
import sys
import traceback
from pathlib import Path

from dgl_gahne.errors import GahneError, StoppedError
from dgl_gahne.runtime.console import printable

_SIGTERM_STATUS, _SIGINT_STATUS = 143, 130
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc")
_OUT_OF_SPACE = tuple(os.strerror(n).lower() for n in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
_LOST_CONTACT = "it failed, was killed, or took longer than train.timeout_seconds"

# The first row whose pattern is in NCCL's text gives the fix.
_NCCL_FIXES = {
    r"/dev/shm|shared memory": (
        "NCCL needs more shared memory. Start the container with --shm-size=1g or more, or set "
        "NCCL_SHM_DISABLE=1."
    ),
    r"out of memory": "Free the GPU's memory, or lower sampling.batch_size or model.hidden.",
    r"duplicate gpu": "Give each rank its own GPU: check CUDA_VISIBLE_DEVICES.",
    r"driver version": "Install a build of torch that fits the driver's CUDA version.",
    r"ibv_": "Raise the limit of locked memory (--ulimit memlock=-1), or set NCCL_IB_DISABLE=1.",
    r"connection (closed|reset)": f"Another rank has gone: {_LOST_CONTACT}.",
    r"interface|connect": "Set NCCL_SOCKET_IFNAME to the interface that joins the hosts.",
    r"": "Start again with NCCL_DEBUG=INFO to see more.",
}


def _explain_nccl(text: str) -> str:
    """torch puts its own source line first, then a general remark, and NCCL's cause last."""
    general, _, last_error = text.partition("Last error:")
    cause = last_error.strip() or general.strip().splitlines()[-1]
    cause = " ".join(cause.partition("Exception raised from")[0].split())
    fix = next(fix for sign, fix in _NCCL_FIXES.items() if re.search(sign, cause.lower()))
    return f"NCCL failed ({cause}). {fix} The same command resumes."


def explain(error: BaseException) -> str | None:
    """The message for a failure that is no bug. torch, Arrow and DuckDB give only text to go by."""
    text = str(error).strip()
    first_line, folded = text.partition("\n")[0], text.lower()
    if isinstance(error, GahneError):
        return text
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    if isinstance(error, RuntimeError) and "nccl error" in folded:
        return _explain_nccl(text)
    if isinstance(error, MemoryError) or any(sign in folded for sign in _OUT_OF_MEMORY):
        return (
            f"Out of memory ({first_line or 'no detail'}). Lower sampling.batch_size, "
            "sampling.fanout, model.hidden or export.batch_size, or set model.inputs=mean. "
            "Checkpoints are intact."
        )
    if any(sign in folded for sign in _OUT_OF_SPACE):
        return (
            f"The disk is full ({first_line}). Free some space, or point `output` or data.cache to "
            "a larger disk. Checkpoints are intact, and the same command resumes."
        )
    if isinstance(error, OSError):
        return text
    from_torch_distributed = type(error).__name__.startswith("Dist") or "gloo" in folded
    if isinstance(error, RuntimeError) and from_torch_distributed:
        return (
            f"Lost contact with another rank: {_LOST_CONTACT}. The same command resumes. "
            f"({first_line[:200]})"
        )
    return None


def _first_on_this_host() -> bool:
    """torchrun gives each worker a folder beside the others', where the first to fail signs."""
    own_file = os.environ.get("TORCHELASTIC_ERROR_FILE")
    if not own_file:
        return True
    try:
        (Path(own_file).parent.parent / "gahne-reported").touch(exist_ok=False)
    except FileExistsError:
        return False
    except OSError:
        pass  # better said twice than not at all
    return True


def report(error: BaseException) -> int:
    """Print the cause, and return the exit status."""
    message = explain(error)
    stopped = isinstance(error, StoppedError | KeyboardInterrupt)
    if message is None:
        text = "".join(traceback.format_exception(error))
    else:
        text = f"{message}\n" if stopped else f"error: {message}\n"
    if _first_on_this_host():
        sys.stderr.write(printable(text))
        sys.stderr.flush()
    if stopped:
        return _SIGTERM_STATUS if isinstance(error, StoppedError) else _SIGINT_STATUS
    return 1
