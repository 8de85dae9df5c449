"""Which of a table's columns are worth trying as features."""

import re
from collections.abc import Collection

import numpy as np

from dgl_gahne.config.tables import Feature
from dgl_gahne.data.tables.column import Column
from dgl_gahne.data.tables.encoders import column_encoder
from dgl_gahne.data.tables.kinds import infer_kind
from dgl_gahne.data.tables.table import Table
from dgl_gahne.errors import GahneError

_SECRET = r"pass(word|wd)|secret|token|salt|api key"


def words(name: str) -> list[str]:
    """The parts of a name such as `SupportRepId` or `support_rep_id`, in small letters."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def names_an_id(name: str) -> bool:
    return words(name)[-1:] in (["id"], ["key"], ["uuid"])


def _judge(column: Column) -> str:
    """The column's kind. Raises with the reason if it would not help."""
    feature, name = Feature.model_validate({"column": column.name}), " ".join(words(column.name))
    if re.search(rf"\b({_SECRET})\b", name):
        raise GahneError("may be secret")
    if names_an_id(column.name) or re.fullmatch(r"unnamed \d+|index|split( .*)?", name):
        raise GahneError("is bookkeeping")
    if "binary" in str(column.cells.type):
        raise GahneError("holds bytes")
    try:
        kind = infer_kind(feature, column)
        if kind == "number" and re.search(r"\b(zip|postal|postcode|phone|fax|code)\b", name):
            kind = "category"
        if kind not in ("category", "text"):
            column_encoder(kind, feature, column, False, None)
        values = column.items()
    except GahneError as error:
        raise GahneError("has cells that need a setting") from error
    gaps = len(np.unique(values.rows)) < len(column)
    if len(values.values) + gaps < 2:
        raise GahneError("is constant")
    if kind == "category" and len(values.values) > max(0.9 * len(values.codes), 10):
        raise GahneError("hardly repeats")
    return kind


def pick_features(table: Table, used: Collection[str]) -> tuple[list[dict[str, str]], str]:
    """Entries for the columns that are not `used`, and a sentence on those that are left out.

    The kinds are written down, so that rows beyond the sample cannot change them.
    """
    features, unused = [], []
    for name, column in table.items():
        if name not in used:
            try:
                features.append({"column": name, "kind": _judge(column)})
            except GahneError as reason:
                unused.append(f"{name} {reason}")
    kinds = ", ".join(f"{each['column']} ({each['kind']})" for each in features)
    return features, f"Features: {kinds or 'none'}." + f" Left out: {', '.join(unused)}." * bool(
        unused
    )
