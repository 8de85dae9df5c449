import gzip
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

from dgl_gahne.config.tables import TablesData
from dgl_gahne.data import tables

WRITES = {
    "name": "writes",
    "file": "writes.csv",
    "src": {"type": "author", "column": "author"},
    "dst": {"type": "paper", "column": "paper"},
}


class Project:
    """A folder of files, and a config that starts as one relation in writes.csv."""

    def __init__(self, root):
        self.root = root
        self._reads = itertools.count()
        self.write("writes.csv", "author,paper\n")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        elif isinstance(content, np.ndarray):
            np.save(path, content)
        elif scipy.sparse.issparse(content):
            scipy.sparse.save_npz(path, content)
        else:
            raw = content.encode() if isinstance(content, str) else content
            path.write_bytes(gzip.compress(raw) if name.lower().endswith(".gz") else raw)
        return path

    def config(self, edge=None, **settings):
        edges = [{**WRITES, **(edge or {})}]
        return TablesData.model_validate({"root": self.root, "edges": edges, **settings})

    def read(self, edge=None, encoders=None, **settings):
        scratch = self.root / f"scratch{next(self._reads)}"
        scratch.mkdir()
        return tables.read(self.config(edge, **settings), scratch, encoders)

    def read_edges(self, content, file="writes.csv", **edge):
        self.write(file, content)
        return self.pairs(self.read({"file": file, **edge}))

    @staticmethod
    def pairs(graph, number=0):
        relation = graph.relations[number]
        src = graph.nodes[relation.src_type].ids.take(relation.src).to_pylist()
        dst = graph.nodes[relation.dst_type].ids.take(relation.dst).to_pylist()
        return list(zip(src, dst, strict=True))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    """For property tests, which need a folder for each example."""
    return lambda: Project(tmp_path_factory.mktemp("project"))
