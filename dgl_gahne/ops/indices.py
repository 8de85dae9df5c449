"""Arithmetic on arrays of row numbers."""

from collections.abc import Sequence

import numpy as np


def starts_of(sizes: Sequence[int]) -> list[int]:
    """Where each of some consecutive ranges starts, and last where they all end."""
    starts = [0]
    for size in sizes:
        starts.append(starts[-1] + size)
    return starts


def distinct(values: np.ndarray) -> np.ndarray:
    """The sorted distinct integers; several times as fast as `np.unique`."""
    ordered = np.sort(values)
    keep = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=keep[1:])
    return ordered[keep]


def stable_sort(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Node numbers in order, and where each stood. One integer for both beats `argsort`."""
    keys = np.sort(numbers.astype(np.int64) << 32 | np.arange(len(numbers)))
    return keys >> 32, keys & 0xFFFFFFFF


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges [start, start + size), laid end to end."""
    positions = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return positions + np.arange(len(positions))


def positions_in(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Where each value stands in the sorted array, or -1."""
    if not len(ordered):
        return np.full(len(values), -1)
    positions = ordered.searchsorted(values)
    return np.where(ordered.take(positions, mode="clip") == values, positions, -1)


def among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return positions_in(values, ordered) >= 0


def sample_rows(count: int, most: int) -> np.ndarray:
    """All of `count` rows, or always the same `most` of them, in order."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0] >> 1)
