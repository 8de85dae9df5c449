"""A graph from tables that declare no keys, by their columns' names and the ids that they share."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from dgl_gahne.data.guessing.draft import Draft, Entry
from dgl_gahne.data.guessing.features import names_an_id, pick_features, words
from dgl_gahne.data.tables.column import Column
from dgl_gahne.data.tables.ids import positions
from dgl_gahne.data.tables.patterns import matching
from dgl_gahne.data.tables.table import Table
from dgl_gahne.errors import GahneError

_ENDS = {"src", "dst", "source", "target", "from", "to", "head", "tail", "parent", "child"}
_WEIGHTS = {"weight", "count"}
_TRAINING = {"train", "training"}
_PARTS = _TRAINING | {"val", "valid", "validation", "dev", "test"}


def _subject(name: str) -> str:
    """What a table or column is about: `paper` for `papers`, `PaperId` and `paper_id`."""
    parts = words(name)[: -1 if names_an_id(name) else None]
    return "_".join(re.sub(r"(?<=ss)es$|(?<!s)s$", "", re.sub("ies$", "y", p)) for p in parts)


def _ids(column: Column) -> pa.Array | None:
    """Its distinct values, or None if they cannot be ids."""
    try:
        values = column.items().values
    except GahneError:
        return None
    sample = values[:1000]
    return None if not len(values) or matching(sample, r"^-?\d*[.,]\d+$|.{200}").any() else values


def _are_numbers(values: pa.Array) -> bool:
    return bool(matching(values[:1000], r"^-?\d+$").mean() > 0.5)


def _share(values: pa.Array, among: pa.Array) -> float:
    return float((positions(values, among) >= 0).mean())


@dataclass
class Found:
    """A table of the source."""

    name: str
    entry: Entry
    columns: Table
    key: str | None = None
    links: dict[str, tuple[str, str]] = field(default_factory=dict)  # column: node type and reason

    @cached_property
    def ids(self) -> dict[str, pa.Array]:
        found = {name: _ids(column) for name, column in self.columns.items()}
        return {name: values for name, values in found.items() if values is not None}

    def is_unique(self, name: str) -> bool:
        return name in self.ids and len(self.ids[name]) == len(self.columns[name])

    @property
    def holds_labels(self) -> bool:
        return [w for w in _subject(self.name).split("_") if w not in _PARTS][-1:] == ["label"]


def _own_key(table: Found, tables: list[Found]) -> str | None:
    """A unique column, unless its name or its values say that it belongs to another table."""
    unique = [name for name in table.columns if table.is_unique(name)]
    if named := [name for name in unique if _subject(name) in ("", _subject(table.name))]:
        return named[0]
    first, others = next(iter(table.columns)), [each for each in tables if each is not table]
    if first not in unique or _ENDS & set(words(first)):
        return None
    for other in others:
        theirs = next(iter(other.columns))
        if _subject(first) == _subject(other.name):
            return None
        if other.is_unique(theirs) and len(other.ids[theirs]) > len(table.ids[first]):
            alike = words(first) == words(theirs) or not _are_numbers(table.ids[first])
            if alike and _share(table.ids[first], other.ids[theirs]) >= 0.9:
                return None
    # Two columns of ids are edges, even if no row repeats the first.
    pair = len(table.columns) == 2 and all(map(names_an_id, table.columns))
    return None if pair else first


def _link(table: Found, name: str, keyed: list[Found], draft: Draft) -> None:
    """Small integers are among any table's ids by chance, so they also need a telling name."""
    values, subject, candidates = table.ids[name], _subject(name), []
    points = names_an_id(name) or bool(_ENDS & set(words(name)))
    for other in keyed:
        assert other.key is not None
        subjects = {_subject(other.name), _subject(other.key)} - {""}
        exact = subject in subjects and (points or not _are_numbers(values) or not table.key)
        near = points and any(f"_{each}_" in f"_{subject}_" for each in subjects)
        # A name such as `venue_id` tells that the ids are of something else.
        unnamed = not subject or bool(_ENDS & set(words(name))) or not names_an_id(name)
        by_values = (unnamed and (points or not table.key)) or (
            not _are_numbers(values) and len(values) > 2
        )
        if name.casefold() in _WEIGHTS or not (exact or near or by_values):
            continue
        share = _share(values, other.ids[other.key])
        if share >= (0.5 if exact or near else 0.9):
            candidates.append((exact, near, share, -len(other.ids[other.key]), other.name))
    if candidates:
        *_, share, _, target = max(candidates)
        table.links[name] = (
            target,
            f"{int(100 * share)}% of the values of {name} are ids of {target}",
        )
        if share < 1:
            draft.settings["unknown_ids"] = "add"


