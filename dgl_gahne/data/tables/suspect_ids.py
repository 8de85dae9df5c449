"""Ids that an export made up, and that would join unrelated edges in one node."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dgl_gahne.data.tables.column import Items
from dgl_gahne.data.tables.patterns import matching
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import Relation

# Narrower than NO_VALUE, which also takes in ids such as "nat" and "#python".
_PLACEHOLDER = r"(?i)^(#?n/?a|<na>|nan|\(?null\)?|none|undefined|\\N|[-?.]|#[a-z/0]+[!?])$"
# Spreadsheets turn to this notation at twelve digits.
_ROUNDED = r"^-?\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$"
_LONG_INTEGER = r"^-?\d{10,}$"
_NOTED = 5  # ids of a type


def refuse_rounded(mentions: Sequence[Items]) -> None:
    """`mentions` are columns of ids of one type."""
    for items in mentions:
        rounded = matching(items.values, _ROUNDED)
        if not rounded.any():
            continue
        uses = np.flatnonzero(rounded[items.codes])
        if len(uses) > rounded.sum() or any(
            matching(each.values, _LONG_INTEGER).any() for each in mentions
        ):
            raise GahneError(
                f"{items.place(uses[0])}: the id {items.value(uses[0])!r} is a long number rounded "
                "into scientific notation, as a spreadsheet does, so different ids have become "
                f"one. Cells like it: {len(uses):,}. Export the file again from its source, with "
                "the ids as text."
            )


def suspect_id_notes(node_type: str, ids: pa.Array, relations: list[Relation]) -> list[str]:
    """Such ids stay nodes: NA is also Namibia, and Null a surname."""
    suspects = np.flatnonzero(matching(ids, f"{_PLACEHOLDER}|{_ROUNDED}"))
    if not len(suspects):
        return []
    degrees = np.zeros(len(ids), np.int64)
    for relation in relations:
        for end_type, ends in (relation.src_type, relation.src), (relation.dst_type, relation.dst):
            if end_type == node_type:
                degrees += np.bincount(ends, minlength=len(ids))
    busiest = suspects[np.argsort(-degrees[suspects], kind="stable")[:_NOTED]]
    shown = ", ".join(f"'{ids[node]}' ({degrees[node]:,} edges)" for node in busiest)
    return [
        f"{node_type} ids: {len(suspects):,} look like a missing or rounded value, and each is "
        f"read as one node: {shown}. Only an empty cell means no id"
    ]
