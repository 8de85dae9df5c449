"""The commands as functions. Reading a finished run imports neither torch nor DGL."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgl_gahne.config.loading import as_of_override, load_config
from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.inference.embeddings import Embeddings
from dgl_gahne.storage import files
from dgl_gahne.storage.run_folder import RunFolder

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from dgl_gahne.inference.module import TrainedModule
    from dgl_gahne.inference.one_node import Edges, NodeEmbedder
    from dgl_gahne.jobs.assembly import GraphLoader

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
    config = load_config({} if source is None else source, [*in_memory, *_checked(overrides)])
    if graph is None:
        return config
    from dgl_gahne.data.objects.heterograph import with_kept_names

    return with_kept_names(config, graph)


def _graph_loader(config: Config, frames: Frames | None, graph: Any) -> "GraphLoader":
    if frames is not None and graph is not None:
        raise GahneError("Give either frames or a graph, not both.")
    if frames is not None:
        from dgl_gahne.data.objects.frames import prepare_frames

        return lambda data, *trained: prepare_frames(data, frames, *trained)
    if graph is not None:
        if config.data.source != "memory":
            raise GahneError(
                f"This run was trained on {config.data.source} data, not on a DGL graph."
            )
        from dgl_gahne.data.objects.heterograph import prepare_heterograph

        linked = config.link.relations or ()
        return lambda data, fitted_on=None, encoders=None: prepare_heterograph(
            data, graph, fitted_on, encoders, linked
        )
    from dgl_gahne.data.prepare import prepare

    return prepare


def _keeping_torch_state() -> AbstractContextManager[Any]:
    from dgl_gahne.runtime.torch_state import own_torch_state

    return own_torch_state()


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
        self,
        out: str | Path,
        *overrides: str,
        frames: Frames | None = None,
        graph: Any = None,
        as_of: Any = None,
    ) -> Embeddings:
        """As `gahne embed`: export to the folder `out` for changed files, `frames` or `graph`.

        as_of: for dated data, a date or its text. What is dated later is left out.
        """
        overrides = (*overrides, *as_of_override(as_of))
        load_graph = _graph_loader(
            load_config(self._folder.config, _checked(overrides)), frames, graph
        )
        from dgl_gahne.jobs.embed import embed

        with _keeping_torch_state():
            embed(self._folder, Path(out), overrides, load_graph)
        return Embeddings(out)

    @cached_property
    def _node_embedder(self) -> "NodeEmbedder":
        from dgl_gahne.inference.one_node import NodeEmbedder

        return NodeEmbedder(self._folder, self.config)

    def embed_node(
        self,
        node_type: str,
        edges: "Edges | None" = None,
        features: Any = None,
        *,
        incoming: "Edges | None" = None,
        id: str | int | None = None,
    ) -> "np.ndarray":
        """The vector [width] that `embed` would give one new or changed node, after link training.

        edges: all of the node's edges, as the other ends' ids under each relation's name.
        features: for tables, a dict with a value for each feature. Otherwise an array.
        incoming: in directed relations, the sources of the edges that end in the node.
        id: for a node that the model may know, which then keeps what was learned about it.
        """
        return self._node_embedder.embed(node_type, edges or {}, incoming or {}, features, id)

    def model(
        self, *overrides: str, frames: Frames | None = None, graph: Any = None
    ) -> "TrainedModule":
        """The trained network as a torch module. The arguments are those of `embed`."""
        from dgl_gahne.jobs.embed import load_network, trained_config

        config = trained_config(self._folder, _checked(overrides))
        given = None if frames is None and graph is None else _graph_loader(config, frames, graph)
        with _keeping_torch_state():
            return load_network(self._folder, config, given)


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
    on_epoch: Callable[[dict[str, Any]], object] | None = None,
) -> Run:
    """As `gahne train`: train or resume, and export.

    config: a YAML file, or the same settings as a mapping.
    overrides: such as "train.epochs=10".
    frames: pandas frames, by the `file` names that a `tables` config gives them.
    graph: a DGL, PyG or NetworkX graph, or a `GraphSource`. The config is then optional.
    on_epoch: gets each new record of `metrics["history"]`, on the first rank. What it raises ends
        the run, which can be resumed.
    """
    settings = _load(config, overrides, graph)
    if isinstance(frames, Mapping) and settings.data.source == "tables":
        settings = settings.with_values(data={"frames": sorted(map(str, frames))})
    load_graph = _graph_loader(settings, frames, graph)
    from dgl_gahne.jobs.train import train as train_job

    name = Path(config).stem if isinstance(config, str | Path) else "python"
    with _keeping_torch_state():
        return Run(train_job(settings, name, load_graph, on_epoch))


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

    with _keeping_torch_state():
        return inspect_job(settings, load_graph, frames)
