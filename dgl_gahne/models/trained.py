"""A network with its learned rows and all that it assumes about a graph: `model.safetensors`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.input_plan import InputPlan
from dgl_gahne.graph.schema import Schema
from dgl_gahne.inputs.labels import KnownLabels
from dgl_gahne.models.classifier import Classifier, Target
from dgl_gahne.models.gahne import GahneNetwork
from dgl_gahne.models.network import Network
from dgl_gahne.models.registry import BASELINES
from dgl_gahne.models.whole_twice import WholeTwice
from dgl_gahne.storage import tensor_file

MODEL_FORMAT = 1
_TABLE = "learned_table"


@dataclass(frozen=True)
class ModelSpec:
    config: ModelConfig
    schema: Schema
    plan: InputPlan
    own_width: int
    target: Target | None  # None in link training alone
    fingerprint: str  # of the data that it was trained on
    generated: bool
    encoders: dict[str, Any]
    label_width: int = 0
    known_labels: KnownLabels | None = None  # what the label inputs are computed from
    scores_links: bool = False


@dataclass
class Model:
    spec: ModelSpec
    network: Network
    # [rows, hidden], outside the network so that DDP never exchanges it whole.
    table: Tensor

    @classmethod
    def build(cls, spec: ModelSpec, table: Tensor, device: torch.device) -> "Model":
        classes = len(spec.target.classes) if spec.target else 0
        if baseline := BASELINES.get(spec.config.name):
            arguments = spec.schema, spec.plan, classes, spec.config
            return cls(spec, baseline(*arguments).to(device), table)
        kind = WholeTwice if spec.config.branches == "whole_twice" else GahneNetwork
        widths = spec.own_width, spec.label_width
        network = kind(spec.schema, spec.plan, classes, spec.config, *widths)
        if spec.scores_links:
            network.add_link_scores(len(spec.schema.channels))
        return cls(spec, network.to(device), table)

    @property
    def classifier(self) -> Classifier | None:
        target = self.spec.target
        return Classifier(target, self.network.classifier) if target else None

    def tensors(self) -> dict[str, Tensor]:
        """All weights and buffers, sharing memory with the model."""
        return {**self.network.state_dict(), _TABLE: self.table}

    def save(self, path: Path) -> None:
        description = asdict(self.spec) | {"config": self.spec.config.model_dump()}
        tensor_file.write(path, MODEL_FORMAT, self.tensors(), description)

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Model":
        if not path.exists():
            raise GahneError(f"{path} does not exist. Train to the end first.")
        tensors, saved = tensor_file.read(path, MODEL_FORMAT)
        typed = {
            "config": ModelConfig.model_validate(saved["config"]),
            "schema": Schema.from_json(saved["schema"]),
            "plan": InputPlan.from_json(saved["plan"]),
            "target": saved["target"] and Target(**saved["target"]),
        }
        if known := saved.get("known_labels"):
            typed["known_labels"] = KnownLabels(**known)
        model = cls.build(ModelSpec(**saved | typed), tensors.pop(_TABLE), device)
        model.network.load_state_dict(tensors)
        return model
