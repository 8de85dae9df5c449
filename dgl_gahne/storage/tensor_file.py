"""Tensors with a JSON description, in one safetensors file that proves itself whole."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from dgl_gahne.errors import DamagedFileError, GahneError
from dgl_gahne.storage import files

# One key: safetensors writes several in no fixed order, and equal runs should give equal files.
_KEY = "dgl-gahne"


def _checksum(tensors: Mapping[str, Tensor], description: Any) -> int:
    checksum = zlib.crc32(json.dumps([description, sorted(tensors)]).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).numpy().data, checksum)
    return checksum


def write(path: Path, version: int, tensors: Mapping[str, Tensor], description: Any) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = {
        "format_version": version,
        "crc32": _checksum(on_host, [version, description]),
        "description": description,
    }
    with files.atomic(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors makes its files private, whatever the umask
        try:
            save_file(on_host, partial, {_KEY: json.dumps(header)})
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error
        partial.chmod(mode)


def read(path: Path, version: int) -> tuple[dict[str, Tensor], Any, int]:
    """The tensors, the description and the file's version, which is at most `version`."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        found, description = header["format_version"], header["description"]
        whole = header["crc32"] == _checksum(tensors, [found, description])
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise DamagedFileError(f"{path} is damaged: it is cut short or overwritten.") from error
    if not whole:
        raise DamagedFileError(f"{path} is damaged: its checksum does not match.")
    files.check_format(found, version, path)
    return tensors, description, found


@torch.no_grad()
def restore(live: Mapping[str, Tensor], stored: Mapping[str, Tensor]) -> None:
    """Copy stored values into the tensors of the same names."""
    for name, tensor in live.items():
        if tensor.numel():
            if name not in stored or stored[name].shape != tensor.shape:
                raise GahneError(f"The stored '{name}' does not fit this model and this data.")
            tensor.copy_(stored[name])
