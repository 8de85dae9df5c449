"""Numbers as people write them. One decimal mark must fit a whole column, and only one."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.data.tables.patterns import NO_VALUE, NUMBER, Require, matching

_SPACES = r" \x{A0}\x{202F}\x{2009}"
_UNIT = r"[\p{Sc}%]"
_SIGNS = {0x2212: "-"} | {0xFEE0 + ord(sign): sign for sign in "0123456789+-.,"}  # full-width


class Habits(NamedTuple):
    """What the rest of a text file tells about a column whose own cells do not."""

    separator: str | None = None
    decimal: str | None = None
    shown_by: str = ""  # the column whose cells show `decimal`
    on_use: Callable[[], None] = lambda: None  # called when `decimal` settles a column

    @classmethod
    def of(cls, columns: Mapping[str, pa.Array], separator: str | None) -> "Habits":
        """Of the `columns`, only those count that hold nothing but numbers."""
        shown: dict[str, str] = {}
        for name, cells in list(columns.items())[:100] if separator else ():
            sample = pc.utf8_trim_whitespace(cells[:1000])
            sample = sample.filter(~matching(sample, NO_VALUE))
            marks = [mark for mark in ".," if matching(sample, _spelling(mark)).all()]
            if len(marks) == 1 and not matching(sample, r"^0\d+$").any():  # codes like 007
                shown.setdefault(marks[0], name)
        # Cells like 1,2 are surely numbers only between semicolons, which are chosen for them.
        if list(shown) == ["."] or (list(shown) == [","] and separator == ";"):
            return cls(separator, *shown.popitem())
        return cls(separator)


def _grouping(mark: str) -> str:
    return rf"[{'.' if mark == ',' else ','}'\x{{2019}}{_SPACES}]"


def _spelling(mark: str) -> str:
    """Thousands go in threes, and in India the higher groups in twos."""
    gap, plain = _grouping(mark), NUMBER.replace(r"\.", f"[{mark}]")
    groups = rf"[1-9]\d{{0,2}}({gap}\d{{3}})+" + r"|[1-9]\d?(,\d\d)+,\d{3}" * (mark == ".")
    return rf"^({plain}|[+-]?({groups})([{mark}]\d*)?)$"


def _without_unit(cells: pa.Array, filled: np.ndarray) -> pa.Array:
    """A currency or percent sign that every number has is the column's unit."""
    first = cells[int(filled.argmax())].as_py()
    unit = pc.extract_regex(pa.scalar(first), f"(?P<unit>{_UNIT})").as_py()
    if not unit or not matching(cells, f"[{unit['unit']}]")[filled].all():
        return cells
    sign = f"[{_SPACES}]*[{unit['unit']}][{_SPACES}]*"
    cells = pc.replace_substring_regex(cells, r"^\((.*)\)$", r"-\1")  # as accountants write a loss
    return pc.replace_substring_regex(cells, f"^([+-]?){sign}|{sign}$", r"\1")


def _refuse_either_way(cells: pa.Array, require: Require) -> None:
    """Both marks fit cells like 991 and 1.008.

    Fixed three decimals after a dot have no whole number but 0 among them. If those are thousands
    after all, every value is off by the same factor, which keeps their order and ratios.
    """
    short = matching(cells, r"^[+-]?(\d{1,3}|[1-9]\d{0,2}\.\d{3})$").all()  # 1200 would be 1.200
    if matching(cells, ",").any() or (short and matching(cells, r"^[+-]?0*[1-9]\d*$").any()):
        require(
            ~matching(cells, "[.,]"),
            "may have a thousands mark or a decimal mark, as no cell of the column tells which. "
            'Set the table\'s `decimal` to its decimal mark, "." or ",".',
        )


def _may_list(texts: pa.Array, separator: str | None, inferred: bool) -> bool:
    """Whether cells like 3,7 could be lists, which have no dot, no unit and no item like 05."""
    doubtful = separator in (",", None) or (inferred and separator != ";")
    return doubtful and not matching(texts, rf"\d\.\d|{_UNIT}|,0\d").any()


def _usual_signs(texts: pa.Array) -> pa.Array:
    if not pc.invert(pc.string_is_ascii(texts)).true_count:
        return texts
    return pa.array([text.translate(_SIGNS) for text in texts.to_pylist()], texts.type)


def parse_numbers(
    texts: pa.Array,
    decimal: str | None,
    habits: Habits,
    require: Require,
    advice: str,
    inferred: bool,
) -> pa.Array:
    """Text that Arrow casts to floats, and null where a cell has no value."""
    cells, filled = _usual_signs(texts), ~matching(texts, NO_VALUE)
    if not filled.any():
        return pa.nulls(len(texts), texts.type)
    cells = pc.if_else(filled, _without_unit(cells, filled), "0")
    # The first cells rule a mark out in most columns, which spares a pass over millions.
    marks = decimal or [m for m in ".," if matching(cells[:1000], _spelling(m)).all()] or ".,"
    fits = {mark: matching(cells, _spelling(mark)) for mark in marks}
    mark = max(fits, key=lambda each: np.count_nonzero(fits[each]))
    require(
        fits[mark],
        f"is not a number. Write it like -1234{mark}5, with no unit, or set the table's `decimal` "
        f"to its decimal mark.{advice}",
    )
    if len(fits) > 1 and all(each.all() for each in fits.values()):
        if habits.decimal is None:
            _refuse_either_way(cells, require)
        elif matching(cells, "[.,]").any():
            mark = habits.decimal
            habits.on_use()
    elif mark == "," and decimal is None and _may_list(texts, habits.separator, inferred):
        require(
            ~matching(cells, ","),
            'may be a list or a number. Set the table\'s `decimal: ","` if it is a number'
            + (", or else the feature's `list_separator`." if inferred else "."),
        )
    cells = pc.replace_substring_regex(cells, _grouping(mark), "")
    return pc.if_else(filled, pc.replace_substring(cells, ",", "."), None)
