"""Moves tensors to the GPU, and decides which large tables stay on the host and are streamed."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
# The rest is left for the next table and for the steps themselves.
_SHARE_OF_FREE_MEMORY = 0.6


def free_bytes(device: torch.device) -> float:
    if device.type != "cuda":
        return float("inf")
    kept_for_reuse = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + kept_for_reuse


def home_for(size: int, device: torch.device) -> torch.device:
    """`device` if `size` bytes fit there, else the host."""
    return device if size <= _SHARE_OF_FREE_MEMORY * free_bytes(device) else torch.device("cpu")


def place(tables: T, device: torch.device) -> T:
    """Move all of `tables` to `device` if they fit, else none of them."""
    sizes: list[int] = []

    def measure(tensor: Tensor) -> Tensor:
        sizes.append(tensor.nbytes)
        return tensor

    map_tensors(tables, measure)
    return to_device(tables, home_for(sum(sizes), device))


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # Without these instructions torch emulates bfloat16, which is slower than float32.
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return torch.backends.mkldnn.is_available() and has_instructions()


def map_tensors(value: T, function: Callable[[Tensor], Tensor]) -> T:
    """A copy of nested dataclasses and containers, with `function` applied to each tensor."""
    found: Any = value
    if isinstance(found, Tensor):
        found = function(found)
    elif isinstance(found, list | tuple):
        found = type(found)(map_tensors(item, function) for item in found)
    elif isinstance(found, dict):
        found = {key: map_tensors(item, function) for key, item in found.items()}
    elif is_dataclass(found) and not isinstance(found, type):
        changes = {f.name: map_tensors(getattr(found, f.name), function) for f in fields(found)}
        found = replace(found, **changes)
    return found


def pinned(value: T) -> T:
    """Host tensors in page-locked memory, from which a GPU copies without stopping the host."""
    return map_tensors(value, lambda tensor: tensor.pin_memory() if tensor.is_cpu else tensor)


def to_device(value: T, device: torch.device) -> T:
    """Move what the host built to `device`."""
    if device.type == "cpu":
        return value
    return map_tensors(value, lambda tensor: tensor.to(device, non_blocking=True))
