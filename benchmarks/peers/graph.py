"""ogbn-mag as a plain in-memory DGL heterograph, and the peers' inputs."""

import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.peers.recipe import MEAN_OVER
from dgl_gahne import dgl
from dgl_gahne.config.sources import OgbData
from dgl_gahne.data import ogb
from dgl_gahne.storage import files

Graph = Any  # a DGL graph or block
Rows = dict[str, Tensor]  # by node type


def load_graph(root: Path) -> Graph:
    """The graph with reverse edges. Papers carry `features`, `label` and `split`."""
    with tempfile.TemporaryDirectory() as scratch:
        data = ogb.read(OgbData.model_validate({"source": "ogb", "root": root}), Path(scratch))
        assert data.labels is not None
        edges = {
            (relation.src_type, relation.name, relation.dst_type): (
                torch.tensor(relation.src, dtype=torch.int64),
                torch.tensor(relation.dst, dtype=torch.int64),
            )
            for relation in data.relations
        }
        counts = {name: nodes.count for name, nodes in data.nodes.items()}
        # Citations become symmetric; every other relation gets a `rev_` twin.
        graph = dgl.AddReverse()(dgl.heterograph(edges, counts)).formats("csc")
        papers = graph.nodes["paper"].data
        papers["features"] = torch.tensor(data.nodes["paper"].features)
        papers["label"] = torch.tensor(data.labels.values)
        papers["split"] = torch.tensor(data.labels.split)
    return graph


def save_graph(graph: Graph, path: Path) -> None:
    """As plain tensors, which the PyG peer can read too."""
    stored = {
        "counts": {name: graph.num_nodes(name) for name in graph.ntypes},
        "csc": {triple: graph.adj_tensors("csc", triple) for triple in graph.canonical_etypes},
        "papers": dict(graph.nodes["paper"].data),
    }
    with files.atomic(path) as partial:
        torch.save(stored, partial)


def saved_graph(path: Path) -> Graph:
    stored = torch.load(path, weights_only=True)
    edges = {triple: ("csc", arrays) for triple, arrays in stored["csc"].items()}
    graph = dgl.heterograph(edges, stored["counts"]).formats("csc")
    graph.nodes["paper"].data.update(stored["papers"])
    return graph


class Inputs(nn.Module):
    """The papers' features; for the other types, learned rows or their neighbours' mean."""

    def __init__(self, graph: Graph, learned: bool) -> None:
        super().__init__()
        self.fixed = {"paper": graph.nodes["paper"].data["features"]}
        self.width = self.fixed["paper"].shape[1]
        self.tables = nn.ModuleDict()
        for node_type, relation in MEAN_OVER.items():
            if learned:
                self.tables[node_type] = table = nn.Embedding(
                    graph.num_nodes(node_type), self.width
                )
                nn.init.xavier_uniform_(table.weight)
            else:
                neighbours = self.fixed[graph.to_canonical_etype(relation)[0]]
                self.fixed[node_type] = dgl.ops.copy_u_mean(graph[relation], neighbours)

    def forward(self, ids: Rows) -> Rows:
        return {
            name: self.tables[name](rows)
            if name in self.tables
            else self.fixed[name].index_select(0, rows)
            for name, rows in ids.items()
        }
