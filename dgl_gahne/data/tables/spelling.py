"""Values that look the same, or nearly so."""

import unicodedata
from collections.abc import Iterable
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.data.tables.patterns import matching


def normalise(texts: pa.Array, form: Literal["NFC", "NFKC"] = "NFC") -> pa.Array:
    """One spelling for an accent, which macOS stores apart from its letter."""
    foreign = pc.invert(pc.string_is_ascii(texts))
    if not foreign.true_count:
        return texts
    spelled = [unicodedata.normalize(form, text) for text in texts.filter(foreign).to_pylist()]
    return pc.replace_with_mask(texts, foreign, pa.array(spelled, texts.type))


def examples(values: Iterable[object]) -> str:
    first = list(islice(values, 6))
    return ", ".join([repr(str(value)[:60]) for value in first[:5]] + ["..."] * len(first[5:]))


def doubts(values: pa.Array, what: str) -> list[str]:
    """Notes on distinct `values` that may not be meant as they are read."""
    notes = []
    keys = pc.utf8_lower(normalise(values, "NFKC"))
    keys = pc.replace_substring_regex(keys, r"\.0*$", "")
    if not keys.equals(values):
        codes = keys.dictionary_encode().indices.to_numpy()
        alike = np.flatnonzero(np.bincount(codes)[codes] > 1)
        if len(alike):
            shown = examples(values.take(alike[np.argsort(codes[alike], kind="stable")]))
            notes.append(
                f"{what}: {len(alike):,} differ only in letter case, character width or a final "
                f"'.' or '.0', and are kept apart: {shown}"
            )
    if len(lists := values.filter(matching(values, r"\||^\[.*,.*\]$"))):
        notes.append(
            f"{what}: {len(lists):,} look like lists but are read whole, as no `list_separator` "
            f"splits them: {examples(lists)}"
        )
    return notes
