"""The commands as functions. Reading a finished run imports neither torch nor DGL."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgl_gahne.config.loading import load_config
from dgl_gahne.config.model import SHALLOW_MODELS
from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.inference.embeddings import Embeddings
from dgl_gahne.storage import files
from dgl_gahne.storage.run_folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd

    from dgl_gahne.graph.prepared import PreparedGraph

ConfigSource = str | Path | Mapping[str, Any]
Frames = Mapping[str, "pd.DataFrame"]


def _checked(overrides: tuple[str, ...]) -> tuple[str, ...]:
    if wrong := [each for each in overrides if not isinstance(each, str)]:
        raise GahneError(
            f"Expected an override like 'train.epochs=10', found a {type(wrong[0]).__name__}. "
            "Pass data by name, as frames=... or graph=..."
        )
    return overrides


def _load(source: ConfigSource | None, overrides: tuple[str, ...], graph: Any) -> Config:
    if not isinstance(source, str | Path | Mapping) and (source is not None or graph is None):
        raise GahneError("Give a config file or mapping first, or a DGL graph as graph=...")
    in_memory = [] if graph is None else ["data.source=memory"]
    return load_config({} if source is None else source, [*in_memory, *_checked(overrides)])


def _trained_on(config: Config, run: RunFolder) -> tuple[str, dict[str, Any]]:
    """The fingerprint and the encoders of a run's data."""
    import torch

    from dgl_gahne.models.shallow.saved import ShallowModel
    from dgl_gahne.models.trained import Model

    if config.model.name in SHALLOW_MODELS:
        shallow = ShallowModel.load(run.model)
        return shallow.fingerprint, shallow.encoders
    trained = Model.load(run.model, torch.device("cpu")).spec
    return trained.fingerprint, trained.encoders


def _graph_loader(
    config: Config, frames: Frames | None, graph: Any, run: RunFolder | None = None
) -> "Callable[[], PreparedGraph] | None":
    """None for data that the config alone describes. With `run`, read as its data was read."""
    if frames is None and graph is None:
        return None
    if frames is not None and graph is not None:
        raise GahneError("Give either frames or a graph, not both.")
    if graph is not None and config.data.source != "memory":
        raise GahneError(f"This run was trained on {config.data.source} data, not on a DGL graph.")
    fitted_on, encoders = _trained_on(config, run) if run else (None, None)
    if frames is not None:
        from dgl_gahne.data.objects.frames import prepare_frames

        return partial(prepare_frames, config.data, frames, fitted_on, encoders)
    from dgl_gahne.data.objects.heterograph import prepare_heterograph

    return partial(prepare_heterograph, config.data, graph, encoders)


class Run:
    """A finished run's folder."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.path, self.report = folder.path, folder.report

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @cached_property
    def config(self) -> Config:
        """Every setting, with the choices that `auto` made."""
        return load_config(self._folder.config)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return dict(files.read_json(self._folder.metrics))

    @cached_property
    def embeddings(self) -> Embeddings:
        return Embeddings(self._folder.embeddings)

    def predictions(self) -> "pd.DataFrame":
        """Indexed by id: prediction, probability, label and split of the labelled type."""
        return self.embeddings.predictions()

    def embed(
        self, out: str | Path, *overrides: str, frames: Frames | None = None, graph: Any = None
    ) -> Embeddings:
        """As `gahne embed`: export to the folder `out` for changed files, `frames` or `graph`."""
        config = load_config(self._folder.config, _checked(overrides))
        load_graph = _graph_loader(config, frames, graph, self._folder)
        from dgl_gahne.jobs.embed import embed

        embed(self._folder, Path(out), overrides, load_graph)
        return Embeddings(out)


def load_run(path: str | Path) -> Run:
    folder = RunFolder.open(Path(path))
    if not folder.metrics.is_file():
        raise GahneError(f"The run in {path} has not finished. Start it again, and it resumes.")
    return Run(folder)


def train(
    config: ConfigSource | None = None,
    *overrides: str,
    frames: Frames | None = None,
    graph: Any = None,
) -> Run:
    """As `gahne train`: train or resume, and export.

    config: a YAML file, or the same settings as a mapping.
    overrides: such as "train.epochs=10".
    frames: pandas frames, by the `file` names that a `tables` config gives them.
    graph: a DGL graph or a `GraphSource`. The config is then optional, and describes no files.
    """
    settings = _load(config, overrides, graph)
    if isinstance(frames, Mapping) and settings.data.source == "tables":
        settings = settings.with_values(data={"frames": sorted(map(str, frames))})
    load_graph = _graph_loader(settings, frames, graph)
    from dgl_gahne.jobs.train import train as train_job

    name = Path(config).stem if isinstance(config, str | Path) else "python"
    import torch

    with torch.random.fork_rng(devices=[]):  # training seeds the generator, which is the caller's
        return Run(train_job(settings, name, load_graph))


def inspect(
    config: ConfigSource | None = None,
    *overrides: str,
    frames: Frames | None = None,
    graph: Any = None,
) -> str:
    """The text that `gahne inspect` prints. The arguments are those of `train`."""
    settings = _load(config, overrides, graph)
    load_graph = _graph_loader(settings, frames, graph)
    from dgl_gahne.jobs.inspect import inspect as inspect_job

    return inspect_job(settings, load_graph)
