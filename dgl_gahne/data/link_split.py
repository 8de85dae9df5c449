"""Takes edges out of a prepared graph, and keeps the rest as a graph that never held them."""

import math
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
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
_MOST_OF_NEW = 0.15  # of the pairs that an earlier run has not seen, for each split


def predicted_relations(schema: Schema, config: LinkConfig) -> tuple[int, ...]:
    names = [channel.relation for channel in schema.channels]
    for name in set(config.relations or []) - set(names):
        raise GahneError(f"link.relations: there is no relation '{name}'. {suggest(name, names)}")
    wanted = config.relations or names
    return tuple(c for c in sorted(set(schema.relation_of)) if names[c] in wanted)


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One integer for two global numbers, whichever comes first."""
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def _keys(graph: PreparedGraph, edges: Relation) -> np.ndarray:
    src, dst = graph.offset_of(edges.src_type), graph.offset_of(edges.dst_type)
    return pair_keys(edges.src + src, edges.dst + dst)


def changed_share(graph: PreparedGraph, predicted: Iterable[int]) -> float:
    """Of the linked pairs: the new ones or the lost ones, whichever are more. If unknown, all."""
    if (seen := graph.seen_pairs) is None or not len(seen):
        return 1
    pairs = distinct(np.concatenate([_keys(graph, graph.relation(c)) for c in predicted]))
    return 1 - float(among(pairs, seen).sum()) / max(len(pairs), len(seen))


def _draw_pairs(
    graph: PreparedGraph,
    keys: dict[int, np.ndarray],
    predicted: tuple[int, ...],
    shares: list[float],
) -> dict[str, np.ndarray]:
    """Sorted pairs for each split. Every node keeps an edge, or nothing would place it."""
    pool, everything = (np.concatenate([keys[c] for c in some]) for some in (predicted, keys))
    pool = distinct(pool)  # a log lists one pair many times
    sizes = [min(math.ceil(share * len(pool)), MOST_HELD_OUT) for share in shares]
    if graph.seen_pairs is not None:
        pool = pool[~among(pool, graph.seen_pairs)]
        sizes = [min(size, int(_MOST_OF_NEW * len(pool))) for size in sizes]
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


def _is_given(graph: PreparedGraph, number: int, edges: Relation) -> np.ndarray:
    """[edges]: those that a given split holds out. Other relations may join the same two nodes."""
    ordered = graph.schema.channels[number].direction != "both"

    def keys(part: Relation) -> np.ndarray:
        return part.src.astype(np.int64) << 32 | part.dst if ordered else _keys(graph, part)

    given = [keys(part.of(number, edges)) for part in graph.held_out.values()]
    return among(keys(edges), distinct(np.concatenate(given)))


def _write_graph(
    folder: Path, graph: PreparedGraph, predicted: tuple[int, ...], shares: list[float]
) -> None:
    relations = {c: graph.relation(c) for c in sorted(set(graph.schema.relation_of))}
    if graph.held_out:
        relations = {
            c: _without(edges, _is_given(graph, c, edges)) for c, edges in relations.items()
        }
    keys = {number: _keys(graph, edges) for number, edges in relations.items()}
    pairs = _draw_pairs(graph, keys, predicted, shares)
    scored = {number: relations[number] for number in predicted}
    write_held_out(folder, {name: _edges_of(pairs[name], scored, keys) for name in _SPLITS})
    gone = np.sort(np.concatenate(list(pairs.values())))
    kept = {c: _without(edges, among(keys[c], gone)) for c, edges in relations.items()}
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
    )


def _write_pairs(folder: Path, graph: PreparedGraph, predicted: tuple[int, ...]) -> None:
    keys, wanted = [], []
    for etype, edges in zip(graph.schema.etypes, graph.adjacency, strict=True):
        into = np.repeat(graph.of_type(etype.dst), np.diff(edges.indptr))
        sources = edges.sources + int(graph.offsets[etype.src])
        keys.append(pair_keys(into, sources))
        wanted.append((into != sources) & (graph.schema.relation_of[etype.channel] in predicted))
    ordered = np.concatenate(keys)
    del keys
    places = np.argsort(ordered)
    ordered = ordered[places]
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    del ordered
    sizes = np.diff(starts, append=len(places))
    trained = np.logical_or.reduceat(np.concatenate(wanted)[places], starts)
    np.save(folder / "places.npy", places[np.repeat(trained, sizes)].astype(np.int32))
    np.save(folder / "pair_starts.npy", np.append(0, sizes[trained].cumsum()).astype(np.int32))


def _built_once[T](folder: Path, read: Callable[[], T], write: Callable[[Path], None]) -> T:
    with cache.locked(folder.parent / "links.lock"):
        try:
            return read()
        except (DamagedFileError, FileNotFoundError):
            with files.atomic(folder) as unfinished:
                unfinished.mkdir()
                write(unfinished)
            return read()


def _open_pairs(graph: PreparedGraph, predicted: tuple[int, ...]) -> list[np.ndarray]:
    folder = graph.folder / f"pairs-{files.digest(predicted)}"
    return _built_once(
        folder,
        lambda: [files.map_array(folder / f"{name}.npy") for name in ("places", "pair_starts")],
        lambda unfinished: _write_pairs(unfinished, graph, predicted),
    )


def drawn_shares(graph: PreparedGraph, config: LinkConfig) -> list[float]:
    """Of validation and test. Beside a given split, only missing validation edges are drawn."""
    return [config.valid * ("valid" not in graph.held_out), config.test * (not graph.held_out)]


def _split(
    graph: PreparedGraph, predicted: tuple[int, ...], shares: list[float]
) -> tuple[PreparedGraph, dict[str, HeldOutEdges]]:
    if not (any(shares) or graph.held_out):
        return graph, dict.fromkeys(_SPLITS, HeldOutEdges(*np.empty((3, 0), np.int32)))
    seen = None if graph.seen_pairs is None else zlib.crc32(graph.seen_pairs.data)
    folder = graph.folder / f"split-{files.digest([predicted, shares, seen])}"

    def read() -> tuple[PreparedGraph, dict[str, HeldOutEdges]]:
        drawn = open_held_out(folder, dict.fromkeys(_SPLITS, False))
        return _open_graph(folder, graph), drawn | graph.held_out

    def write(unfinished: Path) -> None:
        say("Holding out links (once for this graph)", every_rank=True)
        _write_graph(unfinished, graph, predicted, shares)

    return _built_once(folder, read, write)


def without_given_links(graph: PreparedGraph, config: LinkConfig) -> PreparedGraph:
    """Leaves out the edges that repeat one which a given split holds out, as training does."""
    if graph.links_by_date:
        return graph
    return _split(graph, predicted_relations(graph.schema, config), [0.0, 0.0])[0]


def _links_two_nodes(graph: PreparedGraph, channel: int) -> bool:
    edges = graph.relation(channel)
    return bool(((edges.src != edges.dst) | (edges.src_type != edges.dst_type)).any())


def _scored_by_date(graph: PreparedGraph, predicted: tuple[int, ...]) -> PreparedGraph:
    """The dates hold out the later edges of all relations, and only the predicted ones count."""
    held_out = {}
    for name, edges in graph.held_out.items():
        own = np.isin(edges.relation, predicted)
        held_out[name] = HeldOutEdges(edges.relation[own], edges.src[own], edges.dst[own])
    if not any(len(edges.src) for edges in held_out.values()):
        raise GahneError(
            "Links are split by date, and no predicted relation has a new link between two earlier "
            "nodes to score. Check link.relations and the split, or take `time` out of the config."
        )
    return replace(graph, held_out=held_out)


def hold_out_links(graph: PreparedGraph, config: LinkConfig) -> PreparedGraph:
    """The graph to train on, with its `links`. It is built once, beside `graph`'s own files."""
    if graph.num_edges > _MOST_EDGES:
        raise GahneError(
            f"Link training takes up to {_MOST_EDGES // 2:,} edges, and this graph has "
            f"{sum(graph.edge_counts):,}."
        )
    predicted = predicted_relations(graph.schema, config)
    if graph.links_by_date:
        graph = _scored_by_date(graph, predicted)
    left, held_out = _split(graph, predicted, drawn_shares(graph, config))
    if not any(_links_two_nodes(left, channel) for channel in predicted):
        raise GahneError("Link training needs edges between two nodes, and none is left to it.")
    # Without the neighbour means, which were taken over all edges.
    spaces = {t: Space(s.table[: graph.counts[t]], {t: 0}) for t, s in graph.spaces.items()}
    links = Links(predicted, held_out, partial(_open_pairs, left, predicted))
    return replace(left, spaces=spaces, links=links, whole=graph)
