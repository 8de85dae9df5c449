"""The sweep file: which runs to make, and what to report of them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PositiveInt, ValidationError, model_validator

from dgl_gahne.config.base import Section
from dgl_gahne.config.loading import PATH_KEYS, apply_override, read_settings
from dgl_gahne.config.messages import explain
from dgl_gahne.errors import GahneError, suggest

Choices = dict[str, Annotated[list[Any], Field(min_length=1)]]


class Layer(Section):
    """Every key but the named fields is a run's setting, as in `model.hidden: 32`."""

    model_config = ConfigDict(extra="allow")
    grid: Choices = Field({}, description="Settings to search here, with their values.")

    @model_validator(mode="before")
    @classmethod
    def _empty_by_default(cls, value: Any) -> Any:
        return {} if value is None else value

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Dataset(Layer):
    """A base config, with settings and a grid of its own."""

    config: Path = Field(description="The base config, relative to the sweep file.")

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        return {"config": value} if isinstance(value, str) else value


class Variant(Layer):
    """A column of the results."""

    datasets: dict[str, Layer] = Field({}, description="Settings and grids for one data set.")


class Sweep(Section):
    """The keys of a sweep file."""

    datasets: dict[str, Dataset] = Field(min_length=1, description="Base configs, by name.")
    variants: dict[str, Variant] = Field(
        {"default": Variant.model_validate({})}, min_length=1, description="The table's columns."
    )
    settings: dict[str, Any] = Field({}, description="Settings of every run.")
    grid: Choices = Field({}, description="Settings to search for each data set and variant.")
    curves: Choices = Field({}, description="Settings to vary one at a time, reporting each value.")
    seeds: PositiveInt = Field(5, description="How many training seeds are reported, from 0.")
    search_seeds: PositiveInt | None = Field(
        None, description="How many of them rank the grid. Default: all."
    )
    rank_by: str = Field("accuracy", description="The validation score that ranks the grid.")
    scores: list[str] = Field(["accuracy"], min_length=1, description="The table's rows.")
    published: dict[str, dict[str, list[float | None]]] = Field(
        {}, description="By data set and variant, a figure in percent for each of `scores`."
    )
    tsne: bool = Field(False, description="Draw each variant's embeddings.")
    output: Path = Field(
        Path("runs/sweeps"), description="Relative to the working directory. Sweeps can share it."
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: dict[str, Any]) -> dict[str, Any]:
        for key in value:
            if key not in cls.model_fields:
                raise ValueError(f"{key}: unknown key. {suggest(str(key), cls.model_fields)}")
        return {key: setting for key, setting in value.items() if setting is not None}

    @model_validator(mode="after")
    def _consistent(self) -> "Sweep":
        for name, variant in self.variants.items():
            _require_among(f"variants.{name}.datasets", variant.datasets, self.datasets)
        _require_among("published", self.published, self.datasets)
        for dataset, columns in self.published.items():
            for variant_name, figures in columns.items():
                if len(figures) != len(self.scores):
                    raise ValueError(
                        f"published.{dataset}.{variant_name}: expected a figure or null for each "
                        f"of the {len(self.scores)} scores, found {len(figures)}"
                    )
        if self.curves and (self.tsne or self.published):
            raise ValueError("`curves` goes with neither `tsne` nor `published`: use two files")
        return self


def _require_among(place: str, names: Iterable[str], datasets: dict[str, Dataset]) -> None:
    for name in names:
        if name not in datasets:
            raise ValueError(f"{place}: no data set is named '{name}'. {suggest(name, datasets)}")


def _with_whole_paths(error: ValidationError) -> ValidationError:
    """`explain` follows a key path through a run's schema only, but shows one part as it is."""
    problems: list[Any] = [
        {**problem, "loc": (".".join(map(str, problem["loc"])),)} for problem in error.errors()
    ]
    return ValidationError.from_exception_data(error.title, problems)


@dataclass(frozen=True)
class SweepFile:
    """A sweep, with where it came from."""

    path: Path
    sweep: Sweep
    run_overrides: list[str]  # from the command line

    def as_override(self, key: str, value: Any) -> str:
        """One of the file's settings as `key.path=value`. Its paths start from the file."""
        if key in PATH_KEYS and value is not None:
            return f"{key}={self.path.parent / Path(str(value)).expanduser()}"
        return f"{key}={json.dumps(value, ensure_ascii=False, default=str)}"


def load_sweep(path: Path, overrides: Iterable[str] = ()) -> SweepFile:
    """An override changes the sweep if it starts with one of its keys, and else every run."""
    settings, run_overrides = read_settings(path), []
    for override in overrides:
        if override.partition("=")[0].partition(".")[0] in Sweep.model_fields:
            apply_override(settings, override)
        else:
            run_overrides.append(override)
    try:
        sweep = Sweep.model_validate(settings)
    except ValidationError as error:
        raise GahneError(f"{path}: {explain(_with_whole_paths(error))}") from error
    return SweepFile(path.absolute(), sweep, run_overrides)
