"""From a YAML file and `key.path=value` overrides to a checked Config."""

import copy
import json
import re
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from dgl_gahne.config.messages import explain
from dgl_gahne.config.schema import Config
from dgl_gahne.config.sources import CollectionSection
from dgl_gahne.config.tables import TablesData
from dgl_gahne.config.upgrades import flatten, nest, upgraded
from dgl_gahne.errors import GahneError

_MAX_CONFIG_BYTES = 1 << 20
_MAX_DEPTH, _MAX_VALUES = 32, 250_000
RUN_CONFIG, RUN_RECORD = "config.yaml", "run.json"
REMARK = "# This file trains the run in its own folder, unless you set `output`.\n"
PATH_KEYS = ("data.root", "data.cache", "train.start_from", "output")


class _TooLargeError(yaml.MarkedYAMLError):
    """The text is past a config's limits."""


class _Loader(yaml.SafeLoader):
    """Reads plain words and numbers as text, and lets the schema give them their type.

    YAML's own guesses would turn a column named `no` into False and a type `010` into 8.
    """

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._open_levels = 0
        self._extents: dict[Any, tuple[int, int]] = {}  # depth and values, aliases expanded

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Aliases of aliases make a small file stand for billions of values, so they count."""
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        self._open_levels += 1
        node = super().compose_node(parent, index) if self._open_levels <= _MAX_DEPTH else None
        self._open_levels -= 1
        if isinstance(node, yaml.ScalarNode):
            self._extents[node] = 1, 1 + len(node.value) // 100
        elif node is not None and not is_alias:
            inner = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            extents = [self._extents[each] for each in inner]
            deepest = max((depth for depth, _ in extents), default=0)
            self._extents[node] = 1 + deepest, 1 + sum(values for _, values in extents)
        # A node has no extent yet if it is an alias of what encloses it.
        depth, values = self._extents.get(node, (_MAX_DEPTH + 1, 0))
        if depth > _MAX_DEPTH or values > _MAX_VALUES:
            raise _TooLargeError(problem_mark=mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|false|True|False",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?[0-9]+\.[0-9]+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^({_pattern})$"), None)


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = f"not valid YAML: {error.problem}"
        if isinstance(error, _TooLargeError):
            problem = (
                f"a config may be nested {_MAX_DEPTH} levels deep, and may hold {_MAX_VALUES:,} "
                "values with its aliases written out"
            )
        raise GahneError(f"{origin}{line}: {problem}.") from None  # YAML's error quotes the line
    except yaml.YAMLError as error:
        raise GahneError(f"{origin}: not YAML text. Save it as UTF-8.") from error
    except ValueError as error:  # a number of thousands of digits
        raise GahneError(f"{origin}: not valid YAML: {error}") from error


def read_settings(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise GahneError(f"Cannot read the config {path}: {error.strerror}.") from error
    if len(text) > _MAX_CONFIG_BYTES:
        raise GahneError(f"{path} is larger than 1 MB, so it is not a config.")
    settings = _parse(text, str(path))
    if not isinstance(settings, dict):
        raise GahneError(f"{path}: expected keys and values, starting with `data:`.")
    return settings


def apply_override(settings: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals or not key:
        shown = re.sub(r"(?s)://.*", "://...", override)  # an address may hold a password
        raise GahneError(f"Expected an override like train.epochs=10, found '{shown}'.")
    if key in PATH_KEYS and text not in ("", "null"):
        value: Any = str(Path(text).expanduser().absolute())
    else:
        value = _parse(text, f"The override {key}")
    node: Any = settings
    *parents, last = key.split(".")
    try:
        for part in parents:
            if isinstance(node, dict) and node.get(part) is None:
                node[part] = {}
            node = node[int(part) if isinstance(node, list) else part]
        node[int(last) if isinstance(node, list) else last] = value
    except (IndexError, TypeError, ValueError) as error:
        raise GahneError(f"The override {key} names nothing in the config.") from error


def as_of_override(date: object) -> list[str]:
    """In quotes, so that YAML leaves any spelling as it is."""
    return [] if date is None else [f"data.as_of={json.dumps(str(date))}"]


def load_config(source: str | Path | Mapping[str, Any], overrides: Iterable[str] = ()) -> Config:
    """Read and check a config file or mapping. Every path in the result is absolute."""
    if isinstance(source, Mapping):
        settings, folder = copy.deepcopy(dict(source)), Path.cwd()
    else:
        settings, folder = read_settings(Path(source)), Path(source).absolute().parent
        if Path(source).name == RUN_CONFIG and (folder / RUN_RECORD).is_file():
            settings = nest(upgraded(flatten(settings)))
            # Version 1 named the folder in which the run began, and a copy would train there.
            if "output" not in settings or not Path(source).read_text("utf-8").startswith(REMARK):
                settings["output"] = str(folder)
    for override in overrides:
        apply_override(settings, override)
    # A heading with nothing under it means the defaults.
    settings = {key: value for key, value in settings.items() if value is not None}
    try:
        config = Config.model_validate(settings)
    except ValidationError as error:
        raise GahneError(explain(error)) from error

    data = config.data
    paths = {"root": data.root, "cache": data.cache}
    if data.root is None and isinstance(data, TablesData | CollectionSection) and not data.download:
        paths["root"] = folder
    config = config.with_values(
        data={key: (folder / path.expanduser()).resolve() for key, path in paths.items() if path}
    )
    if earlier := config.train.start_from:  # like `output`, which named it
        config = config.with_values(train={"start_from": earlier.expanduser().resolve()})
    output = config.output and config.output.expanduser().resolve()
    return config.model_copy(update={"output": output})


def dump_config(config: Config) -> str:
    settings = config.model_dump(mode="json", by_alias=True, exclude={"output"})
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
