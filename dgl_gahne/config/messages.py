"""Turns pydantic's errors into one line for each mistaken key."""

import re
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from dgl_gahne.config.schema import Config, DataConfig
from dgl_gahne.errors import suggest

_SOURCES = {
    get_args(section.model_fields["source"].annotation)[0]: section
    for section in get_args(DataConfig)
}


def _is_section(annotation: Any) -> bool:
    plain_class = isinstance(annotation, type) and get_origin(annotation) is None
    return plain_class and issubclass(annotation, BaseModel)


def _step_into(annotation: Any, part: str | int) -> Any:
    """The annotation of `part` inside `annotation`; None if `part` only names a union's member."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if _is_section(annotation):
        field = annotation.model_fields.get(part)
        return field.annotation if field else Any
    if origin is list:
        return arguments[0] if isinstance(part, int) else None
    if origin is dict:
        return arguments[1]
    return next(filter(None, (_step_into(member, part) for member in arguments)), None)


def _keys_of(annotation: Any) -> list[str]:
    if _is_section(annotation):
        return list(annotation.model_fields)
    return [key for member in get_args(annotation) for key in _keys_of(member)]


def _locate(location: tuple[str | int, ...]) -> tuple[str, list[str]]:
    """The key path as the user wrote it, and the keys that are valid in its place."""
    annotation: Any = Config
    parent: Any = Config
    path: list[str] = []
    for part in location:
        if annotation == DataConfig and part in _SOURCES:
            annotation = _SOURCES[part]
        elif (inner := _step_into(annotation, part)) is not None:
            parent, annotation = annotation, inner
            path.append(str(part))
    return ".".join(path), _keys_of(parent)


def explain(error: ValidationError) -> str:
    lines: list[str] = []
    expected: dict[str, list[str]] = {}  # a union reports each of its members
    found: dict[str, Any] = {}
    for problem in error.errors():
        path, valid_keys = _locate(problem["loc"])
        if problem["type"] == "extra_forbidden":
            lines.append(f"{path}: unknown key. {suggest(str(problem['loc'][-1]), valid_keys)}")
        elif problem["type"] == "missing":
            lines.append(f"{path}: this key is required.")
        elif problem["type"] == "union_tag_invalid":
            source = str(problem["input"]["source"])
            lines.append(f"data.source: unknown source '{source}'. {suggest(source, _SOURCES)}")
        elif problem["type"] == "value_error":
            cause = problem["msg"].removeprefix("Value error, ")
            lines.append(f"{path}: {cause}" if path else cause)
        else:
            wanted = problem["msg"].removeprefix("Input should be ").split(", unable to parse")[0]
            if problem["type"] in ("model_type", "model_attributes_type", "dict_type"):
                wanted = "keys and values"
            expected.setdefault(path, []).append(wanted)
            found[path] = problem["input"]
    for path, options in expected.items():
        shown = re.sub(r"://.*", "://...", f"{found[path]!r:.80}")  # it may hold a password
        lines.append(f"{path}: expected {' or '.join(options)}, found {shown}.")
    return "The config is not valid:\n" + "\n".join(f"  {line}" for line in lines)
