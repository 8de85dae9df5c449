"""What each node type feeds into the first layer.

X is block-diagonal, with a block (a "space") for each type that has features of its own. A type
without features borrows spaces, as the mean over its neighbours, or has learned rows. The structure
is one more space, which all types share.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dgl_gahne.errors import GahneError
from dgl_gahne.graph.schema import Schema


def feature_routes(schema: Schema, widths: Sequence[int]) -> dict[int, list[int]]:
    """For each featureless type with a path to features, the edge types that bring them.

    Features spread outwards one relation at a time, and the result is in that order.
    """
    reached = {node_type for node_type, width in enumerate(widths) if width}
    etypes_by_type: dict[int, list[int]] = {}
    while True:
        wave: dict[int, list[int]] = {}
        for index, etype in enumerate(schema.etypes):
            if etype.src in reached and etype.dst not in reached:
                wave.setdefault(etype.dst, []).append(index)
        if not wave:
            return etypes_by_type
        etypes_by_type |= wave
        reached |= set(wave)


@dataclass(frozen=True)
class InputPlan:
    """Which feature spaces each node type has a vector in, and which types learn rows."""

    widths: tuple[int, ...]  # of each type's own features, 0 without; a space is named by its type
    spaces: tuple[tuple[int, ...], ...]  # the spaces in which each type has a vector
    also_learned: tuple[int, ...] = ()  # types that learn rows beside their features
    timed: bool = False  # whether the shared space holds degrees and ages, and not the structure

    @classmethod
    def of(cls, schema: Schema, widths: Sequence[int], borrow: bool) -> "InputPlan":
        spaces = [{node_type} if width else set() for node_type, width in enumerate(widths)]
        if borrow:
            for node_type, etypes in feature_routes(schema, widths).items():
                spaces[node_type] = set().union(*(spaces[schema.etypes[a].src] for a in etypes))
        return cls(tuple(widths), tuple(tuple(sorted(owned)) for owned in spaces))

    @classmethod
    def of_widths(cls, schema: Schema, widths: int | Mapping[str, int]) -> "InputPlan":
        """One width is one space for all types. A type that a mapping leaves out has no input."""
        types = len(schema.node_types)
        if min(widths.values(), default=0) < 1 if isinstance(widths, Mapping) else widths < 1:
            raise GahneError("Give an input width of 1 or more for at least one node type.")
        if not isinstance(widths, Mapping):
            return cls((widths, *[0] * (types - 1)), ((0,),) * types)
        by_number = {schema.type_number(name): width for name, width in widths.items()}
        return cls.of(schema, [by_number.get(t, 0) for t in range(types)], borrow=False)

    def with_structure(self, width: int) -> "InputPlan":
        last = len(self.spaces)
        spaces = tuple((*own, last) for own in self.spaces)
        return InputPlan((*self.widths, width), spaces, self.also_learned)

    @property
    def has_structure(self) -> bool:
        return len(self.widths) > len(self.spaces) and not self.timed

    @property
    def has_fixed(self) -> bool:
        return any(self.widths)

    def is_learned(self, node_type: int) -> bool:
        return not self.spaces[node_type] or node_type in self.also_learned

    @property
    def has_learned(self) -> bool:
        return not all(self.spaces) or bool(self.also_learned)

    def channel_spaces(self, schema: Schema) -> list[list[int]]:
        """The spaces that P_t X spans, for each channel."""
        spaces: list[set[int]] = [set() for _ in schema.channels]
        for etype in schema.etypes:
            spaces[etype.channel].update(self.spaces[etype.dst])
        return [sorted(found) for found in spaces]

    def whole_spaces(self, schema: Schema) -> list[list[int]]:
        """The spaces that the whole graph's P X spans, for each node type."""
        spaces = [set(own) for own in self.spaces]
        for etype in schema.etypes:
            spaces[etype.dst].update(self.spaces[etype.src])
        return [sorted(found) for found in spaces]

    def width(self, spaces: Sequence[int]) -> int:
        return sum(self.widths[space] for space in spaces)
