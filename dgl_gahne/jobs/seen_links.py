"""The links that an earlier run has trained on, which cannot test a run that starts from it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dgl_gahne.config.schema import Config
from dgl_gahne.data.link_split import drawn_shares, pair_keys
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inference.embeddings import Embeddings
from dgl_gahne.ops.indices import among, distinct
from dgl_gahne.storage.export_folder import LINKS
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.storage.vector_files import positions_among


def _numbers_now(export: Embeddings, graph: PreparedGraph, name: str) -> np.ndarray:
    """For each of the export's nodes of a type, its global number in `graph`.

    A node that is gone gets a number past the graph's, so that its links still count as lost.
    """
    if name not in export.counts:
        raise GahneError(
            f"train.start_from: the run has not exported '{name}', so the links that it has seen "
            "are unknown. Run it again with export.types=null, which only exports."
        )
    ids = export.id_array(name).cast(pa.large_string())
    found = positions_among(ids, graph.text_ids(graph.schema.type_number(name)))
    first_gone = graph.num_nodes + sum(n for other, n in export.counts.items() if other < name)
    return np.where(found < 0, first_gone + np.arange(len(found)), found + graph.offset_of(name))


def _seen_in_given_split(graph: PreparedGraph, seen: np.ndarray) -> int:
    channels = graph.schema.channels
    src, dst = np.array([[*map(graph.offset_of, (c.src_type, c.dst_type))] for c in channels]).T
    keys = (
        pair_keys(edges.src + src[edges.relation], edges.dst + dst[edges.relation])
        for edges in graph.held_out.values()
    )
    return sum(int(among(each, seen).sum()) for each in keys)


def trains_links(config: Config) -> bool:
    return config.task in ("link", "joint")


def seen_pairs(earlier: RunFolder, config: Config, graph: PreparedGraph) -> np.ndarray | None:
    """Those of a run that trained on links, as sorted keys. None if `config` scores no link."""
    if not trains_links(config) or not (graph.held_out or any(drawn_shares(graph, config.link))):
        return None
    if not (earlier.embeddings / LINKS).exists():
        raise GahneError(
            f"train.start_from: {earlier.embeddings / LINKS} is missing, so the links that the run "
            f"has seen are unknown. `gahne train --config {earlier.config}` exports it again."
        )
    export, keys = Embeddings(earlier.path), [np.empty(0, np.int64)]
    numbers: dict[str, np.ndarray] = {}
    with export.link_file() as file:
        for relation in map(file.relation, range(len(file.names))):
            ends = relation.names[::2]
            if set(ends) <= set(graph.schema.node_types):
                numbers |= {n: _numbers_now(export, graph, n) for n in ends if n not in numbers}
                edges = relation.edges[:, : relation.in_graph]
                src, dst = (numbers[name][rows] for name, rows in zip(ends, edges, strict=True))
                keys.append(pair_keys(src, dst))
    return distinct(np.concatenate(keys))


def with_seen_pairs(config: Config, graph: PreparedGraph, seen: np.ndarray | None) -> PreparedGraph:
    if seen is None:
        return graph
    earlier, notes = config.train.start_from, list(graph.notes)
    if count := _seen_in_given_split(graph, seen):
        notes.append(
            f"{count:,} edges of the given split join nodes that were linked in {earlier}, so "
            "their scores may be too high"
        )
    return replace(graph, seen_pairs=seen, notes=notes)
