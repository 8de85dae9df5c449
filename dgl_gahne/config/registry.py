"""The one list of models and the one of tasks. A record is a class, imported on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from dgl_gahne.errors import GahneError, suggest


class Registry:
    """Classes by name. Checking a name imports none of them, so a mistake shows at once."""

    def __init__(self, package: str, records: dict[str, str]) -> None:
        self._package = package
        self.records: dict[str, Any] = dict(records)

    def register[T](self, name: str) -> Callable[[T], T]:
        """A class decorator, after which configs can use `name`."""
        if isinstance(self.records.get(name), str) or name == "auto":
            raise GahneError(f"The name '{name}' is built in. Register another.")

        def add(record: T) -> T:
            self.records[name] = record
            return record

        return add

    def check(self, name: str) -> str:
        if name not in self.records:
            raise ValueError(f"unknown name '{name}'. {suggest(name, self.records)}")
        return name

    def __str__(self) -> str:
        return ", ".join(f"`{name}`" for name in self.records)

    def __getitem__(self, name: str) -> Any:
        if not isinstance(record := self.records[name], str):
            return record
        module, _, attribute = record.rpartition(".")
        return getattr(import_module(f"{self._package}.{module}"), attribute)


MODELS = Registry(
    "dgl_gahne.models",
    {
        "gahne": "gahne.Gahne",
        "bilinear": "bilinear.Bilinear",
        "gcn": "baselines.gcn.Gcn",
        "gat": "baselines.gat.Gat",
        "han": "baselines.han.Han",
        "dhne": "baselines.dhne.Dhne",
        "rgcn": "baselines.rgcn.Rgcn",
        "deepwalk": "shallow.skip_gram.DeepWalk",
        "node2vec": "shallow.skip_gram.Node2Vec",
        "metapath2vec": "shallow.skip_gram.Metapath2Vec",
        "hin2vec": "shallow.hin2vec.Hin2Vec",
        "graph2vec": "shallow.graph2vec.Graph2Vec",
    },
)
TASKS = Registry(
    "dgl_gahne.tasks",
    {
        "classification": "classification.Classification",
        "regression": "regression.Regression",
        "link": "link.LinkPrediction",
        "joint": "joint.Joint",
    },
)
# Labels are read before any task is imported, so the tasks that need numbers are named here.
ON_NUMBERS = ("regression",)
register_model, register_task = MODELS.register, TASKS.register
