"""Writes config.md from the schema: `python docs/write_config.py`. A test keeps the two in step."""

import json
from collections.abc import Iterator
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from dgl_gahne.config.base import DataSection
from dgl_gahne.config.schema import Config
from dgl_gahne.config.sources import CollectionData, OgbData, SyntheticData, TuData
from dgl_gahne.config.tables import TableFile, TablesData

PAGE = Path(__file__).with_name("config.md")
INTRODUCTION = """# Config reference

<!-- Written by docs/write_config.py from the schema. -->

A config is a YAML file in which only `data` is required. Any key can be overridden on the command
line, as in `train.epochs=10`, `sampling.fanout=[25,10]` or `data.edges.0.file=other.csv`.
An unknown key or a bad value is reported before any work starts. [tables.md](tables.md),
[ogb.md](ogb.md) and [graph2vec.md](graph2vec.md) explain the data sources, and
[model.md](model.md) the model.
"""
WORDS = {int: "integer", float: "number", str: "text", bool: "true, false", Path: "path"}


def is_section(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def values_of(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in arguments)
    if origin is Annotated:
        return values_of(arguments[0])
    if origin in (list, dict):
        return f"{'list' if origin is list else 'map'} of {values_of(arguments[-1])}"
    if arguments:
        return ", ".join(values_of(member) for member in arguments if member is not NoneType)
    return "keys" if is_section(annotation) else WORDS[annotation]


def sections_in(annotation: Any, path: str) -> Iterator[tuple[str, Any]]:
    if is_section(annotation):
        yield path, annotation
    step = {list: ".N", dict: ".NAME"}.get(get_origin(annotation), "")
    for member in get_args(annotation):
        yield from sections_in(member, path + step)


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.json_schema_extra:
        return "`auto`"
    if field.default is None or isinstance(field.default, BaseModel):
        return ""
    return f"`{json.dumps(field.default).replace(chr(34), '')}`"


def rows(section: Any, prefix: str, nested: bool = True) -> Iterator[str]:
    for name, field in section.model_fields.items():
        if name not in section.__annotations__:  # inherited, and listed once for all heirs
            continue
        cells = [f"`{prefix}{name}`", values_of(field.annotation), default_of(field)]
        text = " | ".join(cell.replace("|", r"\|") for cell in [*cells, field.description])
        yield f"| {text} |"
        for path, inner in sections_in(field.annotation, prefix + name) if nested else ():
            yield from rows(inner, f"{path}.")


def page() -> str:
    tables = {
        "Top level": (row for row in rows(Config, "", nested=False) if "| keys" not in row),
        **{
            name: rows(field.annotation, f"{name}.")
            for name, field in Config.model_fields.items()
            if is_section(field.annotation)
        },
        "data, for every source": rows(DataSection, "data."),
        "data, from tables": rows(TablesData, "data."),
        "data, a collection from tables": rows(CollectionData, "data."),
        "data, a collection in the TU format": rows(TuData, "data."),
        "In each table of data.nodes, data.edges and data.labels": rows(TableFile, ""),
        "data, from OGB": rows(OgbData, "data."),
        "data, generated": rows(SyntheticData, "data."),
    }
    header = "| Key | Values | Default | Meaning |\n| --- | --- | --- | --- |"
    parts = ["\n".join([f"## {title}\n", header, *lines, ""]) for title, lines in tables.items()]
    return "\n".join([INTRODUCTION, *parts])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
