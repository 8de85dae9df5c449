"""The main job, for every model: prepare, train, export, score."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from dgl_gahne.config.registry import MODELS
from dgl_gahne.config.schema import Config
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.evaluation import regression_baselines
from dgl_gahne.evaluation.leaks import find_leaks
from dgl_gahne.evaluation.probe import fit_probe
from dgl_gahne.evaluation.simple_baselines import score_baselines, verdict
from dgl_gahne.graph.data import SPLITS
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.inference.dated import DatedModel
from dgl_gahne.inference.export import needed_types, write_export
from dgl_gahne.jobs.assembly import GraphLoader, join_for, new_model, training_graph
from dgl_gahne.jobs.changes import write_row_owners
from dgl_gahne.jobs.link_results import add_link_results, link_warnings, with_all_edges
from dgl_gahne.jobs.output import Job, as_begun, find_run
from dgl_gahne.jobs.sizing import estimate
from dgl_gahne.jobs.summary import describe_graph, describe_leak, describe_scores, describe_training
from dgl_gahne.jobs.warm_start import ResumedStart, WarmStart, warm_start
from dgl_gahne.models.base import Model
from dgl_gahne.runtime import memory
from dgl_gahne.runtime.console import say
from dgl_gahne.storage import files, ownership
from dgl_gahne.storage.export_folder import LINKS, PREDICTIONS, check_replaceable
from dgl_gahne.storage.locks import exclusive
from dgl_gahne.storage.run_folder import RunFolder
from dgl_gahne.tasks.base import Task
from dgl_gahne.tasks.classification import Classification
from dgl_gahne.tasks.link import LinkPrediction
from dgl_gahne.tasks.regression import Regression
from dgl_gahne.training.checkpoint import TrainingState
from dgl_gahne.training.defaults import has_task, input_plan, resolve, task_of
from dgl_gahne.training.fits import FITS
from dgl_gahne.training.loop import Loop, OnEpoch


@contextmanager
def _curve_log(job: Job) -> Iterator[OnEpoch]:
    if not (job.config.train.tensorboard and job.writes):
        yield lambda record: None
        return
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(job.run.tensorboard)) as writer:

        def log(record: dict[str, Any]) -> None:
            values = {f"valid/{name}": value for name, value in record["valid"].items()}
            for name, value in {"train/loss": record["train_loss"], **values}.items():
                if value is not None:
                    writer.add_scalar(name, value, record["epoch"])

        yield log


def _announce(job: Job, graph: PreparedGraph) -> None:
    config, run, world = job.config, job.run, job.world
    plan = input_plan(task_of(config, graph)) if has_task(config) else None
    lines = [*describe_graph(graph, plan), *describe_training(config, graph, world)]
    lines += [f"  warning  {describe_leak(leak)}" for leak in find_leaks(graph) if plan]
    lines += [f"  warning  {line}" for line in link_warnings(config, graph)]
    say("\n".join([*lines, f"  output   {run.path}"]))
    if plan and world.device.type == "cpu":
        # The part of the estimate that is certain. What else grows, the watchdog sees.
        state_bytes = world.local_size * estimate(graph, plan, config).checkpoint_bytes
        memory.require(state_bytes, "the weights and their optimizer state need")


def _start(job: Job, graph: PreparedGraph, earlier: WarmStart | ResumedStart | None) -> Model:
    """Under the folder's lock. Refuses now what would fail after training."""
    config, run, world = job.config, job.run, job.world
    if job.writes:
        run.require_same_run(job.identity)
        check_replaceable(run.embeddings, [LINKS])
        results = [run.report] * config.export.report + [run.predictions] * bool(graph.labels)
        ownership.require_replaceable(*results)
    model = (earlier.model if earlier else new_model)(config, graph, world)
    if job.writes:  # only now, so that settings which the model refuses can be mended
        run.write_settings(config, job.identity)
        if isinstance(earlier, WarmStart):
            earlier.start.write(run.start)
    world.wait()
    return model


def _save(job: Job, model: Model, state: TrainingState) -> None:
    """Mark the run as unfinished, withdraw what describes an earlier model, and store this one."""
    run = job.run
    if not run.metrics.exists() or files.read_json(run.metrics)["history"] != state.history:
        ownership.discard(*map(run.evaluation, SPLITS[1:]))
    run.metrics.unlink(missing_ok=True)
    ownership.discard(run.report)
    model.save(run.model)
    write_row_owners(run, model)


