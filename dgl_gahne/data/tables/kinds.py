"""Inferring what kind of feature a column is.

A column of mostly numbers or dates is taken as such in any spelling, so that a cell which cannot
be parsed is an error, and does not quietly turn the column into categories.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.config.tables import Feature, FeatureKind
from dgl_gahne.data.tables.column import Column
from dgl_gahne.data.tables.dates import DATE_LIKE, MONTH
from dgl_gahne.data.tables.patterns import NO_VALUE, NUMBER, matching
from dgl_gahne.data.tables.spelling import normalise

_NUMBER_LIKE = rf"^({NUMBER}|[(+\-\x{{2212}}]*\p{{Sc}}? ?\d[\d.,'\x{{2019}} ]*[-)%\p{{Sc}}]?)$"
# The spellings that count as dates under `narrow`.
_PLAIN_DATE = (
    rf"(?i)^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?"
    rf"|\d\d?[ -]{MONTH}[ -]\d+|{MONTH} \d\d?,? \d+)([ T]\d.*)?$"
)
_DECIMAL = r"[+-]?\d*\.\d*(?:[eE][+-]?\d+)?"
_VECTOR_LIKE = (
    rf"^([\[({{]\s*{NUMBER}([\s,;]+(?i:{NUMBER}|nan|-?inf))*\s*[\])}}]"
    rf"|{_DECIMAL}([\s,;|]+{_DECIMAL})+)$"
)
_SAMPLE = 20_000  # cells, evenly spaced


def infer_kind(feature: Feature, column: Column, narrow: bool = False) -> FeatureKind:
    """`narrow` is for runs without `sparse_features`, whose stored models depend on its answers.

    It knows fewer spellings of dates and numbers, and takes no notice of a pandas Categorical.
    """
    categorical = column.categorical and not narrow
    if feature.date_format or pa.types.is_timestamp(column.cells.type):
        return "date"
    if column.holds_lists:
        return "vector" if column.holds_numbers else "category"
    if column.holds_numbers:
        return "category" if categorical else "number"
    if feature.list_separator:
        return "category"
    cells = column.text.filter(~matching(column.text, NO_VALUE))
    if not len(cells):
        return "number"
    cells = normalise(cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE + 1)), "NFKC")

    def mostly(pattern: str) -> bool:
        return bool(matching(cells, pattern).mean() >= 0.5)

    if mostly(_PLAIN_DATE if narrow else DATE_LIKE):
        return "date"
    if mostly(_VECTOR_LIKE):
        return "category" if categorical else "vector"
    if mostly(_NUMBER_LIKE.replace(r"\x{2019}", "") if narrow else _NUMBER_LIKE):
        codes = categorical or matching(cells, r"^0\d+$").any()  # like 007
        return "category" if codes else "number"
    words = mostly(r"\s|[\p{Han}\p{Hiragana}\p{Katakana}]{6}")
    varied = pc.count_distinct(cells).as_py() > len(cells) / 2
    return "text" if matching(cells, r"\|").mean() > 0.1 or (words and varied) else "category"
