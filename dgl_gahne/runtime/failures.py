"""Says why a command failed: once for a job, and without a traceback if the user can mend it."""

import errno
import os
import sys
import traceback
from pathlib import Path

from dgl_gahne.errors import GahneError, StoppedError

_SIGTERM_STATUS, _SIGINT_STATUS = 143, 130
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc")
_OUT_OF_SPACE = tuple(os.strerror(n).lower() for n in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))


def explain(error: BaseException) -> str | None:
    """The message for a failure that is no bug. torch, Arrow and DuckDB give only text to go by."""
    text = str(error).strip()
    first_line, folded = text.partition("\n")[0], text.lower()
    if isinstance(error, GahneError):
        return text
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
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
            "Lost contact with another rank: it failed, was killed, or took longer than "
            f"train.timeout_seconds. The same command resumes. ({first_line[:200]})"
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
        sys.stderr.write(text)
        sys.stderr.flush()
    if stopped:
        return _SIGTERM_STATUS if isinstance(error, StoppedError) else _SIGINT_STATUS
    return 1
