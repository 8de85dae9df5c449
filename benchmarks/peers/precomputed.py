"""A model of SeHGNN's kind (Yang et al. 2023): it propagates once, and trains without the graph.

The papers' features are averaged along five paths of up to two hops. Each path has a projection,
the paths attend to each other, and a perceptron reads them all.
"""

import argparse
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from benchmarks.peers.epochs import Trainer
from benchmarks.peers.graph import Graph
from benchmarks.peers.training import papers_in
from dgl_gahne import dgl
from dgl_gahne.graph.data import TRAIN, VALID

PATHS = [
    (),
    ("cites",),
    ("cites", "cites"),
    ("rev_writes", "writes"),
    ("has_topic", "rev_has_topic"),
]


def path_means(graph: Graph) -> Tensor:
    """[papers, paths, features]"""
    means = {(): graph.nodes["paper"].data["features"]}
    for path in PATHS:
        for hops in range(1, len(path) + 1):
            if path[:hops] not in means:
                relation = graph[path[hops - 1]]
                means[path[:hops]] = dgl.ops.copy_u_mean(relation, means[path[: hops - 1]])
    return torch.stack([means[path] for path in PATHS], dim=1)


class Precomputed(nn.Module):
    def __init__(self, features: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(features, hidden) for _ in PATHS)
        self.query, self.key = nn.Linear(hidden, hidden // 4), nn.Linear(hidden, hidden // 4)
        self.value, self.gain = nn.Linear(hidden, hidden), nn.Parameter(torch.zeros(()))
        self.perceptron = nn.Sequential(
            nn.Linear(len(PATHS) * hidden, hidden),
            nn.BatchNorm1d(hidden),
            nn.PReLU(),
            nn.Linear(hidden, classes),
        )

    def forward(self, means: Tensor) -> Tensor:
        projected = zip(self.projections, means.unbind(dim=1), strict=True)
        paths = torch.stack([projection(rows) for projection, rows in projected], dim=1)
        scores = self.query(paths) @ self.key(paths).mT / self.key.out_features**0.5
        paths = paths + self.gain * (scores.softmax(dim=2) @ self.value(paths))
        return self.perceptron(paths.flatten(1))


class Shuffled:
    def __init__(self, papers: Tensor, size: int) -> None:
        self.papers, self.size = papers, size

    def __iter__(self) -> Iterator[Tensor]:
        order = torch.randperm(len(self.papers), device=self.papers.device)
        return iter(self.papers[order].split(self.size))


class PrecomputedTrainer(Trainer):
    def __init__(self, graph: Graph, classes: int, options: argparse.Namespace) -> None:
        device, self.precision = options.device, getattr(torch, options.precision)
        self.means = path_means(graph).to(device, self.precision)
        self.labels = graph.nodes["paper"].data["label"].to(device)
        train, self.valid = (papers_in(graph, split).to(device) for split in (TRAIN, VALID))
        model = Precomputed(self.means.shape[2], options.hidden, classes).to(device)
        super().__init__(model, Shuffled(train, options.batch_size), len(train))
        self.optimizer = torch.optim.Adam(model.parameters(), options.lr, fused=True)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, options.lr_decay)

    def predict(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        mixed = self.precision == torch.bfloat16
        with torch.autocast(batch.device.type, torch.bfloat16, enabled=mixed):
            return self.model(self.means.index_select(0, batch)).float(), self.labels[batch]

    @torch.no_grad()
    def validation_accuracy(self) -> float:
        self.schedule.step()  # this ends every epoch
        self.model.eval()
        pairs = map(self.predict, self.valid.split(8192))
        right = torch.cat([logits.argmax(dim=1) == labels for logits, labels in pairs])
        return right.float().mean().item()


def add_precomputed_options(parser: argparse.ArgumentParser) -> None:
    """The defaults were tuned on validation. docs/benchmarks.md says how."""
    add = parser.add_argument_group("for precomputed").add_argument
    add("--hidden", type=int, default=64)
    add("--batch-size", type=int, default=1024)
    add("--lr", type=float, default=0.01)
    add("--lr-decay", type=float, default=0.7, help="the rate's factor after each epoch")
    add("--precision", choices=["float32", "bfloat16"], default="float32")
    add("--device", default="cpu")
