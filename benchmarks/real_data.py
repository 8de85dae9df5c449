"""The real data sets as a user would bring them: tables, and a config that sets only `data`."""

import io
import json
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import yaml

from benchmarks.measure import ROOT
from dgl_gahne.config.loading import read_settings

Data = dict[str, Any]


def relation(name: str, file: str, src: tuple[str, str], dst: tuple[str, str]) -> Data:
    """Each end is a node type and a column."""
    ends = {key: {"type": end[0], "column": end[1]} for key, end in (("src", src), ("dst", dst))}
    return {"name": name, "file": file, **ends}


def _arxiv(shared: Path, out: Path) -> Data:
    """ogbn-arxiv without its features, split by year."""
    source = shared / "arxiv"
    cites = scipy.sparse.load_npz(source / "adj_full.npz").tocoo()
    papers = pd.read_csv(source / "node-label.csv.gz", names=["subject"]).assign(split="")
    roles = json.loads((source / "role.json").read_text())
    for role, split in {"tr": "train", "va": "valid", "te": "test"}.items():
        papers.loc[roles[role], "split"] = split
    papers.to_csv(out / "papers.csv", index_label="id")
    pd.DataFrame({"citing": cites.row, "cited": cites.col}).to_csv(out / "cites.csv", index=False)
    return {
        "nodes": {"paper": {"file": "papers.csv", "id": "id"}},
        "edges": [relation("cites", "cites.csv", ("paper", "citing"), ("paper", "cited"))],
        "labels": {"file": "papers.csv", "type": "paper", "id": "id", "column": "subject"},
        "split": {"column": "split"},
    }


def _debian(labels: int, shared: Path, out: Path) -> Data:
    table, package = {"file": "packages.parquet", "id": "package"}, ("package", "package")
    return {
        "root": str(shared / "debian"),
        "nodes": {"package": table | {"features": ["description", "size", "installed_size"]}},
        "edges": [
            relation("depends", "depends.parquet", package, ("package", "target")),
            relation("recommends", "recommends.parquet", package, ("package", "target")),
            relation("built_from", "packages.parquet", package, ("source", "source")),
            relation("kept_by", "packages.parquet", package, ("maintainer", "maintainer")),
        ],
        "labels": table | {"type": "package", "column": "section"},
        "split": {"column": f"split_{labels}"},
    }


def _hgb(name: str, types: list[str], relations: dict[int, str], shared: Path, out: Path) -> Data:
    """The first type has the labels and the features. Each relation is read in one direction."""
    with zipfile.ZipFile(shared / "hgb" / f"{name}.zip") as archive:

        def read(file: str, *columns: str) -> pd.DataFrame:
            text = io.BytesIO(archive.read(file))
            return pd.read_csv(text, sep="\t", names=list(columns), quoting=3)

        nodes = read("node.dat", "id", "name", "type", "features")
        links = read("link.dat", "src", "dst", "relation", "weight")
        labels = [
            read(file, "id", "name", "type", "label").assign(split=split)
            for file, split in {"label.dat": "train", "label.dat.test": "test"}.items()
        ]
    labelled = nodes[nodes["type"] == 0]
    np.save(out / "features.npy", np.loadtxt(labelled["features"], np.float32, delimiter=","))
    labelled[["id", "name"]].to_csv(out / "nodes.csv", index=False)
    pd.concat(labels)[["id", "label", "split"]].to_csv(out / "labels.csv", index=False)
    edges = []
    for number, title in relations.items():
        own = links[links["relation"] == number]
        own[["src", "dst"]].to_csv(out / f"{title}.csv", index=False)
        ends = [(types[nodes["type"][own[end].iloc[0]]], end) for end in ("src", "dst")]
        edges.append(relation(title, f"{title}.csv", *ends))
    return {
        "nodes": {types[0]: {"file": "nodes.csv", "id": "id", "features": ["features.npy"]}},
        "edges": edges,
        "labels": {"file": "labels.csv", "type": types[0], "id": "id", "column": "label"},
        "split": {"column": "split"},
    }


def _shipped(name: str, shared: Path, out: Path) -> Data:
    return read_settings(ROOT / "configs" / f"{name}.yaml")["data"] | {"root": str(shared / name)}


def _abstracts(settings: dict[str, str], shared: Path, out: Path) -> Data:
    """HGB's ACM with each paper's raw title and abstract in place of its features."""
    data = WRITERS["hgb-acm"](shared, out)
    data["nodes"]["paper"]["features"] = [{"column": "name", "kind": "text", **settings}]
    return data


WRITERS: dict[str, Callable[[Path, Path], Data]] = {
    "arxiv": _arxiv,
    **{f"debian-{labels}": partial(_debian, labels) for labels in (2000, 4001, 35000)},
    "hgb-dblp": partial(
        _hgb, "DBLP", ["author", "paper", "term", "venue"], {0: "writes", 1: "mentions", 2: "at"}
    ),
    "hgb-acm": partial(
        _hgb,
        "ACM",
        ["paper", "author", "subject", "term"],
        {0: "cites", 2: "written_by", 4: "about", 6: "mentions"},
    ),
    "hgb-acm-tfidf": partial(_abstracts, {}),
    "hgb-acm-encoder": partial(_abstracts, {"encoder": "sentence-transformers/all-MiniLM-L6-v2"}),
    **{
        name: partial(_shipped, name)
        for name in ("dblp", "yelp", "movielens", "acm", "imdb", "wiki")
    },
}


def config_of(name: str, shared: Path, folder: Path) -> Path:
    """Writes the tables and the config under `folder`, unless they are there."""
    config = folder / name / "config.yaml"
    if not config.exists():
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(
            yaml.safe_dump(
                {"data": WRITERS[name](shared.resolve(), config.parent)}, sort_keys=False
            )
        )
    return config
