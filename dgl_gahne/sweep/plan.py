"""From a sweep file to checked configs. It imports nothing heavy, so a mistake shows at once."""

import json
from dataclasses import dataclass
from itertools import product
from typing import Any

from dgl_gahne.config.loading import load_config
from dgl_gahne.config.schema import Config
from dgl_gahne.config.sweep import Choices, Layer, Sweep, SweepFile
from dgl_gahne.config.upgrades import flatten
from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.tasks.score_names import TITLES

_SET_BY_THE_SWEEP = {"train.seed": "seeds", "output": "output"}


def spell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


@dataclass(frozen=True, eq=False)
class Candidate:
    """One point of a grid."""

    choice: str  # its values, as overrides
    config: Config


@dataclass(frozen=True, eq=False)
class Cell:
    """What gets a figure of its own: a variant on a data set, perhaps at one point of a curve."""

    dataset: str
    variant: str
    curve: str  # a setting, or ""
    value: str  # of that setting
    candidates: list[Candidate]

    def __str__(self) -> str:
        point = f", {self.curve}={self.value}" if self.curve else ""
        return f"{self.dataset}, {self.variant}{point}"


@dataclass(frozen=True)
class Plan:
    """Every config of a sweep, checked."""

    name: str
    sweep: Sweep
    cells: list[Cell]


def _merged(file: SweepFile, dataset: str, variant: str) -> tuple[dict[str, Any], Choices]:
    """The fixed and the searched settings. The last layer to name a key decides which it is."""
    sweep, own = file.sweep, file.sweep.variants[variant]
    layers: list[Layer | None] = [sweep.datasets[dataset], own, own.datasets.get(dataset)]
    fixed: dict[str, Any] = {}
    grid: Choices = {}
    for settings, choices in [
        (sweep.settings, sweep.grid),
        *((layer.settings, layer.grid) for layer in layers if layer),
    ]:
        # `model: {hidden: 8}` changes one setting, as in a config, and not the whole section.
        for key, value in flatten(settings).items():
            grid.pop(key, None)
            fixed[key] = value
        grid |= choices
    return fixed, grid


def _cell(file: SweepFile, dataset: str, variant: str, curve: str, value: Any) -> Cell:
    fixed, grid = _merged(file, dataset, variant)
    commanded = [override.partition("=")[0] for override in file.run_overrides]
    if curve and curve in commanded:
        raise GahneError(f"{curve} is a curve of this sweep, so it cannot be overridden.")
    for key, instead in _SET_BY_THE_SWEEP.items():
        if key in (*fixed, *grid, *commanded, curve):
            raise GahneError(f"A sweep sets each run's {key}. Use the sweep's key `{instead}`.")
    grid = {key: values for key, values in grid.items() if key not in (*commanded, curve)}
    cell = Cell(dataset, variant, curve, spell(value) if curve else "", [])
    base = file.path.parent / file.sweep.datasets[dataset].config.expanduser()
    for values in product(*grid.values()):
        chosen = dict(zip(grid, values, strict=True))
        choice = " ".join(f"{key}={spell(setting)}" for key, setting in chosen.items())
        settings = fixed | chosen | ({curve: value} if curve else {})
        overrides = [*(file.as_override(*item) for item in settings.items()), *file.run_overrides]
        try:
            config = load_config(base, [text.replace("{dataset}", dataset) for text in overrides])
        except GahneError as error:
            raise GahneError(f"{cell}{choice and ', '}{choice}: {error}") from error
        cell.candidates.append(Candidate(choice, config))
    return cell


def make_plan(file: SweepFile) -> Plan:
    sweep = file.sweep
    for key, names in {"rank_by": [sweep.rank_by], "scores": sweep.scores}.items():
        for name in names:
            if name not in TITLES:
                raise GahneError(f"{key}: unknown score '{name}'. {suggest(name, TITLES)}")
    points = [(curve, value) for curve, values in sweep.curves.items() for value in values]
    cells = [
        _cell(file, dataset, variant, curve, value)
        for dataset in sweep.datasets
        for variant in sweep.variants
        for curve, value in points or [("", None)]
    ]
    return Plan(file.path.stem, sweep, cells)
