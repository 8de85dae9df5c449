"""The model file of a method without a network."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.shallow.method import Learned
from dgl_gahne.storage import tensor_file

_FORMAT = 1
_VECTORS, _OTHER = "vectors/", "method/"


@dataclass(frozen=True)
class ShallowModel:
    learned: Learned
    schema: Schema
    fingerprint: str  # of the data that it was trained on
    generated: bool
    encoders: dict[str, Any]

    def save(self, path: Path) -> None:
        learned = self.learned
        tensors = {_VECTORS + name: torch.from_numpy(v) for name, v in learned.vectors.items()}
        tensors |= {_OTHER + name: tensor for name, tensor in learned.tensors.items()}
        description = vars(self) | {"learned": learned.description, "schema": asdict(self.schema)}
        tensor_file.write(path, _FORMAT, tensors, description)

    @classmethod
    def load(cls, path: Path) -> "ShallowModel":
        if not path.exists():
            raise GahneError(f"{path} does not exist. Train to the end first.")
        tensors, saved = tensor_file.read(path, _FORMAT)
        vectors, other = (
            {key.removeprefix(part): t for key, t in tensors.items() if key.startswith(part)}
            for part in (_VECTORS, _OTHER)
        )
        learned = Learned({name: v.numpy() for name, v in vectors.items()}, other, saved["learned"])
        return cls(**saved | {"learned": learned, "schema": Schema.from_json(saved["schema"])})