def _tuned_tasks(job: Job, model: Model, vectors: NodeVectors) -> list[Task]:
    """Labels that the model did not train on are scored by a probe of its embeddings."""
    graph, task = model.graph, model.task
    tasks = task.parts if task else []
    if graph.trained_classes and (task is None or task.labelled_type is None):
        say("The labels were not trained on. A logistic regression on the embeddings scores them.")
        tasks = [fit_probe(Classification(graph, job.config, job.world), vectors), *tasks]
    for each in tasks:
        each.tune(vectors)
        if isinstance(each, Classification) and "offsets" in each.target:
            say("The predictions use thresholds tuned on validation (train.tune_decisions).")
    if task:
        model.spec = replace(model.spec, task=task.describe())
    return tasks


def _score(job: Job, model: Model, tasks: list[Task], vectors: NodeVectors) -> dict[str, Any]:
    metrics: dict[str, Any] = {
        split: {k: v for task in tasks for k, v in task.scores(vectors, split, True).items()}
        for split in SPLITS[1:]
    }
    inputs = model.history_rows if isinstance(model, DatedModel) else None
    for task in tasks if job.writes else ():
        if isinstance(task, Classification):
            metrics["baselines"] = score_baselines(task, inputs)
            metrics["warning"] = verdict(task, metrics)
        elif isinstance(task, Regression):
            metrics["baselines"] = regression_baselines.score_baselines(task, inputs)
            metrics["warning"] = regression_baselines.verdict(metrics)
    for links in (task for task in tasks if isinstance(task, LinkPrediction)):
        add_link_results(links, metrics)
    if tasks:
        say("\n".join(describe_scores(metrics, model.graph.generated)))
    return metrics


def _write_results(job: Job, model: Model, state: TrainingState) -> None:
    run, config, graph = job.run, job.config, model.graph
    vectors = model.embed(needed_types(graph, config.export, model.task), config.export.batch_size)
    tasks = _tuned_tasks(job, model, vectors)
    if job.writes:
        _save(job, model, state)
    # Of two files of one name, that of the trained task is written.
    outputs = {name: write for each in tasks for name, write in each.outputs(vectors).items()}
    write_predictions = outputs.pop(PREDICTIONS, None)
    write_export(run.embeddings, vectors, outputs, config.export, job.world, job.host_writes)
    metrics = _score(job, model, tasks, vectors) | {
        "generated": graph.generated,
        "best_epoch": state.best_epoch,
        "epoch_seconds": [record["seconds"] for record in state.history],
        "history": state.history,
    }
    if job.writes:
        if write_predictions:
            with ownership.replacing(run.predictions) as path:
                write_predictions(path)
        if config.export.report:
            from dgl_gahne.evaluation.report.page import render  # scikit-learn takes a second

            ownership.write_text(run.report, render(model, tasks, vectors, metrics, config))
        files.write_json(run.metrics, metrics)
    say(f"Results are in {run.path}")


def _fit(job: Job, model: Model, loop: Loop) -> Model:
    """Returns the model to export."""
    conclude = FITS[MODELS[job.config.model.name].fit_by](model, loop)
    state = loop.state
    if state.epoch < job.config.train.epochs:
        say(f"Stopped early: {state.stale_epochs} epochs brought no gain (train.patience).")
    say(f"Keeping the model of epoch {state.best_epoch}. Exporting.")
    exported = with_all_edges(model)
    if conclude:
        conclude(exported)
    return exported


def train(
    given: Config, name: str, load_graph: GraphLoader = prepare, on_epoch: OnEpoch | None = None
) -> RunFolder:
    """Run, or resume, the job that `given` describes. `name` names its default folder."""
    if given.output is not None:
        RunFolder(given.output).check_not_foreign()
    if given.train.tensorboard and find_spec("tensorboard") is None:
        raise GahneError("train.tensorboard needs another package: pip install tensorboard")
    if earlier := warm_start(given):
        given, load_graph = earlier.config, earlier.graph_loader(load_graph)
    with join_for(given) as world:
        given, graph = as_begun(given, name, load_graph, world)
        job = find_run(given, resolve(given, graph, world), name, graph.fingerprint, world)
        graph = training_graph(job.config, graph)
        _announce(job, graph)
        with exclusive(job.run.lock, job.run.path, world) as job.host_writes:
            model = _start(job, graph, earlier)
            with _curve_log(job) as log:
                callbacks = [log, partial(world.call_on_first, on_epoch)] if on_epoch else [log]
                loop = Loop(job.run.checkpoints, job.config.train, world, job.writes, *callbacks)
                model = _fit(job, model, loop)
            _write_results(job, model, loop.state)
    return job.run
