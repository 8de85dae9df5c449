"""Regular expressions over a column's text."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# How databases, R, pandas and spreadsheets write "no value" among numbers and dates.
NO_VALUE = r"(?i)^(|n/?a|nan|nat|null|none|\\N|[-?.]|[+-]?inf(inity)?|#[a-z/0]+[!?]?)$"
# Raises for the first row that is not sound, with a complaint that follows the cell's value.
Require = Callable[[np.ndarray, str], None]


def matching(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
