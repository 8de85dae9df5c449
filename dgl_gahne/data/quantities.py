"""Tells labels that measure something, such as minutes or prices, from classes."""

import re
from collections.abc import Sequence

from dgl_gahne.data.tables.patterns import NUMBER
from dgl_gahne.errors import GahneError

_FEW_CLASSES = 30


def refuse_quantity(classes: Sequence[str] | Sequence[int]) -> None:
    """Many classes are fine as names, or numbered without a gap, as an encoder numbers them."""
    texts = [str(name).replace(",", ".") for name in classes]
    if len(texts) <= _FEW_CLASSES or any(re.match(r"0\d", text) for text in texts):
        return
    values = [float(text) for text in texts if re.fullmatch(NUMBER, text)]
    if len(values) < 0.9 * len(texts):
        return
    low, high = min(values), max(values)
    if low in (-1, 0, 1) and high - low + 1 == len(values) and all(map(float.is_integer, values)):
        return
    raise GahneError(
        f"The labels are {len(values):,} different numbers from {low:g} to {high:g}, which looks "
        "like a quantity and not like classes. Say what they are with `task`: set `task: "
        "regression` to predict the number, or `task: classification` if each number is a class."
    )
