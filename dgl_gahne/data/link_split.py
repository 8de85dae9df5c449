"""Takes edges out of a prepared graph, and keeps the rest as a graph that never held them."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from dgl_gahne.config.schema import MOST_HELD_OUT, LinkConfig
from dgl_gahne.data.csc import open_etype
from dgl_gahne.data.store import open_held_out, write_etypes, write_held_out
from dgl_gahne.errors import DamagedFileError, GahneError, suggest
from dgl_gahne.graph.data import HeldOutEdges, Relation
from dgl_gahne.graph.prepared import Links, PreparedGraph, Space
from dgl_gahne.graph.schema import Schema
from dgl_gahne.ops.indices import among, distinct
from dgl_gahne.runtime.console import say
from dgl_gahne.storage import cache, files

_SPLITS = ("valid", "test")
# Pairs are sorted in memory, at about 50 bytes an edge and direction.
_MOST_EDGES = 1_000_000_000
_TRIES_AN_EDGE = 20


def predicted_relations(schema: Schema, config: LinkConfig) -> tuple[int, ...]:
    names = [channel.relation for channel in schema.channels]
    for name in set(config.relations or ()) - set(names):
        raise GahneError(f"link.relations: there is no relation '{name}'. {suggest(name, names)}")
    wanted = config.relations or names
    return tuple(c for c in sorted(set(schema.relation_of)) if names[c] in wanted)


def _pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One integer for two global numbers, whichever comes first."""
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def _keys(graph: PreparedGraph, edges: Relation) -> np.ndarray:
    src, dst = graph.offset_of(edges.src_type), graph.offset_of(edges.dst_type)
    return _pair_keys(edges.src + src, edges.dst + dst)


