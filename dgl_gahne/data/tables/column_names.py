"""Matching the columns that a config names to those that a file has."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from dgl_gahne.errors import GahneError, suggest


class MissingColumnError(GahneError):
    """A table lacks a column that the config names, or a database lacks the table."""


def fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def matches(columns: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """Where each column is among `names`: as spelled, or else in any letter case and spacing."""
    exact, folded = defaultdict(list), defaultdict(list)
    for position, name in enumerate(names):
        exact[name.strip()].append(position)
        folded[fold(name)].append(position)
    return [exact[column] or folded[fold(column)] for column in columns]


def locate(columns: Sequence[str], names: Sequence[str], table: str, hint: str = "") -> list[int]:
    """The position of each of `columns` in a file whose columns are `names`."""
    positions = []
    for column, found in zip(columns, matches(columns, names), strict=True):
        if not found:
            offer = suggest(column, [name.strip()[:60] for name in names[:100]])
            raise MissingColumnError(f"{table} has no column '{column}'. {offer} {hint}".strip())
        if len(found) > 1:
            raise GahneError(
                f"{table} has {len(found)} columns named '{column}'. Rename all but one."
            )
        positions.append(found[0])
    return positions


def locate_by_position(columns: Sequence[str], width: int, table: str) -> list[int]:
    names = [str(position) for position in range(width)]
    hint = "Without a header, columns go by position, from 0, as the first row has them."
    return locate(columns, names, table, hint)
