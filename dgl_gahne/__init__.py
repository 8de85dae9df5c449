"""Embeddings for heterogeneous graphs: GAHNE on DGL and PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dgl_gahne.api import Run as Run
    from dgl_gahne.api import inspect as inspect
    from dgl_gahne.api import load_run as load_run
    from dgl_gahne.api import train as train
    from dgl_gahne.config.registry import register_model as register_model
    from dgl_gahne.config.registry import register_task as register_task
    from dgl_gahne.data.objects.source import GraphSource as GraphSource
    from dgl_gahne.errors import GahneError as GahneError
    from dgl_gahne.inference.embeddings import Embeddings as Embeddings
    from dgl_gahne.inference.embeddings import Link as Link
    from dgl_gahne.inference.embeddings import Neighbor as Neighbor
    from dgl_gahne.models.standalone import GAHNE as GAHNE
    from dgl_gahne.models.standalone import prepare_graph as prepare_graph
    from dgl_gahne.runtime.dgl_import import dgl as dgl

# Names load on first use, so that `gahne --help` and a config error never wait for torch.
_HOMES = {
    "train": "api",
    "inspect": "api",
    "load_run": "api",
    "Run": "api",
    "Embeddings": "inference.embeddings",
    "Link": "inference.embeddings",
    "Neighbor": "inference.embeddings",
    "GraphSource": "data.objects.source",
    "GAHNE": "models.standalone",
    "prepare_graph": "models.standalone",
    "dgl": "runtime.dgl_import",
    "GahneError": "errors",
    "register_model": "config.registry",
    "register_task": "config.registry",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "nn":
        return import_module(f"{__name__}.nn")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