def _draw_pairs(
    graph: PreparedGraph,
    keys: dict[int, np.ndarray],
    predicted: tuple[int, ...],
    config: LinkConfig,
) -> dict[str, np.ndarray]:
    """Sorted pairs for each split. Every node keeps an edge, or nothing would place it."""
    pool, everything = (np.concatenate([keys[c] for c in some]) for some in (predicted, keys))
    pool = distinct(pool)  # a log lists one pair many times
    sizes = [min(math.ceil(s * len(pool)), MOST_HELD_OUT) for s in (config.valid, config.test)]
    tries = min(len(pool), _TRIES_AN_EDGE * sum(sizes))
    tried = pool[np.random.default_rng(0).choice(len(pool), tries, replace=False)]
    everything = np.sort(everything[everything >> 32 != everything & 0xFFFFFFFF])
    edges = everything.searchsorted(tried, "right") - everything.searchsorted(tried)
    left = np.bincount(everything >> 32, minlength=graph.num_nodes)
    left += np.bincount(everything & 0xFFFFFFFF, minlength=graph.num_nodes)
    chosen: list[int] = []
    for key, count in dict(zip(tried.tolist(), edges.tolist(), strict=True)).items():
        if len(chosen) == sum(sizes):
            break
        low, high = key >> 32, key & 0xFFFFFFFF
        if 0 < count < min(left[low], left[high]):
            left[low] -= count
            left[high] -= count
            chosen.append(key)
    parts = np.split(np.array(chosen, np.int64), [len(chosen) * sizes[0] // max(sum(sizes), 1)])
    return dict(zip(_SPLITS, map(np.sort, parts), strict=True))


def _edges_of(
    pairs: np.ndarray, relations: dict[int, Relation], keys: dict[int, np.ndarray]
) -> HeldOutEdges:
    rows = []
    for number, edges in relations.items():
        mine = among(keys[number], pairs)
        rows.append(np.stack([np.full(mine.sum(), number), edges.src[mine], edges.dst[mine]]))
    return HeldOutEdges(*np.unique(np.concatenate(rows, axis=1), axis=1))


def _without(edges: Relation, gone: np.ndarray) -> Relation:
    weight = None if edges.weight is None else edges.weight[~gone]
    return replace(edges, src=edges.src[~gone], dst=edges.dst[~gone], weight=weight)


def _write_graph(
    folder: Path, graph: PreparedGraph, predicted: tuple[int, ...], config: LinkConfig
) -> None:
    relations = {c: graph.relation(c) for c in sorted(set(graph.schema.relation_of))}
    keys = {number: _keys(graph, edges) for number, edges in relations.items()}
    if graph.held_out:  # a benchmark allows the pair's edges of other relations
        gone = {}
        for number, edges in relations.items():
            found = [_keys(graph, part.of(number, edges)) for part in graph.held_out.values()]
            gone[number] = distinct(np.concatenate(found))
    else:
        pairs = _draw_pairs(graph, keys, predicted, config)
        scored = {number: relations[number] for number in predicted}
        write_held_out(folder, {name: _edges_of(pairs[name], scored, keys) for name in _SPLITS})
        gone = dict.fromkeys(relations, np.sort(np.concatenate(list(pairs.values()))))
    kept = {c: _without(edges, among(keys[c], gone[c])) for c, edges in relations.items()}
    by_channel = [kept[number] for number in graph.schema.relation_of]
    write_etypes(folder, graph.schema, graph.counts, by_channel)
    files.write_json(folder / "edge_counts.json", [len(edges.src) for edges in by_channel])


def _open_graph(folder: Path, graph: PreparedGraph) -> PreparedGraph:
    return replace(
        graph,
        folder=folder,
        edge_counts=tuple(files.read_json(folder / "edge_counts.json")),
        adjacency=tuple(
            open_etype(folder / f"etype-{etype}") for etype in range(len(graph.adjacency))
        ),
        # Without the neighbour means, which were taken over all edges.
        spaces={t: Space(s.table[: graph.counts[t]], {t: 0}) for t, s in graph.spaces.items()},
    )


def _write_pairs(folder: Path, graph: PreparedGraph, predicted: tuple[int, ...]) -> None:
    keys, wanted = [], []
    for etype, edges in zip(graph.schema.etypes, graph.adjacency, strict=True):
        into = np.repeat(graph.of_type(etype.dst), np.diff(edges.indptr))
        sources = edges.sources + int(graph.offsets[etype.src])
        keys.append(_pair_keys(into, sources))
        wanted.append((into != sources) & (graph.schema.relation_of[etype.channel] in predicted))
    ordered = np.concatenate(keys)
    del keys
    places = np.argsort(ordered)
    ordered = ordered[places]
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    del ordered
    sizes = np.diff(starts, append=len(places))
    trained = np.logical_or.reduceat(np.concatenate(wanted)[places], starts)
    if not trained.any():
        raise GahneError("Link training needs edges between two nodes, and none is left to it.")
    np.save(folder / "places.npy", places[np.repeat(trained, sizes)].astype(np.int32))
    np.save(folder / "pair_starts.npy", np.append(0, sizes[trained].cumsum()).astype(np.int32))


def _open(folder: Path, graph: PreparedGraph, predicted: tuple[int, ...]) -> PreparedGraph:
    held_out = graph.held_out or open_held_out(folder, dict.fromkeys(_SPLITS, False))
    pairs = (files.map_array(folder / f"{name}.npy") for name in ("places", "pair_starts"))
    links = Links(predicted, held_out, *pairs)
    return replace(_open_graph(folder, graph), links=links, whole=graph)


def hold_out_links(graph: PreparedGraph, config: LinkConfig) -> PreparedGraph:
    """The graph to train on, with its `links`. It is built once, beside `graph`'s own files."""
    if graph.num_edges > _MOST_EDGES:
        raise GahneError(
            f"Link training takes up to {_MOST_EDGES // 2:,} edges, and this graph has "
            f"{sum(graph.edge_counts):,}."
        )
    predicted = predicted_relations(graph.schema, config)
    folder = graph.folder / f"links-{files.digest([predicted, config.valid, config.test])}"
    with cache.locked(graph.folder / "links.lock"):
        try:
            return _open(folder, graph, predicted)
        except (DamagedFileError, FileNotFoundError):
            say("Holding out links (once for this graph)", every_rank=True)
        with files.atomic(folder) as partial:
            partial.mkdir()
            _write_graph(partial, graph, predicted, config)
            _write_pairs(partial, _open_graph(partial, graph), predicted)
        return _open(folder, graph, predicted)
