"""Numbering the nodes of a type, and looking ids up among them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gahne.data.tables.column import Items
from dgl_gahne.data.tables.spelling import examples, normalise
from dgl_gahne.errors import GahneError


def distinct(ids: pa.Array) -> pa.Array:
    """Each id once, as it is first spelled."""
    keys = normalise(ids)
    if keys is ids:
        return ids.unique()
    return ids.take(pc.index_in(keys.unique(), keys))


def positions(wanted: pa.Array, known: pa.Array) -> np.ndarray:
    """Where each of `wanted` first is among `known`, or -1."""
    return pc.index_in(normalise(wanted), normalise(known)).fill_null(-1).to_numpy()


def collect(mentions: list[pa.Array]) -> pa.Array:
    """The ids of a type that has no table: shorter first, so that integers are in their order."""
    ids = distinct(pa.concat_arrays(mentions))
    keys = pa.table({"length": pc.binary_length(ids), "id": ids})
    return ids.take(pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]))


def with_unknown(
    node_type: str, ids: pa.Array, mentions: list[Items], notes: list[str]
) -> pa.Array:
    """A table's `ids`, and after them those that only `mentions` have."""
    lacking = (each.values.filter(positions(each.values, ids) < 0) for each in mentions)
    unknown = collect([ids[:0], *lacking])
    if len(unknown):
        notes.append(
            f"{len(unknown):,} ids are not in the table of {node_type}, and are added as nodes "
            f"without features: {examples(unknown)}"
        )
    return pa.concat_arrays([ids, unknown])


@dataclass(frozen=True)
class NodeIndex:
    """Numbers the ids of one node type."""

    node_type: str
    ids: pa.Array  # distinct; a node's number is its position
    drop_unknown: bool
    notes: list[str]
    added: int = 0  # the last nodes, which the type's table lacks

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, items: Items, what: str) -> np.ndarray:
        """[items] node numbers; -1 for an unknown id where those are dropped."""
        found = positions(items.values, self.ids)
        numbers = found[items.codes]
        if (found >= 0).all():
            return numbers
        unknown = items.values.filter(found < 0)
        summary = (
            f"{what}: {len(unknown):,} ids, used {np.count_nonzero(numbers < 0):,} times, are not "
            f"among the {self.node_type} nodes: {examples(unknown)}"
        )
        if not self.drop_unknown:
            raise GahneError(
                f"{summary}. The first is at {items.place(int(numbers.argmin()))}. The known ids "
                f"look like {examples(self.ids) or 'nothing: there are none'}. Correct or add "
                "them, or set `data.unknown_ids` to `add` to keep them as nodes without features, "
                "or to `drop` to leave them out."
            )
        self.notes.append(f"{summary} (left out)")
        return numbers
