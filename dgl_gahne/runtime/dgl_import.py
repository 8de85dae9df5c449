"""Imports DGL beside any torch.

GraphBolt is compiled for a few old torch versions, and DGL imports it unconditionally. Nothing
here uses it, so an empty module stands in when it cannot load.
"""

import importlib
import importlib.util
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from dgl_gahne.errors import GahneError


def _graphbolt_is_built_for_this_torch() -> bool:
    spec = importlib.util.find_spec("dgl")
    if spec is None or spec.origin is None:
        return False
    version = torch.__version__.split("+")[0]
    return any((Path(spec.origin).parent / "graphbolt").glob(f"*graphbolt_pytorch_{version}.*"))


def import_without(name: str, hidden: str) -> ModuleType:
    """Import the module `name` as if the module `hidden` were not installed."""
    loaded = sys.modules.get(hidden)
    sys.modules[hidden] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(name)
    finally:
        del sys.modules[hidden]
        if loaded is not None:
            sys.modules[hidden] = loaded


def _import_dgl() -> ModuleType:
    if "dgl" not in sys.modules and importlib.util.find_spec("dgl") is None:
        raise GahneError(
            "DGL is not installed: pip finds no build of it for this Python. In the project's "
            "folder, run: python launch/install_libraries.py dgl"
        )
    # Without this variable DGL writes its choice of backend to ~/.dgl.
    os.environ.setdefault("DGLBACKEND", "pytorch")
    if "dgl" in sys.modules or _graphbolt_is_built_for_this_torch():
        try:
            return importlib.import_module("dgl")
        except ImportError:  # GraphBolt also needs a torchdata older than the current one
            pass
    sys.modules["dgl.graphbolt"] = ModuleType("dgl.graphbolt")
    return importlib.import_module("dgl")


# DGL imports `ogb`, which asks the network for its latest version if `outdated` loads.
import_without("ogb", "outdated")
dgl: Any = _import_dgl()


def stay_on_one_core() -> None:
    torch.get_num_threads()  # torch sets a new thread's count on first use; let it, then lower it
    dgl.utils.set_num_threads(1)  # for this thread alone


@cache
def dgl_thread() -> ThreadPoolExecutor:
    """Where all of DGL's random draws run.

    Its generator mixes the seed with a number that threads get in the order of their first draw.
    So a seed repeats a sample only if it is always the same single thread that draws.
    """
    return ThreadPoolExecutor(1, initializer=stay_on_one_core)


os.register_at_fork(after_in_child=dgl_thread.cache_clear)
