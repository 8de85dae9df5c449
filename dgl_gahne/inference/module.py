"""A run's network as a torch module, to fine-tune under a loss of the user's own."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from dgl_gahne.config.loading import load_config
from dgl_gahne.errors import GahneError
from dgl_gahne.inference.layerwise import NetworkModel
from dgl_gahne.models.bilinear import Bilinear
from dgl_gahne.runtime.transfer import to_device
from dgl_gahne.tasks.base import Task
from dgl_gahne.tasks.labelled import LabelTask


class TrainedModule(nn.Module):
    """A trained model, which takes nodes by their ids."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self._task, self.head = task, task.head
        self._ids: dict[int, pd.Index] = {}

    def _numbers(self, name: str, ids: Iterable[str | int] | None) -> np.ndarray:
        graph = self._task.graph
        node_type = graph.schema.type_number(name)
        if ids is None:
            return graph.of_type(node_type)
        texts = list(map(str, ids.tolist() if hasattr(ids, "tolist") else ids))
        if node_type not in self._ids:
            self._ids[node_type] = pd.Index(graph.text_ids(node_type).to_pandas())
        found = self._ids[node_type].get_indexer(texts)
        if (found < 0).any():
            raise GahneError(f"No {name} has the id {texts[found.argmin()]!r}.")
        return found + graph.offsets[node_type]


class TrainedVectors(TrainedModule):
    """The bilinear model's exported vectors, as the parameter `rows` [nodes, width]."""

    def __init__(self, model: Bilinear) -> None:
        super().__init__(model.task)
        vectors = torch.tensor(model.embed((), 0).array, device=model.task.world.device)
        self.rows = nn.Parameter(vectors)
        self.eval()

    def forward(
        self, nodes: Mapping[str, Iterable[str | int] | None], fanout: Any = None
    ) -> dict[str, Tensor]:
        """As `TrainedNetwork.forward`. There are no neighbours to sample."""
        return {name: self.rows[self._numbers(name, ids)] for name, ids in nodes.items()}


class TrainedNetwork(TrainedModule):
    """The trained network, bound to a graph and to the inputs that it was trained with.

    Attributes:
        network: The layers.
        head: The task's head. After classification it maps embeddings to the logits of `classes`.
            After `joint` it has the keys "classification" and "link".
            After regression it gives (the number - `centre`) / `scale`.
        offsets: What the run adds to those logits before it picks a class.
        rows: [rows, width], the learned rows of the nodes that have no features.
    """

    def __init__(self, model: NetworkModel) -> None:
        super().__init__(model.task)
        self.network, self.rows = model.network, nn.Parameter(model.table)
        self._sampler = model.sampler
        classifiers = (part for part in model.task.parts if isinstance(part, LabelTask))
        target = next((part.target for part in classifiers), {})
        self.classes, self.offsets = target.get("classes"), torch.tensor(target.get("offsets", 0.0))
        self.centre, self.scale = target.get("centre"), target.get("scale")
        self.eval()

    def forward(
        self, nodes: Mapping[str, Iterable[str | int] | None], fanout: Any = None
    ) -> dict[str, Tensor]:
        """For each type, [its ids, width]. In `eval` mode these are the exported embeddings.

        Args:
            nodes: For some node types, the ids to embed, or None for all.
            fanout: The neighbours to sample in each relation, as in a config. None takes all.
        """
        given = {"fanout": "all" if fanout is None else fanout}
        config = load_config(self._task.config.model_dump(mode="json") | {"sampling": given})
        numbers = {name: self._numbers(name, ids) for name, ids in nodes.items()}
        trained = [self._task.graph.schema.node_types[t] for t in self._task.node_types]
        for name in () if self.network.embeds_all_types else sorted(nodes.keys() - set(trained)):
            raise GahneError(f"This network has trained no last layer for '{name}'.")
        seeds, order = np.unique(np.concatenate([*numbers.values()]), return_inverse=True)
        batch = self._sampler.batch(seeds.astype(np.int32), config.fanouts())
        used, device = batch.inputs.learned_rows, self.network.device
        learned = None if used is None else self.rows[torch.from_numpy(used)].to(device)
        rows = self._task.finish(self.network(to_device(batch, device), learned))[order]
        return dict(zip(numbers, rows.split([*map(len, numbers.values())]), strict=True))
