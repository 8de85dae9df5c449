"""MAG240M: `.npy` files, mapped into memory where they lie.

`ogb.lsc.MAG240MDataset` loads whole edge lists and prompts, so it gives only the address here.
"""

from pathlib import Path

import numpy as np

from dgl_gahne.data.ogb import checks
from dgl_gahne.data.ogb.dataset import Dataset, PaperStandIn, import_ogb, years_for
from dgl_gahne.data.ogb.torch_files import load_integers
from dgl_gahne.data.synthetic import MAG240M, Triple
from dgl_gahne.graph.data import NO_SPLIT, SPLITS, TEST, GraphData, Labels, NodeSet, Relation
from dgl_gahne.storage import files

META = "meta.pt"
SPLIT = "split_dict.pt"
FEATURES = "processed/paper/node_feat.npy"
LABELS = "processed/paper/node_label.npy"


def _edge_file(triple: Triple) -> str:
    return f"processed/{'___'.join(triple)}/edge_index.npy"


def _map(path: Path, shape: tuple[int | None, ...], kind: type) -> np.ndarray:
    """The array in `path`, which must have this shape (None: any size) and kind of number."""
    with checks.reading(path):
        array = np.lib.format.open_memmap(path, "r")
    fits = array.ndim == len(shape) and all(
        expected in (None, found) for expected, found in zip(shape, array.shape, strict=True)
    )
    if not fits or not np.issubdtype(array.dtype, kind):
        expected = f"{kind.__name__} values of shape {shape}".replace("None", "any")
        raise checks.damaged(path, f"expected {expected}, found {array.dtype} of {array.shape}")
    return array


def _read(folder: Path, scratch: Path) -> GraphData:
    *sizes, classes = map(int, load_integers(folder / META, [*MAG240M.nodes, "num_classes"]))
    counts = dict(zip(MAG240M.nodes, sizes, strict=True))
    features = _map(folder / FEATURES, (counts["paper"], MAG240M.width), np.float16)
    labels = _read_labels(folder, counts["paper"], classes)
    relations = []
    for triple in MAG240M.edges:
        path = folder / _edge_file(triple)
        edges = _map(path, (2, None), np.integer)
        checks.check_edges(edges, counts, (triple[0], triple[2]), path)
        relations.append(Relation(*triple, src=edges[0], dst=edges[1]))
    checks.check_finite(features, folder / FEATURES)
    nodes = {name: NodeSet(count) for name, count in counts.items()}
    nodes["paper"].features = features
    notes = ["MAG240M's test labels are hidden: test papers get predictions but no score."]
    return GraphData(nodes, relations, labels, notes=notes)


def _read_labels(folder: Path, papers: int, classes: int) -> Labels:
    public = load_integers(folder / SPLIT, list(SPLITS[:TEST]))
    split = checks.split_codes(papers, [(ids, folder / SPLIT) for ids in public])
    labelled = split != NO_SPLIT
    known = _map(folder / LABELS, (papers,), np.number)[labelled]
    checks.check_range(known, classes, "classes", folder / LABELS)
    values = np.full(papers, -1, np.int16)
    values[labelled] = known
    return Labels("paper", list(range(classes)), values, split)


def _write(graph: GraphData, folder: Path) -> None:
    import torch

    labels, features = graph.labels, graph.nodes["paper"].features
    assert labels is not None and isinstance(features, np.memmap) and features.filename
    counts = {name: nodes.count for name, nodes in graph.nodes.items()}
    torch.save({**counts, "num_classes": len(labels.classes)}, folder / META)
    # Tensors, where the real file has NumPy arrays: `ogb` cannot load those with torch >= 2.6.
    members = {
        name: torch.from_numpy(np.flatnonzero(labels.split == code))
        for code, name in enumerate(SPLITS)
    }
    torch.save(members, folder / SPLIT)

    (folder / FEATURES).parent.mkdir(parents=True)
    features.flush()
    Path(features.filename).rename(folder / FEATURES)  # too large to copy
    values = labels.values.astype(np.float32)
    values[labels.split == NO_SPLIT] = np.nan
    values[labels.split == TEST] = -1
    np.save(folder / LABELS, values)
    np.save(folder / "processed/paper/node_year.npy", years_for(labels.split, test_year=2020))
    for triple, relation in zip(MAG240M.edges, graph.relations, strict=True):
        path = folder / _edge_file(triple)
        path.parent.mkdir()
        edges = files.create_array(path, (2, len(relation.src)), np.int64)
        edges[0], edges[1] = relation.src, relation.dst


DATASET = Dataset(
    name="mag240m",
    folder="mag240m_kddcup2021",
    zip_folder="mag240m_kddcup2021",
    release_file="RELEASE_v1.txt",
    inputs=(META, SPLIT, FEATURES, LABELS, *map(_edge_file, MAG240M.edges)),
    download_bytes=400e9,
    url=lambda: import_ogb("lsc").MAG240MDataset.url,
    read=_read,
    stand_in=PaperStandIn(MAG240M),
    write=_write,
)
