"""A `time` column, or a date in the config, as times."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.config.tables import EdgeTable, LabelTable, NodeTable
from dgl_gahne.data.tables.column import TEXT, Column
from dgl_gahne.data.tables.dates import parse_stamps
from dgl_gahne.data.tables.patterns import NUMBER, Require, matching
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.timeline import DAY, date_text

_YEAR_OR_DAY = r"^[12]\d{3}((0\d|1[0-2])[0-3]\d)?$"  # 2021 or 20210304
# 2021030415, with or without minutes and seconds.
_COMPACT = r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)((?:[01]\d|2[0-3])(?:[0-5]\d){0,2})$"
# Unix time from 1973 to 2286: microseconds in a unit, by the digits before the point.
_UNIX = {r"^\d{9,10}(\.\d+)?$": 10**6, r"^\d{12,13}(\.\d+)?$": 10**3, r"^\d{15,16}$": 1}
_LONGEST_GAP = 20 * 365 * DAY


def _parse(texts: pa.Array, pattern: str | None, require: Require) -> np.ndarray:
    """datetime64[us], with NaT for an empty cell."""
    if "." not in (pattern or ""):  # pandas writes whole numbers as 2021.0 once a cell is empty
        texts = pc.replace_substring_regex(texts, r"^(\d+)\.0$", r"\1")
    if pattern:
        return parse_stamps(texts, pattern, None, require)
    counted = matching(texts, f"^{NUMBER}$") & ~matching(texts, _YEAR_OR_DAY)
    dates, numbers = pc.if_else(counted, "", texts), pc.if_else(counted, texts, "")
    # Few Unix times look like this by chance, and one mistyped cell must not decide.
    if (compact := matching(numbers, _COMPACT)).sum() > counted.sum() / 2:
        require(
            ~compact | matching(numbers, r"^\d{14}$"),
            "may be a date with its time of day, or Unix time. Set the table's `time_format` to "
            "'%Y%m%d%H' or '%Y%m%d%H%M', or write it like 2021-03-04T15:30.",
        )
        dates = pc.if_else(compact, pc.replace_substring_regex(texts, _COMPACT, r"\1T\2"), dates)
        numbers = pc.if_else(compact, "", numbers)
    stamps = parse_stamps(dates, None, None, require).copy()
    # Nanoseconds have more digits than a float holds, so they are cut to microseconds.
    numbers = pc.replace_substring_regex(numbers, r"^(\d{15,16})\d{3}$", r"\1")
    for digits, unit in _UNIX.items():
        found = matching(numbers, digits)
        values = numbers.filter(found).cast(pa.float64()).to_numpy()
        stamps[found] = np.rint(values * unit).astype(int)
    require(
        ~counted | ~np.isnat(stamps),
        "is a number, and neither a year, a date like 20210304 nor Unix time. Write it as a date, "
        "or set the table's `time_format`.",
    )
    return stamps


def read_stamps(column: Column, pattern: str | None = None, strict: bool = True) -> np.ndarray:
    """[rows] datetime64[us], with NaT for an empty cell and, unless `strict`, for a bad one."""
    if pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type):
        return column.cells.to_numpy(zero_copy_only=False).astype("datetime64[us]")
    encoded = column.text.dictionary_encode()  # dates repeat, so each is parsed once
    codes = encoded.indices.to_numpy()

    def require(sound: np.ndarray, complaint: str) -> None:
        in_our_words = complaint.replace("feature's `date_format`", "table's `time_format`")
        if strict and not sound.all():
            column.require(sound[codes], in_our_words)

    try:
        return _parse(encoded.dictionary, pattern, require)[codes]
    except ValueError as error:
        raise GahneError(f"The `time_format` of '{column.name}' is wrong: {error}") from error


def _refuse_placeholders(column: Column, times: np.ndarray, needed: np.ndarray | bool) -> None:
    """One date like 9999-12-31 would be the time as of which all nodes are embedded."""
    now = np.datetime64("now", "us").astype(np.int64)  # a past date may be true after any gap
    if (times[needed] <= now).all():
        return
    distinct = np.unique(times[needed])
    if len(gaps := np.flatnonzero((np.diff(distinct) > _LONGEST_GAP) & (distinct[1:] > now))):
        last = int(distinct[gaps[0]])
        column.require(
            ~((times > last) & needed),
            f"lies far beyond the other dates, which end at {date_text(last)}, so it looks like a "
            "placeholder. Give the row its true date, or delete it.",
        )


def read_times(
    config: NodeTable | EdgeTable | LabelTable,
    table: Mapping[str, Column],
    notes: list[str],
    needed: np.ndarray | bool = True,
) -> np.ndarray | None:
    """[rows], if the table has a `time`. Each of the `needed` rows must have one."""
    if not config.time:
        return None
    column = table[config.time]
    stamps = read_stamps(column, config.time_format)
    column.require(
        ~(np.isnat(stamps) & needed),
        "is no time, so nothing tells since when the row is known. Date it, or delete it.",
    )
    times = stamps.astype(np.int64)
    _refuse_placeholders(column, times, needed)
    if (used := times[needed]).size:
        first, last = date_text(int(used.min())), date_text(int(used.max()))
        notes.append(f"{config.title}: the dates in '{column.name}' run from {first} to {last}")
    return times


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
