"""Compiles kernels with Numba, which brings its own compiler, and adds the SIMD that it lacks."""

import threading
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

# The floats of a vector. Six vectors, and a seventh to multiply them by, fill the registers.
LANES = 64 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
# Its callers leave out the first argument of what it wraps, which its own annotations miss.
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic
_ONE_LAUNCH = threading.Lock()  # without OpenMP, Numba aborts if two threads use its pool at once


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled on first use and kept on disk. It runs without the GIL, and checks no index."""
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"contract", "reassoc", "nsz"},
        "parallel": "prange" in function.__code__.co_names,
    }
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # there is no writable folder to keep it in
        return numba.njit(function, **options)


def in_parallel(function: Any, *arguments: Any) -> None:
    """Call a kernel that cuts its work into as many parts as torch has threads.

    That number is its first argument. It alone decides the rounding, so results repeat.
    """
    arguments = tuple(a.detach().numpy() if isinstance(a, torch.Tensor) else a for a in arguments)
    count = torch.get_num_threads()
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != count:  # Numba's start resets the count of a shared OpenMP
        torch.set_num_threads(count)
    with _ONE_LAUNCH:
        function(count, *arguments)


class _Vector(types.Type):
    """LANES floats in registers."""


_VECTOR = _Vector("gahne_vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    """Of `array.flat[offset]`, which are the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), kind.as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset : offset + LANES]`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _FLOATS), align=4)

    return _VECTOR(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`array.flat[offset : offset + LANES] = vector`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, _FLOATS), align=4)

    return types.void(array, types.intp, _VECTOR), emit


@intrinsic
def add_scaled(typing: Any, array: Any, offset: Any, vector: Any, total: Any) -> Any:
    """`total + array.flat[offset] * vector`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor = builder.load(_address(context, builder, signature, values, _FLOATS.element))
        first = builder.insert_element(_FLOATS(None), factor, _INT(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))
        product = builder.fmul(spread, values[2], flags=["contract"])
        return builder.fadd(values[3], product, flags=["contract"])

    return _VECTOR(array, types.intp, _VECTOR, _VECTOR), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring `array.flat[offset]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(2), _INT(1)])  # to read, into L2, data

    return types.void(array, types.intp), emit


@kernel
def share_of(count: int, part: int, parts: int) -> range:
    return range(count * part // parts, count * (part + 1) // parts)


@kernel
def is_kept(seed: int, position: int, share: float) -> bool:
    """Whether dropout keeps an entry. It is a hash, so the backward pass needs no stored mask."""
    bits = numba.uint32(numba.uint32(position) * numba.uint32(0x9E3779B1) + numba.uint32(seed))
    for factor in (numba.uint32(0x85EBCA6B), numba.uint32(0xC2B2AE35)):  # MurmurHash3's mixing
        bits = numba.uint32(numba.uint32(bits ^ bits >> 15) * factor)
    return bool(bits >= np.uint32(share * 0xFFFFFFFF))