def _add_unlisted(table: Found, unlisted: dict[str, list[pa.Array]]) -> None:
    """Columns of ids that no table lists are node types too."""
    spare = [name for name in table.ids if name != table.key and name not in table.links]
    ends = [name for name in spare if names_an_id(name) or _ENDS & set(words(name))]
    if not table.key and len(table.columns) <= 4:  # the first two columns of an edge list
        first_two = [name for name in list(table.columns)[:2] if name in spare]
        ends += [name for name in first_two if name not in ends][
            : max(2 - len(table.links) - len(ends), 0)
        ]
    for name in ends:
        values = table.ids[name]
        if table.key and table.is_unique(name):
            continue  # another system's id for the same row
        plain = "_".join(w for w in words(_subject(name).rstrip("0123456789")) if w not in _ENDS)
        shared = (
            node_type
            for node_type, seen in unlisted.items()
            if not _are_numbers(values) and any(_share(values, each) >= 0.3 for each in seen)
        )
        fallback = _subject(name) if table.key else "node"
        node_type = plain if plain in unlisted else next(shared, plain or fallback or "node")
        unlisted.setdefault(node_type, []).append(values)
        table.links[name] = node_type, f"{name} holds ids that no table lists"


def _choose_labels(tables: list[Found], draft: Draft) -> Found | None:
    """The only table of labels, or else the one for training."""
    found = [table for table in tables if table.holds_labels]
    chosen = [each for each in found if len(found) == 1 or _TRAINING & set(words(each.name))]
    choice = chosen[0] if len(chosen) == 1 else None
    advice = f"only {choice.name} is used" if choice else "none is chosen: name one under `labels`"
    draft.left_out += [
        f"{each.name} is one of {len(found)} tables of labels, and {advice}"
        for each in found
        if each is not choice
    ]
    return choice


def _drop_label_copies(tables: list[Found], labels: Entry, draft: Draft) -> None:
    """A column that repeats the labels would give them away, as a feature or as a relation."""
    for table in tables:
        extended = table.links.get(table.key or "", ("", ""))[0]  # the type whose rows it adds to
        if not table.key or labels["type"] not in (table.name, extended):
            continue
        for name in list(table.columns):
            if name != table.key and words(name) == words(labels["column"]):
                del table.columns[name]
                table.links.pop(name, None)
                draft.left_out.append(f"{name} of {table.name} has the name of the labels")


def _add_labels(table: Found, unlisted: dict[str, list[pa.Array]], draft: Draft) -> None:
    if not table.links and table.ids:
        first, values = next(iter(table.ids.items()))
        for node_type, seen in unlisted.items():
            if _subject(first) in ("", node_type) and _share(values, pa.concat_arrays(seen)) > 0.5:
                table.links[first] = node_type, f"most values of {first} are ids of {node_type}"
    key = next(iter(table.links), None)
    rest = [name for name in table.columns if name != key and name.casefold() != "split"]
    if key is None or len(rest) != 1:
        draft.left_out.append(f"{table.name} may hold labels: name its column under `labels`")
        return
    node_type, reason = table.links[key]
    entry = table.entry | {"type": node_type, "id": key, "column": rest[0]}
    draft.labels = entry, f"{rest[0]} of {node_type}, as the table is named {table.name}; {reason}"
    if split := [name for name in table.columns if name.casefold() == "split"]:
        draft.settings["split"] = {"column": split[0]}


def _add_edges(table: Found, draft: Draft) -> None:
    links = [(node_type, column, why) for column, (node_type, why) in table.links.items()]
    links.sort(key=lambda link: list(table.columns).index(link[1]))
    if table.key:
        first = table.name, table.key, ""
    elif len(links) > 1:
        first, *links = links
    else:
        draft.left_out.append(f"{table.name} has no column of its own ids, and joins no two types")
        return
    for node_type, column, reason in links:
        name = table.name if len(links) == 1 and not table.key else f"{table.name}_{column}"
        reason = "; ".join(filter(None, [first[2], reason]))
        entry = draft.add_edge(name, table.entry, [first[:2], (node_type, column)], reason)
        for weight in (n for n in table.columns if n.casefold() in _WEIGHTS and not table.key):
            with suppress(GahneError):
                if (table.columns[weight].numbers() > 0).all():
                    entry["weight"] = weight


def from_overlaps(tables: list[Found], draft: Draft) -> None:
    for table in tables:
        table.key = None if table.holds_labels else _own_key(table, tables)
    keyed, unlisted = [table for table in tables if table.key], dict[str, list[pa.Array]]()
    for table in tables:
        for name in list(table.ids)[: 1 if table.holds_labels else None]:
            if name != table.key:
                _link(table, name, keyed, draft)
    for table in tables:
        first = next(iter(table.columns))
        if table.holds_labels:
            continue
        if list(table.links) == [first] and table.is_unique(first) and len(table.columns) > 2:
            table.key = table.key or first  # more about the rows of another table
        _add_unlisted(table, unlisted)
    if labelling := _choose_labels(tables, draft):
        _add_labels(labelling, unlisted, draft)
    if draft.labels:
        _drop_label_copies(tables, draft.labels[0], draft)
    for table in tables:
        if table.key:
            features, account = pick_features(table.columns, [table.key, *table.links])
            entry = table.entry | {"id": table.key} | ({"features": features} if features else {})
            draft.nodes[table.name] = (
                entry,
                f"a node for each row, as {table.key} is unique. {account}",
            )
        if not table.holds_labels:
            _add_edges(table, draft)
    if clash := [name for name in unlisted if name in draft.nodes]:
        draft.settings["unknown_ids"] = "add"
        draft.left_out.append(
            f"few ids of {clash[0]} in other tables are among its own: check them"
        )
