"""The `raw` folder of gzipped tables that OGB's heterogeneous graphs share."""

import csv
import gzip
from collections.abc import Collection
from importlib.resources import files as package_files
from pathlib import Path

import numpy as np

from dgl_gahne.data.ogb import checks, csv_gz
from dgl_gahne.data.ogb.dataset import import_ogb
from dgl_gahne.data.synthetic import Triple
from dgl_gahne.graph.data import GraphData, Relation
from dgl_gahne.storage import files

NODE_COUNTS = "raw/num-node-dict.csv.gz"
TRIPLES = "raw/triplet-type-list.csv.gz"
EDGES, EDGE_COUNT, RELATION_NUMBER = "edge", "num-edge-list", "edge_reltype"


def relation_file(triple: Triple, table: str) -> str:
    return f"raw/relations/{'___'.join(triple)}/{table}.csv.gz"


def published_url(submodule: str, name: str) -> str:
    metadata = package_files(import_ogb(submodule)) / "master.csv"
    rows = csv.DictReader(metadata.read_text().splitlines())
    return next(row[name] for row in rows if row[""] == "url")


def read_node_counts(folder: Path, types: Collection[str]) -> dict[str, int]:
    path = folder / NODE_COUNTS
    with checks.reading(path), gzip.open(path, "rt") as text:
        names, values = csv.reader(text)
        counts = dict(zip(names, map(int, values), strict=True))
    if counts.keys() != set(types) or min(counts.values()) < 1:
        raise checks.damaged(path, f"expected counts of {list(types)}, found {counts}")
    return counts


def read_triples(folder: Path, types: Collection[str]) -> list[Triple]:
    path = folder / TRIPLES
    with checks.reading(path), gzip.open(path, "rt") as text:
        triples = [(src, name, dst) for src, name, dst in filter(None, csv.reader(text))]
    ends = {end for src, _, dst in triples for end in (src, dst)}
    if ends != set(types) or len(set(triples)) < len(triples):
        raise checks.damaged(path, f"expected distinct relations among {list(types)}")
    return triples


def read_relation(folder: Path, scratch: Path, triple: Triple, counts: dict[str, int]) -> Relation:
    count_path, path = (folder / relation_file(triple, table) for table in (EDGE_COUNT, EDGES))
    size = csv_gz.read_integers(count_path)
    if len(size) != 1 or size[0] < 1:
        raise checks.damaged(count_path, f"expected one edge count, found {size}")
    edges = files.create_array(scratch / f"{files.digest(triple)}.npy", (2, size[0]), np.int32)
    csv_gz.read_into(path, edges.T)
    checks.check_edges(edges, counts, (triple[0], triple[2]), path)
    return Relation(*triple, src=edges[0], dst=edges[1])


def write_graph(graph: GraphData, folder: Path) -> None:
    """The node counts and the edges."""
    counts = [nodes.count for nodes in graph.nodes.values()]
    csv_gz.write_rows(folder / NODE_COUNTS, [list(graph.nodes), counts])
    triples = [(r.src_type, r.name, r.dst_type) for r in graph.relations]
    csv_gz.write_rows(folder / TRIPLES, triples)
    for number, (triple, relation) in enumerate(zip(triples, graph.relations, strict=True)):
        size = len(relation.src)
        tables = {
            EDGES: np.stack([relation.src, relation.dst], axis=1),
            EDGE_COUNT: np.array([size]),
            RELATION_NUMBER: np.full(size, number, np.int8),
        }
        for table, array in tables.items():
            csv_gz.write_array(folder / relation_file(triple, table), array)
    (folder / "processed").mkdir()  # where `ogb` keeps its cache; it does not create it
