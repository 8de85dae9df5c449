"""The graphs that features are timed on, each written once with its config."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from benchmarks.features.collection import write_collection
from benchmarks.features.tables import Tables
from benchmarks.measure import gahne, generated_mag, measure
from dgl_gahne.storage import files

# `auto` would choose other algorithms at another size, and the sizes are compared.
_IN_BATCHES = {
    "model": {"label_share": 0},
    "sampling": {"fanout": 10, "batch_size": 1024},
    "train": {"epochs": 1},
}


@dataclass(frozen=True)
class Graph:
    write: Callable[[Path, float], dict[str, Any]]  # (folder, scale) -> the `data` section
    settings: dict[str, Any] = field(default_factory=lambda: _IN_BATCHES)
    metapath: str = "[user,item,user]"  # from the labelled type


def _ogb_files(folder: Path, scale: float) -> dict[str, Any]:
    return {"source": "ogb", "root": str(generated_mag(folder.parents[1], scale))}


def _biokg(folder: Path, scale: float) -> dict[str, Any]:
    measure(*gahne("synth", "ogbl-biokg", "--root", folder, "--scale", scale))
    return {"source": "ogb", "name": "ogbl-biokg", "root": "."}


def _mag(folder: Path, scale: float) -> dict[str, Any]:
    # Generated OGB files have fewer classes at a smaller scale, which would pass for growth.
    return {"source": "synthetic", "scale": scale, "classes": 349}


def _small(folder: Path, scale: float) -> dict[str, Any]:
    return {"source": "synthetic", "scale": min(scale, 0.01)}


_PAPERS = "[paper,author,paper]"
_SHOP = Tables(users=1_000_000, items=200_000, edges=10_000_000)
GRAPHS = {
    "small": Graph(_small, {"train": {"epochs": 20}}, metapath=_PAPERS),
    "ogb": Graph(_ogb_files, metapath=_PAPERS),
    "mag": Graph(_mag, metapath=_PAPERS),
    "tables": Graph(_SHOP),
    "dated": Graph(replace(_SHOP, is_dated=True)),
    "collection": Graph(
        write_collection, {"model": {"name": "graph2vec"}, "graph2vec": {"passes": 10}}
    ),
    "biokg": Graph(_biokg, {"train": {"epochs": 1}}),
    "50-relations": Graph(Tables(relations=50)),
    "hubs": Graph(Tables(relations=3, skew=12)),
    "768-features": Graph(Tables(relations=3, width=768)),
}


def config_of(folder: Path, name: str, scale: float) -> Path:
    """Its folder also holds the graph's files, its cache and its runs."""
    config, graph = folder / "graphs" / f"{name}-{scale:g}" / "config.yaml", GRAPHS[name]
    if not config.exists():
        config.parent.mkdir(parents=True, exist_ok=True)
        data = graph.write(config.parent, scale) | {"cache": str(config.with_name("cache"))}
        files.write_text(config, yaml.safe_dump({"data": data, **graph.settings}))
    return config
