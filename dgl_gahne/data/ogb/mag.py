"""ogbn-mag: gzipped CSV tables.

`ogb.nodeproppred.NodePropPredDataset` holds every table in memory several times over, prompts, and
unpickles its cache, so the tables are streamed here instead.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from dgl_gahne.data.ogb import checks, csv_gz, raw
from dgl_gahne.data.ogb.dataset import Dataset, PaperStandIn, years_for
from dgl_gahne.data.synthetic import OGBN_MAG
from dgl_gahne.graph.data import SPLITS, GraphData, Labels, NodeSet
from dgl_gahne.storage import files

FEATURES = "raw/node-feat/paper/node-feat.csv.gz"
LABELS = "raw/node-label/paper/node-label.csv.gz"
SPLIT_FILES = [f"split/time/paper/{split}.csv.gz" for split in SPLITS]


def _read(folder: Path, scratch: Path) -> GraphData:
    counts = raw.read_node_counts(folder, OGBN_MAG.nodes)
    papers = counts["paper"]
    with ThreadPoolExecutor(1) as beside:  # one gzip file keeps one core busy, and this is longest
        reading = beside.submit(_read_features, folder, scratch, papers)
        labels = _read_labels(folder, papers)
        relations = [raw.read_relation(folder, scratch, each, counts) for each in OGBN_MAG.edges]
    features = reading.result()
    nodes = {name: NodeSet(count) for name, count in counts.items()}
    nodes["paper"].features = features
    return GraphData(nodes, relations, labels)


def _read_features(folder: Path, scratch: Path, papers: int) -> np.ndarray:
    features = files.create_array(scratch / "features.npy", (papers, OGBN_MAG.width), np.float32)
    csv_gz.read_into(folder / FEATURES, features)
    checks.check_finite(features, folder / FEATURES)
    return features


def _read_labels(folder: Path, papers: int) -> Labels:
    values = csv_gz.read_integers(folder / LABELS)
    if len(values) != papers:
        raise checks.damaged(folder / LABELS, f"expected {papers:,} rows, found {len(values):,}")
    checks.check_range(values, OGBN_MAG.classes, "classes", folder / LABELS)
    members = [(csv_gz.read_integers(folder / name), folder / name) for name in SPLIT_FILES]
    split = checks.split_codes(papers, members)
    # A small generated graph has fewer classes than the real one.
    return Labels("paper", list(range(values.max() + 1)), values, split)


def _write(graph: GraphData, folder: Path) -> None:
    labels, features = graph.labels, graph.nodes["paper"].features
    assert labels is not None and features is not None
    types = list(graph.nodes)
    raw.write_graph(graph, folder)
    for flags in "raw/nodetype-has-label.csv.gz", "split/time/nodetype-has-split.csv.gz":
        csv_gz.write_rows(folder / flags, [types, [name == "paper" for name in types]])

    csv_gz.write_array(folder / FEATURES, features)
    years = years_for(labels.split, test_year=2019)
    csv_gz.write_array(folder / "raw/node-feat/paper/node_year.csv.gz", years)
    csv_gz.write_array(folder / LABELS, labels.values)
    for code, name in enumerate(SPLIT_FILES):
        csv_gz.write_array(folder / name, np.flatnonzero(labels.split == code))


DATASET = Dataset(
    name="ogbn-mag",
    folder="ogbn_mag",
    zip_folder="mag",
    release_file="RELEASE_v2.txt",
    inputs=(
        raw.NODE_COUNTS,
        FEATURES,
        LABELS,
        *SPLIT_FILES,
        *(
            raw.relation_file(triple, table)
            for triple in OGBN_MAG.edges
            for table in (raw.EDGES, raw.EDGE_COUNT)
        ),
    ),
    download_bytes=1e9,
    url=lambda: raw.published_url("nodeproppred", "ogbn-mag"),
    read=_read,
    stand_in=PaperStandIn(OGBN_MAG),
    write=_write,
)
