"""Link training beside popularity and matrix factorisation, on MovieLens's held-out ratings.

python -m benchmarks.links DATA_FOLDER FOLDER [--seeds N]

All are scored by the same code on the same edges. Each peer's settings are chosen on validation.
"""

import argparse
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import torch
from torch.nn import functional

import dgl_gahne
from benchmarks.measure import ROOT, show
from dgl_gahne.config.loading import load_config
from dgl_gahne.data.link_split import hold_out_links
from dgl_gahne.data.prepare import prepare
from dgl_gahne.runtime.ranks import World
from dgl_gahne.tasks.link_ranking import LinkScorer

CONFIG = ROOT / "configs" / "movielens_links.yaml"
WIDTH = 64
Candidate = tuple[str, np.ndarray, np.ndarray]  # its settings, the users' and the movies' vectors


def popularity(rated: scipy.sparse.csr_matrix) -> Iterator[Candidate]:
    yield "", np.asarray(rated.sum(axis=1)), np.asarray(rated.sum(axis=0)).T


def svd(rated: scipy.sparse.csr_matrix) -> Iterator[Candidate]:
    users, values, movies = scipy.sparse.linalg.svds(rated, WIDTH, random_state=0)
    for rank in (8, 16, 32, WIDTH):
        yield f"rank {rank}", (users * values)[:, -rank:], movies[-rank:].T


def softmax_factorisation(rated: scipy.sparse.csr_matrix) -> Iterator[Candidate]:
    """Two tables, under link training's own loss over all nodes, in both directions."""
    rows, columns = (torch.from_numpy(part).long() for part in rated.nonzero())
    for decay in (3e-5, 1e-4, 3e-4, 1e-3):
        torch.manual_seed(0)
        tables = [(0.1 * torch.randn(count, WIDTH)).requires_grad_() for count in rated.shape]
        optimizer = torch.optim.Adam(tables, 0.02, weight_decay=decay)
        for step in range(1, 151):
            scores = tables[0] @ tables[1].T
            right, wrong = (
                scores[rows, columns],
                scores.index_put((rows, columns), torch.tensor(-50.0)),
            )
            rivals = torch.stack([wrong.logsumexp(1)[rows], wrong.logsumexp(0)[columns]])
            optimizer.zero_grad()
            functional.softplus(rivals - right).mean().backward()
            optimizer.step()
            if step % 10 == 0:
                yield f"L2 {decay}, {step} steps", *(t.detach().numpy().copy() for t in tables)


def describe(runs: Iterable[dict[str, float]]) -> str:
    runs = list(runs)
    columns = {name: [100 * run[name] for run in runs] for name in ("mrr", "hits@10", "auc")}
    return "  ".join(
        f"{name} {statistics.mean(values):.2f}"
        + (f" ± {statistics.stdev(values):.2f}" if len(runs) > 1 else "")
        for name, values in columns.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    overrides = [f"data.root={options.data}"]
    config = load_config(CONFIG, overrides)
    graph = hold_out_links(prepare(config.data), config.link)
    assert graph.links is not None
    edges = graph.relation(graph.links.relations[0])
    shape = [graph.counts[graph.schema.type_number(name)] for name in ("user", "movie")]
    rated = scipy.sparse.csr_matrix((np.ones(len(edges.src)), (edges.src, edges.dst)), shape)
    scorer = LinkScorer(graph, World())

    def score(split: str, candidate: Candidate) -> dict[str, float]:
        users, movies = (np.ascontiguousarray(part, np.float32) for part in candidate[1:])
        weights = torch.ones(len(graph.schema.channels), users.shape[1])
        return scorer.score(split, {"user": users, "movie": movies}, weights)

    for peer in (popularity, svd, softmax_factorisation):
        best = max(peer(rated), key=lambda candidate: score("valid", candidate)["mrr"])
        for split in ("valid", "test"):
            show(f"{split}: {peer.__name__} {best[0]}", describe([score(split, best)]))
    runs = [
        dgl_gahne.train(CONFIG, *overrides, f"train.seed={seed}", f"output={options.folder}/{seed}")
        for seed in range(options.seeds)
    ]
    for split in ("valid", "test") if runs else ():
        show(f"{split}: GAHNE", describe(run.metrics[split] for run in runs))


if __name__ == "__main__":
    main()
