"""A config in the making, whose every entry carries the reason for it."""

import math
import textwrap
from dataclasses import dataclass, field
from typing import Any

import yaml

Entry = dict[str, Any]


def _flow(value: Any) -> str:
    """On one line, and quoted so that any name stays text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    style = None if value.isprintable() else '"'
    return yaml.safe_dump(
        [value], default_flow_style=True, default_style=style, allow_unicode=True, width=math.inf
    ).strip()[1:-1]


def _comment(text: str, indent: int) -> list[str]:
    margin = " " * indent + "# "
    text = "".join(c if c.isprintable() else " " for c in text)
    return textwrap.wrap(text, 100, initial_indent=margin, subsequent_indent=margin)


def _block(entry: Entry, indent: int, first: str = "") -> list[str]:
    lines = []
    for key, value in entry.items():
        if isinstance(value, list):
            lines += [f"{' ' * indent}{key}:", *(f"{' ' * indent}  - {_flow(v)}" for v in value)]
        else:
            lines.append(f"{' ' * indent}{key}: {_flow(value)}")
    return [" " * (indent - len(first)) + first + lines[0].lstrip(), *lines[1:]]


@dataclass
class Draft:
    """The `data` section."""

    settings: Entry
    nodes: dict[str, tuple[Entry, str]] = field(default_factory=dict)
    edges: list[tuple[Entry, str]] = field(default_factory=list)
    labels: tuple[Entry, str] | None = None
    left_out: list[str] = field(default_factory=list)

    def add_edge(self, name: str, table: Entry, ends: list[tuple[str, str]], reason: str) -> Entry:
        """`ends` are two pairs of a type and a column. Each relation gets a name of its own."""
        taken = {entry["name"] for entry, _ in self.edges}
        names = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 2)))
        src, dst = ({"type": node_type, "column": column} for node_type, column in ends)
        entry = {"name": next(n for n in names if n not in taken), **table, "src": src, "dst": dst}
        self.edges.append((entry, reason))
        return entry

    def guesses(self) -> list[str]:
        lines = [f"  nodes    {name}: {reason}" for name, (_, reason) in self.nodes.items()]
        for entry, reason in self.edges:
            ends = entry["src"]["type"], entry["dst"]["type"]
            lines.append(f"  edges    {ends[0]} -{entry['name']}- {ends[1]}: {reason}")
        lines.append(
            f"  labels   {self.labels[1] if self.labels else 'none, so it trains on links'}"
        )
        return lines + [f"  unused   {each}" for each in self.left_out]

    def as_yaml(self) -> str:
        lines = ["# Written by `gahne init`. Each comment says what was guessed: check it."]
        lines += ["data:", *_block(self.settings, 2), *["  nodes:"] * bool(self.nodes)]
        for name, (entry, reason) in self.nodes.items():
            lines += [*_comment(reason, 4), f"    {_flow(name)}:", *_block(entry, 6)]
        lines.append("  edges:")
        for entry, reason in self.edges:
            lines += [*_comment(reason, 4), *_block(entry, 6, "- ")]
        if self.labels:
            lines += [*_comment(self.labels[1], 2), "  labels:", *_block(self.labels[0], 4)]
        else:
            lines += [
                "  # Without labels, the model trains on links. To predict a column, take it out",
                "  # of `features`, and name its table here as the entries above do:",
                "  # labels: {file: FILE, type: TYPE, id: COLUMN, column: COLUMN}",
            ]
        for each in self.left_out:
            lines += _comment(f"Unused: {each}", 2)
        return "\n".join(lines) + "\n"
