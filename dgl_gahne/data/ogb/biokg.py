"""ogbl-biokg: the training edges as gzipped tables, and the held-out edges as pickles.

`train.pt` repeats the tables, so it is written but never read.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dgl_gahne.data.ogb import biokg_generator, checks, csv_gz, raw
from dgl_gahne.data.ogb.biokg_counts import NODES
from dgl_gahne.data.ogb.dataset import Dataset
from dgl_gahne.data.ogb.torch_files import load_integers
from dgl_gahne.data.synthetic import Triple
from dgl_gahne.graph.data import GraphData, HeldOutEdges, NodeSet, Relation
from dgl_gahne.storage import files

HELD_OUT = {split: f"split/random/{split}.pt" for split in ("valid", "test")}
_KEYS = ["relation", "head", "tail", "head_neg", "tail_neg"]  # in the order of HeldOutEdges


def _relation_files(folder: Path) -> list[str]:
    tables = raw.EDGES, raw.EDGE_COUNT, raw.RELATION_NUMBER
    triples = raw.read_triples(folder, NODES)
    return [raw.relation_file(triple, table) for triple in triples for table in tables]


def _numbered_triples(folder: Path) -> list[Triple]:
    """In the order of the numbers by which the held-out edges name them."""
    triples, numbered = raw.read_triples(folder, NODES), {}
    for triple in triples:
        path = folder / raw.relation_file(triple, raw.RELATION_NUMBER)
        numbers = np.unique(csv_gz.read_integers(path))
        checks.check_range(numbers, len(triples), "a relation number", path)
        if len(numbers) != 1 or numbers[0] in numbered:
            raise checks.damaged(path, f"expected one number of its own, found {numbers}")
        numbered[numbers[0]] = triple
    return [numbered[number] for number in range(len(triples))]


def _once(edges: Relation) -> Relation:
    """Without the second of two opposite edges, since preparing the graph adds every reverse."""
    if edges.src_type != edges.dst_type:
        return edges
    src, dst = edges.src.astype(np.int64), edges.dst.astype(np.int64)
    keep = (src <= dst) | ~np.isin(src << 32 | dst, dst << 32 | src)
    return replace(edges, src=edges.src[keep], dst=edges.dst[keep])


def _read_held_out(
    path: Path, scratch: Path, triples: list[Triple], counts: dict[str, int]
) -> HeldOutEdges:
    relation, src, dst, wrong_src, wrong_dst = arrays = load_integers(path, _KEYS)
    shapes = [array.shape for array in arrays]
    if wrong_src.ndim != 2 or shapes != [wrong_src.shape[:1]] * 3 + [wrong_src.shape] * 2:
        raise checks.damaged(path, f"expected a row an edge in {_KEYS}, found shapes {shapes}")
    if not wrong_src.size:
        raise checks.damaged(path, "expected edges with wrong answers, found none")
    checks.check_range(relation, len(triples), "relation numbers", path)
    # [edges, 3] for each end: its node, and the lowest and highest of the wrong ones.
    extremes = [
        np.c_[right, wrong.min(axis=1), wrong.max(axis=1)]
        for right, wrong in ((src, wrong_src), (dst, wrong_dst))
    ]
    for number, (src_type, _, dst_type) in enumerate(triples):
        ends = np.stack([nodes[relation == number] for nodes in extremes])
        checks.check_edges(ends, counts, (src_type, dst_type), path)
    # On disk, so that one split's gigabyte is freed before the next is loaded.
    wrong = files.create_array(scratch / f"{path.stem}.npy", (2, *wrong_src.shape), np.int32)
    wrong[0], wrong[1] = wrong_src, wrong_dst
    return HeldOutEdges(relation, src, dst, wrong[0], wrong[1])


def _read(folder: Path, scratch: Path) -> GraphData:
    counts, triples = raw.read_node_counts(folder, NODES), _numbered_triples(folder)
    relations = [_once(raw.read_relation(folder, scratch, triple, counts)) for triple in triples]
    held_out = {
        split: _read_held_out(folder / name, scratch, triples, counts)
        for split, name in HELD_OUT.items()
    }
    nodes = {name: NodeSet(count) for name, count in counts.items()}
    return GraphData(nodes, relations, None, held_out=held_out)


def _write(graph: GraphData, folder: Path) -> None:
    import torch

    raw.write_graph(graph, folder)
    relations = graph.relations
    train = HeldOutEdges(
        np.repeat(np.arange(len(relations)), [len(r.src) for r in relations]),
        np.concatenate([r.src for r in relations]),
        np.concatenate([r.dst for r in relations]),
    )
    types = {
        "head_type": np.array([r.src_type for r in relations], object),
        "tail_type": np.array([r.dst_type for r in relations], object),
    }
    splits = folder / "split/random"
    splits.mkdir(parents=True)
    for split, edges in ({"train": train} | graph.held_out).items():
        arrays = dict(zip(_KEYS, vars(edges).values(), strict=True))
        # The real files have NumPy arrays, which `ogb` cannot load with torch >= 2.6.
        tensors = {key: torch.from_numpy(a) for key, a in arrays.items() if a is not None}
        names = {key: by_relation[edges.relation].tolist() for key, by_relation in types.items()}
        with (splits / f"{split}.pt").open("wb") as file:  # a full disk then raises an OSError
            torch.save(names | tensors, file)


DATASET = Dataset(
    name="ogbl-biokg",
    folder="ogbl_biokg",
    zip_folder="biokg",
    release_file="RELEASE_v1.txt",
    inputs=(raw.NODE_COUNTS, raw.TRIPLES, *HELD_OUT.values()),
    listed_inputs=_relation_files,
    download_bytes=5e9,
    url=lambda: raw.published_url("linkproppred", "ogbl-biokg"),
    read=_read,
    stand_in=biokg_generator.BiokgStandIn(),
    write=_write,
)
