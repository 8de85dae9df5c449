"""`dropout(table[index]) @ weight` and its gradient on a CPU, with no copy of the rows.

No library reads a product's rows through an index, and gathering them first takes longer than the
product. The rows of a tile share a dropout mask, so a dropped column is simply left out. The next
tile's rows are fetched from memory while this one is multiplied. All arrays are contiguous float32,
and the width of `weight` is a multiple of LANES.
"""

import numpy as np
from numba import prange

from dgl_gahne.ops.jit import LANES, add_scaled, is_kept, kernel, load, prefetch, share_of, store

TILE = 96
_CACHE_LINE = 16  # floats


@kernel
def add_tile_product(
    out: np.ndarray,
    targets: np.ndarray,
    left: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    right: np.ndarray,
    rows: np.ndarray,
    upcoming: np.ndarray,
) -> None:
    """out[targets[i]] += Σ_p left.flat[starts[i] + steps[p]] right[rows[p]], for six i at a time.

    Meanwhile it fetches the `upcoming` places of `left`.
    """
    width, last, fetched = right.shape[1], len(starts) - 1, 0
    for column in range(0, width, LANES):
        for a in range(0, last + 1, 6):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            e, f = min(a + 4, last), min(a + 5, last)  # past the end, the last sum is repeated
            ta, tb, tc = targets[a] * width, targets[b] * width, targets[c] * width
            td, te, tf = targets[d] * width, targets[e] * width, targets[f] * width
            va, vb, vc = load(out, ta + column), load(out, tb + column), load(out, tc + column)
            vd, ve, vf = load(out, td + column), load(out, te + column), load(out, tf + column)
            sa, sb, sc, sd, se, sf = (
                starts[a],
                starts[b],
                starts[c],
                starts[d],
                starts[e],
                starts[f],
            )
            for p in range(len(steps)):
                if fetched < len(upcoming):
                    prefetch(left, upcoming[np.uintp(fetched)])
                    fetched += 1
                step, row = steps[p], load(right, rows[p] * width + column)
                va, vb = add_scaled(left, sa + step, row, va), add_scaled(left, sb + step, row, vb)
                vc, vd = add_scaled(left, sc + step, row, vc), add_scaled(left, sd + step, row, vd)
                ve, vf = add_scaled(left, se + step, row, ve), add_scaled(left, sf + step, row, vf)
            for target, sums in ((ta, va), (tb, vb), (tc, vc), (td, vd), (te, ve), (tf, vf)):
                store(out, target + column, sums)


@kernel
def _multiply_tiles(
    tiles: range,
    table: np.ndarray,
    index: np.ndarray,
    share: float,
    seed: int,
    right: np.ndarray,
    out: np.ndarray,
    transposed: bool,
) -> None:
    width, lines = table.shape[1], -(-table.shape[1] // _CACHE_LINE)
    rows, starts = np.empty(TILE, np.intp), np.empty(TILE, np.intp)
    kept, upcoming = np.empty(width, np.intp), np.empty(TILE * lines, np.intp)
    for tile in tiles:
        first, columns = tile * TILE, 0
        count, ahead = min(TILE, len(index) - first), max(min(TILE, len(index) - first - TILE), 0)
        for column in range(width):
            kept[columns] = column
            columns += is_kept(seed, tile * width + column, share)
        for i in range(count):
            rows[i], starts[i] = first + i, index[first + i] * width
        for i in range(ahead):
            for line in range(lines):
                upcoming[line * ahead + i] = index[first + TILE + i] * width + line * _CACHE_LINE
        used, fetch = kept[:columns], upcoming[: ahead * lines]
        if transposed:
            add_tile_product(out, used, table, used, starts[:count], right, rows, fetch)
        else:
            out[first : first + count] = 0
            add_tile_product(out, rows, table, starts[:count], used, right, used, fetch)


@kernel
def multiply(
    parts: int,
    table: np.ndarray,
    index: np.ndarray,
    share: float,
    seed: int,
    right: np.ndarray,
    out: np.ndarray,
    transposed: bool,
) -> None:
    """With X = table[index], of which a `share` is zeroed and the rest not rescaled:

    `out[0] = X @ right`, or if `transposed`, `out[part] +=` that part's terms of `X.T @ right`.
    """
    for part in prange(parts):
        tiles, own = (
            share_of(-(-len(index) // TILE), np.intp(part), parts),
            out[np.intp(part) * transposed],
        )
        _multiply_tiles(tiles, table, index, share, seed, right, own, transposed)
