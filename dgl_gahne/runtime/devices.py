"""Decides which large tables go to the GPU, and which stay on the host and are streamed."""

import torch

from dgl_gahne.runtime.transfer import map_tensors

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


def place[T](tables: T, device: torch.device) -> T:
    """Move all of `tables` to `device` if they fit, else none of them."""
    sizes: list[int] = []
    map_tensors(tables, lambda tensor: sizes.append(tensor.nbytes))
    home = home_for(sum(sizes), device)
    return map_tensors(tables, lambda tensor: tensor.to(home))


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # Without these instructions torch emulates bfloat16, which is slower than float32.
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return torch.backends.mkldnn.is_available() and has_instructions()


def autocast(device: torch.device, bfloat16: bool) -> torch.autocast:
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, bfloat16)
