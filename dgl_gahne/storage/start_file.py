"""`start.safetensors`: what a run keeps of the run it started from, apart from the weights."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from dgl_gahne.errors import GahneError
from dgl_gahne.storage import tensor_file

START_FORMAT = 1


class Start(NamedTuple):
    """With it and a checkpoint, a run does without the folder that `train.start_from` names."""

    fingerprint: str  # of the earlier run's data
    encoders: dict[str, Any]
    seen_pairs: np.ndarray | None = None  # as in `PreparedGraph`
    structure: torch.Tensor | None = None  # of this run's nodes

    def write(self, path: Path) -> None:
        seen = None if self.seen_pairs is None else torch.from_numpy(self.seen_pairs)
        named = {"seen_pairs": seen, "structure": self.structure}
        tensors = {name: tensor for name, tensor in named.items() if tensor is not None}
        description = {"fingerprint": self.fingerprint, "encoders": self.encoders}
        tensor_file.write(path, START_FORMAT, tensors, description)

    @classmethod
    def read(cls, path: Path) -> "Start":
        if not path.exists():
            raise GahneError(
                f"{path} is missing, so the links that this run held out are unknown. Train it "
                "again from its config.yaml, with the folder of train.start_from in place."
            )
        tensors, description, _ = tensor_file.read(path, START_FORMAT)
        seen = tensors["seen_pairs"].numpy() if "seen_pairs" in tensors else None
        return cls(**description, seen_pairs=seen, structure=tensors.get("structure"))
