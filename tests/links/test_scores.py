from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.metrics import ndcg_score, roc_auc_score

from dgl_gahne.config.schema import LinkConfig
from dgl_gahne.data.link_split import hold_out_links
from dgl_gahne.graph.data import GraphData, HeldOutEdges, NodeSet
from dgl_gahne.graph.schema import Schema
from dgl_gahne.runtime.ranks import World
from dgl_gahne.tasks import link_ranking
from dgl_gahne.tasks.link_head import RelationWeights
from dgl_gahne.tasks.link_queries import Queries
from dgl_gahne.tasks.link_ranking import LinkScorer, by_popularity, by_vectors
from tests.support import dense
from tests.support.graphs import academic, prepared, relation


def random_head(schema, rng, width=3):
    """Of small integers, so that there are many ties."""
    head = RelationWeights(schema, width, asymmetric=True).requires_grad_(False)
    for weights in (head.weight, head.cross):
        weights.copy_(torch.from_numpy(rng.integers(-2, 3, weights.shape)))
    return head


def one_by_one(data, directed, graph, table, head):
    """Each test edge in each direction, against every node that no split links to the asker."""
    truth, edges, rows = dense.DenseGraph(data, directed), graph.links.held_out["test"], []
    for number, src, dst in zip(edges.relation, edges.src, edges.dst, strict=True):
        channel, into = graph.schema.channels[number], truth.adjacency[number]
        sources, ends = truth.rows[channel.src_type], truth.rows[channel.dst_type]
        src, dst = src + sources.start, dst + ends.start
        every = table @ dense.link_matrix(head, number, channel).numpy() @ table.T
        sides = (dst, src, sources, into, every.T), (src, dst, ends, into.T, every)
        for asks, right, among, linked, of_pairs in sides:
            rivals = [
                n for n in range(among.start, among.stop) if n != asks and not linked[asks, n]
            ]
            scores = of_pairs[asks, [right, *rivals]]
            rank, is_right = rankdata(-scores)[0], np.arange(len(scores)) == 0
            auc = roc_auc_score(is_right, scores) if rivals else 0.5
            rows.append([1 / rank, rank <= 1, rank <= 3, rank <= 10, auc])
    return dict(zip(["mrr", "hits@1", "hits@3", "hits@10", "auc"], np.mean(rows, 0), strict=True))


@given(seed=st.integers(0, 999), directed=st.sampled_from([[], ["cites"]]))
def test_filtered_scores_equal_a_count_by_hand(seed, directed):
    data, rng = academic(seed), np.random.default_rng(seed)
    graph = hold_out_links(prepared(data, directed), LinkConfig(valid=0.1, test=0.1))
    table = rng.integers(-2, 3, (graph.num_nodes, 3)).astype(np.float32)
    head = random_head(graph.schema, rng)
    vectors = dict(zip(data.nodes, np.split(table, graph.offsets[1:-1]), strict=True))
    found = LinkScorer(graph, World()).score("test", by_vectors(graph, vectors, head.matrices()))[0]
    expected = one_by_one(data, directed, graph, table, head)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_given_split_is_ranked_by_the_usual_protocol(monkeypatch):
    """Two directed relations, in which a node is its own rival, and lists of several answers."""
    monkeypatch.setattr(link_ranking, "_ANSWERS_IN_TILE", 16)
    monkeypatch.setattr(link_ranking, "_QUERIES_IN_TILE", 7)
    rng = np.random.default_rng(0)
    part = rng.choice(4, (2, 50, 50), p=[0.8, 0.1, 0.03, 0.07])  # none, train, valid, test
    held_out = {
        "valid": HeldOutEdges(*np.where(part == 2)),
        "test": HeldOutEdges(*np.where(part == 3)),
    }
    relations = [relation("node", f"r{r}", "node", np.argwhere(part[r] == 1)) for r in range(2)]
    data = GraphData({"node": NodeSet(50)}, relations, None, held_out=held_out)
    graph = hold_out_links(prepared(data, "all"), LinkConfig())
    table, head = rng.normal(size=(50, 6)).astype(np.float32), random_head(graph.schema, rng, 6)
    scorer = LinkScorer(graph, World())
    found = scorer.score("test", by_vectors(graph, {"node": table}, head.matrices()))[1]
    popular = scorer.score("test", by_popularity(graph))[1]
    for own, number in zip(part, (0, 2), strict=True):
        matrix = dense.link_matrix(head, number, graph.schema.channels[number]).numpy()
        scores, expected = table @ matrix @ table.T, defaultdict(list)
        for split, rows in ((own, scores), (own.T, scores.T)):
            for asks, right in np.argwhere(split == 3):
                rivals, degree = split[asks] == 0, (split == 1).sum(axis=0)
                expected["mrr"].append(1 / (1 + (rows[asks, rivals] > rows[asks, right]).sum()))
                expected["popular"].append(
                    1 / rankdata(-np.append(degree[rivals], degree[right]))[-1]
                )
        for asks in np.flatnonzero((own == 3).any(axis=1)):
            listed = np.isin(own[asks], [0, 3])
            wanted, ranked = own[asks, listed] == 3, scores[asks, listed]
            expected["ndcg@10"].append(ndcg_score([wanted], [ranked], k=10))
            expected["recall@20"].append(wanted[np.argsort(-ranked)[:20]].sum() / wanted.sum())
        assert popular[number]["mrr"] == pytest.approx(np.mean(expected.pop("popular")))
        for name, values in expected.items():
            assert found[number][name] == pytest.approx(np.mean(values), abs=1e-4)


def test_with_every_node_drawn_the_loss_is_the_cross_entropy():
    schema = Schema.of(["node"], [("node", "r", "node")], "all")
    embeddings = torch.randn(7, 4, generator=torch.Generator().manual_seed(0))
    head = random_head(schema, np.random.default_rng(0), 4)
    # Node 0 asks for its destinations, 3 and 4. Node 1 asks for its source, 6.
    columns = [0, 1], [1, 0], [0, 0, 1], [3, 4, 6], [1.0, 1.0, 3.0], [2, 3, 4, 5, 6], [1, 2, 9]
    found = head(embeddings, Queries(*map(torch.tensor, columns), 1.0))
    scores = embeddings @ dense.link_matrix(head, 0, schema.channels[0]) @ embeddings.T
    rows = scores[0, [3, 2, 5, 6]], scores[0, [4, 2, 5, 6]], *[scores[[6, 2, 3, 4, 5], 1]] * 3
    torch.testing.assert_close(found, sum(-row.log_softmax(0)[0] for row in rows))
