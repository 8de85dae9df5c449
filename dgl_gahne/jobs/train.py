"""The main job: prepare, train, export."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from dgl_gahne.config.model import SHALLOW_MODELS
from dgl_gahne.config.schema import MOST_HELD_OUT, Config
from dgl_gahne.data.link_split import hold_out_links
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.evaluation.leaks import find_leaks
from dgl_gahne.evaluation.links import LinkScorer
from dgl_gahne.graph.data import SPLITS
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.inference.export import Export, embed_types, exported_types, needed_types
from dgl_gahne.inference.links import write_links
from dgl_gahne.jobs.assembly import build_model, build_sampler
from dgl_gahne.jobs.claim import Job, locked_job
from dgl_gahne.jobs.results import withdraw_results, write_results
from dgl_gahne.jobs.sizing import estimate
from dgl_gahne.jobs.summary import describe_graph, describe_leak, describe_training
from dgl_gahne.models.learned_ids import write_learned_ids
from dgl_gahne.models.trained import Model
from dgl_gahne.runtime import memory
from dgl_gahne.runtime.console import say
from dgl_gahne.runtime.ranks import join
from dgl_gahne.sampling.sampler import Sampler
from dgl_gahne.storage.export_folder import LINKS
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.training.defaults import input_plan, resolve, trained_labels, uses_bfloat16
from dgl_gahne.training.loop import Trainer
from dgl_gahne.training.position import TrainingState


@contextmanager
def _curve_log(folder: Path, enabled: bool) -> Iterator[Callable[[dict[str, Any]], None]]:
    if not enabled:
        yield lambda record: None
        return
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder)) as writer:

        def log(record: dict[str, Any]) -> None:
            writer.add_scalar("train/loss", record["train_loss"], record["epoch"])
            for name, value in record["valid"].items():
                writer.add_scalar(f"valid/{name}", value, record["epoch"])

        yield log


def _link_scores(job: Job, export: Export, weights: torch.Tensor, split: str) -> dict[str, float]:
    scorer, data = LinkScorer(export.graph, job.world), job.config.data
    given = data.source == "ogb" and export.graph.held_out
    scores = scorer.score(split, export.vectors, weights, MOST_HELD_OUT if given else None)
    if data.source == "ogb" and given:
        from dgl_gahne.data.ogb import official_link_scores

        true, wrong = scorer.against_given(split, export.vectors, weights)
        scores |= official_link_scores(data.name, true, wrong)
    return scores


def _finish(job: Job, model: Model, sampler: Sampler, position: TrainingState) -> None:
    graph, config = sampler.graph, job.config
    if position.epoch < config.train.epochs:
        say(f"Stopped early: {position.stale_epochs} epochs brought no gain (train.patience).")
    say(f"Keeping the model of epoch {position.best_epoch}. Exporting.")
    withdraw_results(job, position)
    if job.writes:
        model.save(job.run.model)
        if sampler.plan.has_learned:
            write_learned_ids(job.run.learned_ids, graph, sampler.learned)
    types = needed_types(graph, config.export)
    vectors = embed_types(model, sampler, job.world, types, config.export.batch_size)
    export, link_scores = Export(graph, vectors), None
    if (links := model.network.links) is not None:
        link_scores = {name: _link_scores(job, export, links.weight, name) for name in SPLITS[1:]}
        export.other_files[LINKS] = partial(write_links, graph, links.weight, config.link)
    write_results(job, export, position, (model, sampler), link_scores)


def train(
    config: Config, name: str, load_graph: Callable[[], PreparedGraph] | None = None
) -> RunFolder:
    """Run, or resume, the job that `config` describes. `name` names its default folder."""
    if config.output is not None:
        RunFolder(config.output).check_not_foreign()
    settings = config.train
    if settings.tensorboard and find_spec("tensorboard") is None:
        raise GahneError("train.tensorboard needs another package: pip install tensorboard")
    if config.model.name in SHALLOW_MODELS:
        from dgl_gahne.jobs.shallow import train_shallow

        return train_shallow(config, name, load_graph)
    with join(settings.device, settings.threads, settings.timeout_seconds) as world:
        graph = load_graph() if load_graph else prepare(config.data)
        exported_types(graph.schema, config.export)
        config = resolve(config, graph)
        labels = trained_labels(config, graph)
        if config.trains_links:
            graph = hold_out_links(graph, config.link)
        plan = input_plan(config, graph)
        bfloat16 = uses_bfloat16(config, graph, world.device)
        lines = describe_training(config, plan, world, torch.get_num_threads(), bfloat16)
        lines += [f"  warning  {describe_leak(leak)}" for leak in find_leaks(graph)]
        say("\n".join([*describe_graph(graph, plan), *lines]))

        if world.device.type == "cpu":
            # The part of the estimate that is certain. What else grows, the watchdog sees.
            state_bytes = world.local_size * estimate(graph, plan, config).checkpoint_bytes
            memory.require(state_bytes, "the weights and their optimizer state need")

        with locked_job(config, name, graph.fingerprint, world) as job:
            run = job.run
            sampler = build_sampler(graph, plan, config, world.device)
            model = build_model(sampler, labels, config, world.device)
            if job.writes:  # only now, so that settings which the model refuses can be mended
                run.claim(config, graph.fingerprint)
            world.wait()
            trainer = Trainer(model, sampler, labels, config, world, run.checkpoints, job.writes)
            with _curve_log(run.tensorboard, settings.tensorboard and job.writes) as log:
                say("Training")
                position = trainer.fit(log)
            del trainer  # frees the optimizer's state before the export
            _finish(job, model, sampler, position)
    return run
