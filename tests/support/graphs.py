"""Small graphs in memory, and the package's objects built on them."""

import tempfile
import uuid
from pathlib import Path

import numpy as np
import torch
from hypothesis import strategies as st

from dgl_gahne import dgl
from dgl_gahne.config.loading import load_config
from dgl_gahne.data.store import open_store, write_store
from dgl_gahne.graph.data import GraphData, Labels, NodeSet, Relation
from dgl_gahne.inference.layerwise import Inference
from dgl_gahne.jobs.assembly import new_model, training_graph
from dgl_gahne.jobs.train import train
from dgl_gahne.runtime.ranks import World
from dgl_gahne.storage import cache
from dgl_gahne.training.defaults import resolve

CPU = torch.device("cpu")


def relation(src_type, name, dst_type, pairs, weight=None):
    src, dst = np.array(pairs, np.int64).reshape(-1, 2).T
    return Relation(src_type, name, dst_type, src, dst, weight)


def cyclic_labels(node_type, count, classes=3):
    """Three fifths train, one validates and one tests."""
    split = np.array([0, 0, 0, 1, 2], np.int8)[np.arange(count) % 5]
    return Labels(node_type, list("abcdefgh"[:classes]), np.arange(count) % classes, split)


def academic(seed=0, weighted=False, widths=(("paper", 5), ("field", 3)), papers=20):
    """Four types, a same-type relation, repeated edges, self-loops and isolated nodes."""
    rng = np.random.default_rng(seed)
    counts = {"author": 14, "paper": papers, "institution": 4, "field": 6}
    nodes = {name: NodeSet(count) for name, count in counts.items()}
    for name, width in widths:
        nodes[name].features = rng.normal(size=(counts[name], width)).astype(np.float32)
    relations = []
    for src, name, dst, edges in (
        ("author", "writes", "paper", 2 * papers),
        ("paper", "cites", "paper", papers + 5),
        ("author", "affiliated_with", "institution", 9),
        ("paper", "has_topic", "field", papers + 10),
    ):
        pairs = rng.integers(0, [counts[src] - 1, counts[dst] - 1], (edges, 2))
        pairs[0], pairs[1] = (1, 1), pairs[2]
        weight = rng.uniform(0.2, 3, edges).astype(np.float32) if weighted else None
        relations.append(relation(src, name, dst, pairs, weight))
    return GraphData(nodes, relations, cyclic_labels("paper", papers))


@st.composite
def any_graph(draw):
    """Any schema, with empty types and empty relations."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    counts = [draw(st.integers(3, 9)), *draw(st.lists(st.integers(0, 7), max_size=3))]
    nodes = {}
    for index, count in enumerate(counts):
        width = draw(st.sampled_from([0, 0, 1, 4]))
        features = rng.normal(size=(count, width)).astype(np.float32) if width else None
        nodes[f"t{index}"] = NodeSet(count, features=features)
    relations, directed = [], []
    for index in range(draw(st.integers(1, 4))):
        src, dst = (draw(st.integers(0, len(counts) - 1)) for _ in range(2))
        edges = draw(st.integers(0, 15)) if counts[src] and counts[dst] else 0
        pairs = rng.random((edges, 2)) * [counts[src], counts[dst]]
        weight = rng.uniform(0.1, 5, edges).astype(np.float32) if draw(st.booleans()) else None
        relations.append(relation(f"t{src}", f"r{index}", f"t{dst}", pairs, weight))
        if src == dst and draw(st.booleans()):
            directed.append(f"r{index}")
    return GraphData(nodes, relations, cyclic_labels("t0", counts[0])), directed


def in_dgl_order(widths, weighted=True):
    data = academic(weighted=weighted, widths=tuple(widths.items()))
    relations = sorted(data.relations, key=lambda r: (r.src_type, r.name, r.dst_type))
    return GraphData(dict(sorted(data.nodes.items())), relations, data.labels)


def heterograph(data):
    edges = {(r.src_type, r.name, r.dst_type): (r.src, r.dst) for r in data.relations}
    graph = dgl.heterograph(edges, {name: nodes.count for name, nodes in data.nodes.items()})
    for name, nodes in data.nodes.items():
        graph.nodes[name].data["x"] = torch.from_numpy(nodes.features)
    for relation in data.relations:
        if relation.weight is not None:
            graph.edges[relation.name].data["w"] = torch.from_numpy(relation.weight)
    return graph


def sample_blocks(graph, seeds, fanouts):
    seeds = {name: torch.tensor(nodes, dtype=graph.idtype) for name, nodes in seeds.items()}
    return dgl.dataloading.NeighborSampler(fanouts).sample_blocks(graph, seeds)[2]


def prepared(data, directed=(), fingerprint=None):
    folder = Path(tempfile.mkdtemp(dir=cache.cache_folder(None))) / "store"
    write_store(folder, data, directed)
    return open_store(folder, fingerprint or uuid.uuid4().hex)


def configured(*overrides):
    base = ["model.hidden=8", "model.attention_width=6", "model.dropout=0", "train.device=cpu"]
    return load_config({"data": {"source": "memory"}}, [*base, *overrides])


def assembled(graph, *overrides, device=CPU):
    """The resolved config, a sampler and an untrained model."""
    config = resolve(configured(*overrides), graph)
    model = new_model(config, training_graph(config, graph), World(device=device))
    return config, getattr(model, "sampler", None), model


def randomised(model):
    """No weight at its starting value, so that every term of the equations shows."""
    generator = torch.Generator().manual_seed(1)
    for name, tensor in model.weights().items():
        values = torch.randn(tensor.shape, generator=generator) * 0.4
        if name.endswith("shares"):
            values = values.softmax(dim=0)
        tensor.copy_(values)
    for parameter in model.network.parameters():  # which kept unreached channels at zero
        getattr(parameter._backward_hooks, "clear", list)()
    return model


def in_float64(model):
    """Its tensors, the network's under their own names."""
    named = model.tensors().items()
    return {n.removeprefix("network."): t.double().requires_grad_() for n, t in named}


def all_nodes(graph):
    return np.arange(graph.num_nodes, dtype=np.int32)


def learned_rows(model, batch):
    rows = batch.inputs.learned_rows
    return None if rows is None else model.table[rows]


def infer(model, nodes=None, batch_size=1000):
    return (
        Inference(model, all_nodes(model.graph) if nodes is None else nodes, batch_size).run().array
    )


def trained(data, output, *overrides, directed=()):
    """Run the whole job on a graph in memory."""
    config = configured("train.epochs=3", f"output={output}", *overrides)
    return train(config, "test", lambda data_config: prepared(data, directed, "in-memory"))
