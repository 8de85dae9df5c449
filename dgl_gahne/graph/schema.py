"""The types and channels of a graph, without its nodes. A trained model fits one schema."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dgl_gahne.errors import GahneError, suggest

Direction = Literal["both", "forward", "backward"]


def is_directed(relation: str, directed: Collection[str]) -> bool:
    """`directed` is `data.directed`: some names, or the word "all"."""
    return directed == "all" or relation in directed


@dataclass(frozen=True)
class Channel:
    """A relation together with its reverse, or one direction of a same-type relation."""

    src_type: str
    relation: str
    dst_type: str
    direction: Direction = "both"

    def __str__(self) -> str:
        left = "<" if self.direction == "backward" else "-"
        right = ">" if self.direction == "forward" else "-"
        return f"{self.src_type} {left}{self.relation}{right} {self.dst_type}"


@dataclass(frozen=True)
class EdgeType:
    """The edges of one channel that lead into one node type. Types and channels are numbers."""

    channel: int
    src: int
    dst: int
    reverse: int  # the edge type of the same channel that leads into `src`


@dataclass(frozen=True)
class Schema:
    """Node types and channels, each numbered by its position here."""

    node_types: tuple[str, ...]
    channels: tuple[Channel, ...]

    @classmethod
    def of(
        cls,
        node_types: Iterable[str],
        relations: Iterable[tuple[str, str, str]],
        directed: Collection[str] = (),
    ) -> "Schema":
        channels: list[Channel] = []
        for src, name, dst in relations:
            if src == dst and is_directed(name, directed):
                channels += [
                    Channel(src, name, dst, "forward"),
                    Channel(src, name, dst, "backward"),
                ]
            else:
                channels.append(Channel(src, name, dst))
        same_type = [c.relation for c in channels if c.src_type == c.dst_type]
        for name in set(() if directed == "all" else directed) - set(same_type):
            raise GahneError(
                f"data.directed: '{name}' is not a relation within one node type. "
                + suggest(name, same_type)
            )
        return cls(tuple(node_types), tuple(channels))

    @cached_property
    def etypes(self) -> tuple[EdgeType, ...]:
        """Ordered by channel, then by the type they lead into."""
        etypes: list[EdgeType] = []
        for index, channel in enumerate(self.channels):
            low, high = sorted(map(self.node_types.index, (channel.src_type, channel.dst_type)))
            first = len(etypes)
            if low == high:
                etypes.append(EdgeType(index, low, low, first))
            else:
                etypes += [EdgeType(index, high, low, first + 1), EdgeType(index, low, high, first)]
        return tuple(etypes)

    @cached_property
    def relation_of(self) -> tuple[int, ...]:
        """For each channel, the first channel of its relation, which stands for the relation."""
        return tuple(i - (c.direction == "backward") for i, c in enumerate(self.channels))

    @cached_property
    def _first_etypes(self) -> dict[int, int]:
        return {etype.channel: index for index, etype in reversed(list(enumerate(self.etypes)))}

    def etype_of(self, channel: int) -> int:
        """The channel's edge type that leads into its relation's destination type."""
        first = self._first_etypes[channel]
        return first + (self.node_types[self.etypes[first].dst] != self.channels[channel].dst_type)

    def opposite(self, etype: int) -> int:
        """The edge type that holds the same edges the other way round."""
        direction = self.channels[self.etypes[etype].channel].direction
        return {"both": self.etypes[etype].reverse, "forward": etype + 1, "backward": etype - 1}[
            direction
        ]

    def ends_of(self, channels: Collection[int]) -> list[int]:
        return sorted({etype.dst for etype in self.etypes if etype.channel in channels})

    def type_number(self, name: str) -> int:
        if name not in self.node_types:
            raise GahneError(f"There is no node type '{name}'. {suggest(name, self.node_types)}")
        return self.node_types.index(name)

    def channels_named(self, name: str, key: str) -> list[int]:
        """By their relation's name or their own. `key` is the setting that asks."""
        if found := [t for t, c in enumerate(self.channels) if name in (c.relation, str(c))]:
            return found
        names = [str(c) if " " in name else c.relation for c in self.channels]
        raise GahneError(f"{key}: there is no channel '{name}'. {suggest(name, names)}")

    def channel_number(self, name: str) -> int:
        if len(found := self.channels_named(name, "model.channel")) > 1:
            names = ", ".join(f"'{self.channels[t]}'" for t in found)
            raise GahneError(f"model.channel: '{name}' fits several channels. Choose from {names}.")
        return found[0]
