"""The files of a graph with dated labels. Each node's edges are in the order of their times, so
those up to any time are a prefix of its list.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from dgl_gahne.data.csc import write_etype
from dgl_gahne.graph.data import GraphData, Relation
from dgl_gahne.graph.schema import Direction
from dgl_gahne.graph.timeline import Period, Timeline
from dgl_gahne.ops.indices import stable_sort
from dgl_gahne.storage import files


def write_dated_etype(
    folder: Path, edges: Relation, direction: Direction, nodes: int, index_type: type
) -> None:
    """As `write_etype`. The edges are sorted in memory."""
    if direction == "backward":
        edges = replace(edges, src=edges.dst, dst=edges.src)
    elif direction == "both":
        back = np.flatnonzero(edges.src != edges.dst)
        src, dst = np.append(edges.src, edges.dst[back]), np.append(edges.dst, edges.src[back])
        edges = replace(edges.take(np.append(np.arange(len(edges.src)), back)), src=src, dst=dst)
    assert edges.time is not None
    by_time = np.argsort(edges.time, kind="stable")
    edges = edges.take(by_time[stable_sort(edges.dst[by_time])[1]])
    write_etype(folder, edges, "forward", nodes, index_type)
    np.save(folder / "times.npy", np.asarray(edges.time))


def write_timeline(folder: Path, data: GraphData) -> dict[str, Any] | None:
    """Returns what `open_timeline` needs."""
    if data.period is None:
        return None
    for index, nodes in enumerate(data.nodes.values()):
        if nodes.time is not None:
            np.save(folder / f"times-{index}.npy", nodes.time)
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("times*.npy")]
    return {"period": asdict(data.period), "files": sorted(names)}


def open_timeline(folder: Path, described: Any, etypes: int, types: int) -> Timeline | None:
    if described is None:
        return None
    arrays = {name: files.map_array(folder / name) for name in described["files"]}
    return Timeline(
        Period(**described["period"]),
        tuple(arrays.get(f"etype-{index}/times.npy") for index in range(etypes)),
        tuple(arrays.get(f"times-{index}.npy") for index in range(types)),
    )
