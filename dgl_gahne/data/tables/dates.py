"""Dates as people write them. Where the day and the month could swap, the column must tell."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.data.tables.patterns import NO_VALUE, Require, matching

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _WEEKDAY = r"\d\d?(st|nd|rd|th|\.)?", r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_IN_WORDS = rf"{_WEEKDAY}({_DAY}[ -]{MONTH},?[ -]|{MONTH} {_DAY},? )"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b,?"
DATE_LIKE = (
    rf"(?i)^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|{_IN_WORDS}\d+)"
    r"(,?[ T]\d.*)?$"
)
_PLAIN_DAY = rf"(?i)^({_IN_WORDS}\d{{4}}|\d{{4}}[-/.](0?\d|1[0-2])[-/.]\d\d?)"
_CLOCK = r"(,? \d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?( ?[+-]\d\d:?\d\d)?)?"
_NAMED_ZONE = r"\d:\d\d.*([A-Z]{3,5}|(GMT|UTC) ?[+-][\d:]+)$"
_ORDERS = "'%d/%m/%Y' for the day first or '%m/%d/%Y' for the month first"


def day_comes_first(texts: pa.Array) -> bool | None:
    """The order of most of the dates like 23/11/2021 that fit only one. None if there are none."""
    over_12 = r"(1[3-9]|[23]\d)"
    days, months = (
        np.count_nonzero(matching(texts, rf"^{first}[-/.]{second}[-/.]\d{{4}}"))
        for first, second in ((over_12, r"\d\d?"), (r"\d\d?", over_12))
    )
    return bool(days >= months) if days or months else None


def _year_first(texts: pa.Array, day_first: bool | None, require: Require) -> pa.Array:
    told = day_comes_first(texts)
    order = day_first if told is None else told
    one, other = (
        pc.replace_substring_regex(texts, _YEAR_LAST, each) for each in (r"\3-\2-\1", r"\3-\1-\2")
    )
    if order is None:
        require(
            pc.equal(one, other).to_numpy(zero_copy_only=False),
            f"fits two orders, as its column does. Set the feature's `date_format`: {_ORDERS}.",
        )
    return pc.replace_substring_regex(one if order else other, r"(?i) ?(UTC|GMT)$", "")


def parse_stamps(
    texts: pa.Array, date_format: str | None, day_first: bool | None, require: Require
) -> np.ndarray:
    """datetime64[us] in UTC, with NaT for an empty cell."""
    import pandas as pd

    def parse(cells: pa.Array, pattern: str) -> np.ndarray:
        times = pd.to_datetime(cells.to_pandas(), format=pattern, utc=True, errors="coerce")
        return times.dt.tz_localize(None).to_numpy().astype("datetime64[us]")

    require(  # pandas would read the clock, whatever the format
        ~matching(texts, "(?i)^(now|today)$"), "would mean another time on each run. Write a date."
    )
    if date_format:
        stamps = parse(texts, date_format)
    else:
        cells = _year_first(texts, day_first, require)
        stamps = parse(cells, "ISO8601")
        # pandas guesses at whatever it is given, so it gets only what has one meaning.
        if len(
            rest := np.flatnonzero(np.isnat(stamps) & matching(cells, f"{_PLAIN_DAY}{_CLOCK}$"))
        ):
            stamps[rest] = parse(cells.take(rest), "mixed")
        if (unread := np.isnat(stamps)).any():
            require(
                ~(unread & matching(cells, _NAMED_ZONE)),
                "names its time zone, and such names have several meanings. Write the offset "
                "alone, as in 10:00-05:00.",
            )
            require(
                ~(unread & matching(cells, rf"{_PLAIN_DAY}({_CLOCK}|T[\d:.+-]+Z?)$")),
                "is a day or a time of day that does not exist. Correct it.",
            )
    require(
        ~np.isnat(stamps) | matching(texts, NO_VALUE),
        f"is not a date like {date_format or 'the others, with a year of four digits'}. Correct "
        f"it, or set the feature's `date_format`, such as {_ORDERS}.",
    )
    return stamps


def parse_days(
    texts: pa.Array, date_format: str | None, day_first: bool | None, require: Require
) -> np.ndarray:
    stamps = parse_stamps(texts, date_format, day_first, require).astype("datetime64[s]")
    return (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "D")
