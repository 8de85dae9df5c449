"""Trains and times a peer, whichever library loads its batches."""

import argparse
import resource
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import chain, islice, repeat
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.peers.recipe import FANOUT, LEARNING_RATE

WARM_UP_BATCHES = 2


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--epochs", type=positive, default=1)
    add("--batches", type=positive, help="extrapolate each epoch from this many; no validation")
    add("--fanout", type=int, nargs=2, default=FANOUT, metavar=("OUTER", "INNER"))
    add("--seed", type=int, default=0)


class Trainer(ABC):
    def __init__(self, model: Any, loader: Iterable[Any], training_papers: int) -> None:
        self.model, self.loader, self.training_papers = model, loader, training_papers
        self.optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)

    @abstractmethod
    def predict(self, batch: Any) -> tuple[Tensor, Tensor]:
        """The logits and the labels of a batch's seeds."""

    @abstractmethod
    def validation_accuracy(self) -> float: ...

    def run(self, options: argparse.Namespace, start: float) -> dict[str, Any]:
        """`start` is when loading began."""
        setup_seconds = time.perf_counter() - start
        seconds, accuracies, valid_seconds = [], [], []
        for epoch in range(1, options.epochs + 1):
            if options.batches:
                seconds.append(self._extrapolated_epoch_seconds(options.batches))
                continue
            seconds.append(self._train(self.loader)[0])
            trained = time.perf_counter()
            accuracies.append(self.validation_accuracy())
            valid_seconds.append(time.perf_counter() - trained)
            line = f"epoch {epoch}: {seconds[-1]:.1f} s, valid {accuracies[-1]:.4f}"
            print(line, file=sys.stderr)
        peak_kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {
            "fanout": options.fanout,
            "setup_seconds": setup_seconds,
            "epoch_seconds": seconds,
            "extrapolated": options.batches is not None,
            "valid_accuracy": accuracies,
            "valid_seconds": valid_seconds,
            "peak_rss_bytes": peak_kibibytes * 1024,
        }

    def _extrapolated_epoch_seconds(self, batches: int) -> float:
        """Train on a few batches after a warm-up, and scale their time to all training papers."""
        stream = chain.from_iterable(repeat(self.loader))
        self._train(islice(stream, WARM_UP_BATCHES))
        seconds, papers = self._train(islice(stream, batches))
        return seconds * self.training_papers / papers

    def _train(self, batches: Iterable[Any]) -> tuple[float, int]:
        """Seconds taken, sampling included, and papers seen."""
        self.model.train()
        start, papers = time.perf_counter(), 0
        for batch in batches:
            logits, labels = self.predict(batch)
            loss = cross_entropy(logits, labels)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            papers += len(labels)
        loss.item()  # a GPU has then finished
        return time.perf_counter() - start, papers
