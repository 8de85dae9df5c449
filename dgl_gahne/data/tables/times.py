"""A `time` column, or a date in the config, as times."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.data.tables.column import TEXT, Column
from dgl_gahne.data.tables.dates import parse_stamps
from dgl_gahne.data.tables.patterns import NUMBER, Require, matching
from dgl_gahne.errors import GahneError

_YEAR_OR_DAY = r"^[12]\d{3}((0\d|1[0-2])[0-3]\d)?$"  # 2021 or 20210304
# Unix time from 1973 to 2286: microseconds in a unit, by the digits before the point.
_UNIX = {r"^\d{9,10}(\.\d+)?$": 10**6, r"^\d{12,13}$": 10**3}


def _parse(texts: pa.Array, pattern: str | None, require: Require) -> np.ndarray:
    """datetime64[us], with NaT for an empty cell."""
    if pattern:
        return parse_stamps(texts, pattern, None, require)
    counted = matching(texts, f"^{NUMBER}$") & ~matching(texts, _YEAR_OR_DAY)
    stamps = parse_stamps(pc.if_else(counted, "", texts), None, None, require).copy()
    for digits, unit in _UNIX.items():
        found = matching(texts, digits)
        stamps[found] = np.rint(texts.filter(found).cast(pa.float64()).to_numpy() * unit).astype(
            int
        )
    require(
        ~counted | ~np.isnat(stamps),
        "is a number, and neither a year, a date like 20210304 nor Unix time in seconds or "
        "milliseconds. Write it as a date, or set the table's `time_format`.",
    )
    return stamps


def read_stamps(column: Column, pattern: str | None = None) -> np.ndarray:
    """[rows] datetime64[us], with NaT for an empty cell."""
    if pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type):
        return column.cells.to_numpy(zero_copy_only=False).astype("datetime64[us]")
    encoded = column.text.dictionary_encode()  # dates repeat, so each is parsed once
    codes = encoded.indices.to_numpy()

    def require(sound: np.ndarray, complaint: str) -> None:
        in_our_words = complaint.replace("feature's `date_format`", "table's `time_format`")
        column.require(sound[codes], in_our_words)

    try:
        return _parse(encoded.dictionary, pattern, require)[codes]
    except ValueError as error:
        raise GahneError(f"The `time_format` of '{column.name}' is wrong: {error}") from error


def read_times(column: Column, pattern: str | None, needed: np.ndarray | bool = True) -> np.ndarray:
    """[rows]. Each of the `needed` rows must have one."""
    stamps = read_stamps(column, pattern)
    column.require(
        ~(np.isnat(stamps) & needed),
        "is no time, so nothing tells since when the row is known. Date it, or delete it.",
    )
    return stamps.astype(np.int64)


def time_of(text: str | None, key: str) -> int | None:
    """Of the setting `key`."""
    if text is None:
        return None

    def require(sound: np.ndarray, complaint: str = "") -> None:
        if not sound.all():
            raise GahneError(
                f"{key}: '{text}' is no date with a single meaning. Write it like 2021-03-04 or "
                "2021-03-04T15:30:00."
            )

    stamps = _parse(pa.array([text.strip()], TEXT), None, require)
    require(~np.isnat(stamps))
    return int(stamps.astype(np.int64)[0])
