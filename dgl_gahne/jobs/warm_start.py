"""`train.start_from`: a new run, on data that may have changed, from an earlier run's weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from dgl_gahne.config.loading import load_config
from dgl_gahne.config.schema import Config
from dgl_gahne.config.upgrades import Flat, flatten
from dgl_gahne.data.link_split import predicted_relations
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import TEST, VALID
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inputs.structure import for_changed_graph
from dgl_gahne.jobs.assembly import GraphLoader, new_model
from dgl_gahne.jobs.changes import compare_nodes, match_rows, require_fit, structure_owners
from dgl_gahne.jobs.seen_links import seen_pairs, trains_links, with_seen_pairs
from dgl_gahne.models.base import STRUCTURE, Model, read_model
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.ranks import World
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.storage.start_file import Start
from dgl_gahne.training.checkpoint import has_whole_checkpoint
from dgl_gahne.training.defaults import fill_in, has_task

# These decide what the weights mean.
_OF_LINKS = ("link.asymmetric", "link.hops", "link.not_spread", "link.community")
_INHERITED = ("model.", "data.numeric_labels", "data.sparse_features", *_OF_LINKS)
_FREE = ("model.dropout", "task", "link.relations")  # inherited too, but they may be given anew


def _inherited(earlier: Config) -> Flat:
    keys = (*_INHERITED, "task", *["link.relations"] * trains_links(earlier))
    return {key: v for key, v in flatten(earlier.model_dump()).items() if key.startswith(keys)}


def _classes_in(description: Any) -> Any:
    """Of a task's description, which in a joint task has one for each part."""
    if not isinstance(description, dict):
        return None
    return description.get("classification", description).get("classes")


class WarmStart:
    """The earlier run that a config names."""

    def __init__(self, given: Config) -> None:
        assert given.train.start_from is not None
        try:
            self._run = run = RunFolder.open(given.train.start_from)
        except GahneError as error:
            raise GahneError(f"train.start_from: {error}") from error
        if not run.metrics.exists():
            raise GahneError(f"train.start_from: the run in {run.path} has not finished.")
        self._earlier = earlier = load_config(run.config)
        if not has_task(earlier):
            raise GahneError(
                f"train.start_from: {earlier.model.name} cannot train on. `gahne embed` gives it "
                "vectors for changed data."
            )
        self._spec, self._tensors = read_model(run.model, earlier.model)
        if self._spec.history:
            raise GahneError(
                "train.start_from: a run on dated labels cannot be a start. Train anew."
            )
        self.start = Start(self._spec.fingerprint, self._spec.encoders)  # completed by `model`
        inherited = _inherited(earlier)
        self.config = fill_in(given, inherited)
        now = flatten(self.config.model_dump())
        for key in (k for k, value in inherited.items() if now[k] != value and k not in _FREE):
            raise GahneError(
                f"train.start_from: that run has {key}={inherited[key]}, and this one asks for "
                f"{now[key]}. Leave the setting out, or train anew."
            )

    def graph_loader(self, load_graph: GraphLoader) -> Callable[[Any], PreparedGraph]:
        """Features are encoded as they were for the earlier run."""

        def load(data: Any) -> PreparedGraph:
            graph = load_graph(data, self._spec.fingerprint, self._spec.encoders)
            require_fit(self._spec, graph)
            if not (trains_links(self._earlier) and trains_links(self.config)):
                return graph
            self._refuse_more_relations(graph)
            return with_seen_pairs(self.config, graph, seen_pairs(self._run, self.config, graph))

        return load

    def _refuse_more_relations(self, graph: PreparedGraph) -> None:
        """A run lists the edges of its predicted relations only, though it has seen all."""
        schema, before = graph.schema, self._earlier.link
        known = predicted_relations(schema, before)
        for channel in (c for c in predicted_relations(schema, self.config.link) if c not in known):
            raise GahneError(
                f"train.start_from: that run has link.relations={before.relations}, and this one "
                f"also asks for '{schema.channels[channel].relation}', whose edges that run has "
                "seen. Leave the setting out, or train anew."
            )

    def _note_seen_labels(self, model: Model) -> None:
        labels, graph = model.graph.labels, model.graph
        if labels is None or not (
            _classes_in(self._spec.task) or self._earlier.data.numeric_labels
        ):
            return
        before = pq.read_table(self._run.predictions, columns=["id", "split"])
        trained = before["id"].filter(pc.equal(before["split"], "train")).cast(pa.large_string())
        scored = np.flatnonzero(np.isin(labels.split, [VALID, TEST]))
        ids = graph.text_ids(graph.schema.type_number(labels.node_type), scored)
        if count := pc.is_in(ids, trained.combine_chunks()).true_count:
            say(
                f"  warning  {count:,} of the {len(ids):,} validation and test nodes trained the "
                "earlier run, so their scores are too high. Give a split that keeps its nodes."
            )

    @torch.no_grad()
    def model(self, config: Config, graph: PreparedGraph, world: World) -> Model:
        """As `new_model`. New nodes keep the rows that any run starts them with."""
        run, stored, structure = self._run, dict(self._tensors), None
        say(f"Starting from {run.path}")
        compare_nodes(run, self._spec, graph)
        if STRUCTURE in stored:
            rows = match_rows(run, graph, structure_owners(graph))
            structure = for_changed_graph(graph, stored[STRUCTURE], rows)
        self.start = self.start._replace(seen_pairs=graph.seen_pairs, structure=structure)
        model = new_model(config, graph, world, structure)
        before, now = _classes_in(self._spec.task), _classes_in(model.spec.task)
        if None not in (before, now) and before != now:
            raise GahneError(
                f"train.start_from: that run has {len(before):,} classes and this one "
                f"{len(now):,}, which are not the same. Train anew."
            )
        self._note_seen_labels(model)
        weights, table = model.weights(), model.trained_rows
        rows = match_rows(run, graph, model.row_owners())
        own = weights.pop(table)
        own[np.flatnonzero(rows >= 0)] = stored[table][rows[rows >= 0]].to(own)
        fitting = [
            n for n, tensor in weights.items() if n in stored and stored[n].shape == tensor.shape
        ]
        for name in fitting:
            weights[name].copy_(stored[name])
        if others := sorted(weights.keys() - set(fitting)):
            say(f"  note     That run has no weights of their shape for: {', '.join(others)}")
        model.loosen()
        return model


class ResumedStart:
    """Stands in for `WarmStart` once a run has a checkpoint, and reads only the run's folder."""

    def __init__(self, given: Config, run: RunFolder) -> None:
        self._start = Start.read(run.start)
        self.config = fill_in(given, _inherited(load_config(run.config)))

    def graph_loader(self, load_graph: GraphLoader) -> Callable[[Any], PreparedGraph]:
        start = self._start
        return lambda data: with_seen_pairs(
            self.config, load_graph(data, start.fingerprint, start.encoders), start.seen_pairs
        )

    def model(self, config: Config, graph: PreparedGraph, world: World) -> Model:
        """The checkpoint will give it its weights."""
        return new_model(config, graph, world, self._start.structure)


def warm_start(given: Config) -> WarmStart | ResumedStart | None:
    if given.train.start_from is None:
        return None
    if given.train.start_from == given.output:
        raise GahneError("train.start_from names this run's own folder. Set another `output`.")
    own = RunFolder(given.output) if given.output else None
    if own and own.start.exists() and has_whole_checkpoint(own.checkpoints):
        return ResumedStart(given, own)
    return WarmStart(given)
