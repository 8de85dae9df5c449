"""Carries what the host has built to a GPU: in one pinned buffer, with one copy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

_ALIGNMENT = 256  # bytes, as CUDA's own allocations have


@dataclass
class Rows:
    """`table[index]`, left for whoever reads it to gather. The table may be on either side."""

    table: Tensor
    index: Tensor  # int32

    def __len__(self) -> int:
        return len(self.index)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.index), *self.table.shape[1:]


def gathered(rows: Tensor | Rows) -> Tensor:
    return rows if isinstance(rows, Tensor) else rows.table.index_select(0, rows.index)


def map_tensors[T](value: T, function: Callable[[Any], Any]) -> T:
    """A copy of nested dataclasses and containers, with `function` applied to tensors and Rows."""
    found: Any = value
    if isinstance(found, (Tensor, Rows)):
        found = function(found)
    elif isinstance(found, (list, tuple)):
        found = type(found)([map_tensors(item, function) for item in found])
    elif isinstance(found, dict):
        found = {key: map_tensors(item, function) for key, item in found.items()}
    elif names := getattr(type(found), "__dataclass_fields__", None):
        found = type(found)(**{name: map_tensors(getattr(found, name), function) for name in names})
    return found


def _bytes(source: Tensor | Rows) -> tuple[torch.dtype, int]:
    dtype = (source.table if isinstance(source, Rows) else source).dtype
    return dtype, math.prod(source.shape) * dtype.itemsize


def _views(buffer: Tensor, sources: list[Tensor | Rows]) -> list[Tensor]:
    """Each is made by one torch call, as a batch has dozens and the GIL is held for them."""
    views, start, typed = [], int(buffer.storage_offset()), cache(buffer.view)
    for source in sources:
        (dtype, size), shape = _bytes(source), source.shape
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        views.append(typed(dtype).as_strided(shape, strides, start // dtype.itemsize))
        start += size + -size % _ALIGNMENT
    return views


def pack[T](value: T, pinned: bool) -> tuple[Tensor, Callable[[Tensor], T]]:
    """All that `value` has on the host, as bytes; and what rebuilds it from a copy of them.

    Rows of a table on the host are gathered straight into the buffer. Those of a table on a GPU
    send only their index.
    """
    sources: list[Tensor | Rows] = []

    def each_on_host(function: Callable[[Any], Any]) -> T:
        def visit(leaf: Tensor | Rows) -> Tensor | Rows:
            if isinstance(leaf, Tensor):
                return function(leaf) if leaf.is_cpu else leaf
            return function(leaf) if leaf.table.is_cpu else Rows(leaf.table, function(leaf.index))

        return map_tensors(value, visit)

    each_on_host(sources.append)
    size = sum(size + -size % _ALIGNMENT for _, size in map(_bytes, sources))
    buffer = torch.empty(size, dtype=torch.uint8, pin_memory=pinned)
    for source, view in zip(sources, _views(buffer, sources), strict=True):
        if isinstance(source, Rows):
            torch.index_select(source.table, 0, source.index, out=view)
        else:
            view.copy_(source)

    def unpack(copy: Tensor) -> T:
        views = iter(_views(copy, sources))
        return each_on_host(lambda _: next(views))

    return buffer, unpack


def to_device[T](value: T, device: torch.device) -> T:
    """From pinned memory, the copy does not stop the host."""
    if device.type == "cpu":
        return value
    buffer, unpack = pack(value, pinned=device.type == "cuda")
    return unpack(buffer.to(device, non_blocking=True))
