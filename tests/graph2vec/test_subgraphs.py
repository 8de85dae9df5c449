from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgl_gahne.config.loading import load_config
from dgl_gahne.data.prepare import prepare
from dgl_gahne.models.shallow.subgraphs import Documents, find_vocabulary, subgraph_names
from tests.support.collection import shuffled, with_kinds, write_tables

DEPTH = 3


def prepared(folder, graphs, **data):
    return prepare(load_config(write_tables(folder, graphs, labels=None, **data)).data)


def random_graph(rng, directed=False):
    """Of at most 10 nodes, so that their names sort as their numbers do."""
    size, seed = int(rng.integers(1, 11)), int(rng.integers(1 << 30))
    graph = nx.gnp_random_graph(size, rng.uniform(0.1, 0.6), seed, directed)
    graph.add_edges_from((node, node) for node in range(size) if rng.random() < 0.1)
    return with_kinds(graph, rng, "CN")


def unfolded(graph, node, depth, by_degree):
    """The tree of all walks from the node, written out: what a subgraph's name stands for."""
    if depth == 0:
        return len(graph[node]) if by_degree else graph.nodes[node]["kind"]
    sides = (graph.succ, graph.pred) if graph.is_directed() else (graph.adj,)
    below = [sorted(unfolded(graph, n, depth - 1, by_degree) for n in side[node]) for side in sides]
    return unfolded(graph, node, depth - 1, by_degree), *map(tuple, below)


@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), directed=st.booleans())
def test_isomorphic_graphs_get_the_same_vocabulary(tmp_path_factory, seed, directed):
    rng, found = np.random.default_rng(seed), []
    graphs = {f"g{number}": random_graph(rng, directed) for number in range(8)}
    for collection in graphs, {name: shuffled(graph, rng) for name, graph in graphs.items()}:
        graph = prepared(tmp_path_factory.mktemp("g"), collection, directed=["edge"] * directed)
        found.append(vars(Documents.of(graph, DEPTH, find_vocabulary(graph, DEPTH, 1))))
    np.testing.assert_equal(*found)
    assert np.diff(found[0]["starts"]).tolist() == [(DEPTH + 1) * len(g) for g in graphs.values()]


@pytest.mark.parametrize("case", ["kinds", "directed", "degrees"])
def test_two_nodes_share_a_name_exactly_if_their_trees_are_equal(tmp_path, case):
    rng = np.random.default_rng(0)
    graphs = {number: random_graph(rng, case == "directed") for number in range(150)}
    data = {"directed": ["edge"]} if case == "directed" else {}
    if case == "degrees":  # an edge table alone has no isolated nodes
        data["nodes"] = None
        for graph in graphs.values():
            graph.remove_nodes_from(list(nx.isolates(graph)))
    names = np.concatenate(list(subgraph_names(prepared(tmp_path, graphs, **data), DEPTH))).tolist()
    trees = [
        (depth, unfolded(graph, node, depth, case == "degrees"))
        for depth in range(DEPTH + 1)
        for graph in graphs.values()
        for node in graph
    ]
    assert len(set(zip(names, trees, strict=True))) == len(set(names)) == len(set(trees)) > 500


def test_documents_hold_the_subgraphs_that_networkx_finds_in_enough_graphs(tmp_path):
    rng = np.random.default_rng(1)
    graphs = {n: with_kinds(nx.random_labeled_tree(9, seed=n), rng, "CN") for n in range(40)}
    theirs = []
    for graph in graphs.values():
        hashes = nx.weisfeiler_lehman_subgraph_hashes(graph, None, "kind", 2, 16, True)
        theirs.append(Counter(name for own in hashes.values() for name in own))
    holders = Counter(name for counts in theirs for name in counts)
    common = [name for name, count in holders.items() if count >= 3]
    graph = prepared(tmp_path, graphs)
    documents = Documents.of(graph, 2, find_vocabulary(graph, 2, 3))
    ours = [np.bincount(documents[number], minlength=len(common)) for number in graphs]
    assert len(common) < len(holders)
    assert sorted(np.transpose(ours).tolist()) == sorted([c[n] for c in theirs] for n in common)


def test_names_stay_those_of_stored_models(tmp_path):
    pair = nx.Graph([(0, 1)])
    nx.set_node_attributes(pair, {0: "C", 1: "O"}, "kind")
    names = [int(own[0]) for own in subgraph_names(prepared(tmp_path, {"g": pair}), 1)]
    assert names == [-4598861772070167076, 1721710986860138128]
