import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from dgl_gahne.config.schema import LinkConfig
from dgl_gahne.data.link_split import hold_out_links
from dgl_gahne.runtime.ranks import World
from dgl_gahne.tasks.link import DistMult
from dgl_gahne.tasks.link_queries import Queries
from dgl_gahne.tasks.link_ranking import LinkScorer
from tests.support import dense
from tests.support.graphs import academic, prepared


def one_by_one(data, directed, graph, table, weights):
    """Each test edge in each direction, against every node that no split links to the asker."""
    truth, edges, rows = dense.DenseGraph(data, directed), graph.links.held_out["test"], []
    for number, src, dst in zip(edges.relation, edges.src, edges.dst, strict=True):
        channel, into = graph.schema.channels[number], truth.adjacency[number]
        sources, ends = truth.rows[channel.src_type], truth.rows[channel.dst_type]
        src, dst = src + sources.start, dst + ends.start
        for asks, right, among, linked in ((dst, src, sources, into), (src, dst, ends, into.T)):
            rivals = [
                n for n in range(among.start, among.stop) if n != asks and not linked[asks, n]
            ]
            scores = table[[right, *rivals]] @ (table[asks] * weights[number])
            rank, is_right = rankdata(-scores)[0], np.arange(len(scores)) == 0
            auc = roc_auc_score(is_right, scores) if rivals else 0.5
            rows.append([1 / rank, rank <= 1, rank <= 3, rank <= 10, auc])
    return dict(zip(["mrr", "hits@1", "hits@3", "hits@10", "auc"], np.mean(rows, 0), strict=True))


@given(seed=st.integers(0, 999), directed=st.sampled_from([[], ["cites"]]))
def test_filtered_scores_equal_a_count_by_hand(seed, directed):
    data, rng = academic(seed), np.random.default_rng(seed)
    graph = hold_out_links(prepared(data, directed), LinkConfig(valid=0.1, test=0.1))
    # Small integers, so that there are many ties.
    table = rng.integers(-2, 3, (graph.num_nodes, 3)).astype(np.float32)
    weights = rng.integers(-2, 3, (len(graph.schema.channels), 3)).astype(np.float32)
    vectors = dict(zip(data.nodes, np.split(table, graph.offsets[1:-1]), strict=True))
    found = LinkScorer(graph, World()).score("test", vectors, torch.from_numpy(weights))
    assert found == pytest.approx(one_by_one(data, directed, graph, table, weights))


def test_with_every_node_drawn_the_loss_is_the_cross_entropy():
    torch.manual_seed(0)
    embeddings, scorer = torch.randn(7, 4), DistMult(2, 4)
    torch.nn.init.normal_(scorer.weight)
    # Node 0 asks in relation 1 and has the answers 3 and 4. Node 1 asks in relation 0 and has 6.
    columns = [0, 1], [1, 0], [0, 0, 1], [3, 4, 6], [1.0, 1.0, 3.0], [2, 3, 4, 5, 6], [1, 2, 9]
    found = scorer(embeddings, Queries(*map(torch.tensor, columns), 1.0))
    expected = sum(
        -(embeddings[candidates] @ (embeddings[node] * scorer.weight[relation])).log_softmax(0)[0]
        for node, relation, candidates in (
            (0, 1, [3, 2, 5, 6]),
            (0, 1, [4, 2, 5, 6]),
            *[(1, 0, [6, 2, 3, 4, 5])] * 3,
        )
    )
    torch.testing.assert_close(found, expected)
