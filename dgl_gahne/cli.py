"""The `gahne` command. Heavy imports wait until the arguments and the config have been checked."""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dgl_gahne.errors import GahneError
from dgl_gahne.runtime import failures, watchdog
from dgl_gahne.runtime.console import printable


@contextmanager
def _loading_torch() -> Iterator[None]:
    """Its million objects all stay, so looking for garbage among them would waste a second."""
    is_first = "torch" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if is_first:
            gc.freeze()
        gc.enable()


def _init(arguments: argparse.Namespace) -> None:
    from dgl_gahne.jobs.init import init

    init(arguments.source, arguments.out)


def _train(arguments: argparse.Namespace) -> None:
    from dgl_gahne.config.loading import load_config

    config = load_config(arguments.config, arguments.overrides)
    with _loading_torch():
        from dgl_gahne.jobs.train import train

    train(config, arguments.config.stem)


def _embed(arguments: argparse.Namespace) -> None:
    from dgl_gahne.config.loading import as_of_override, load_config
    from dgl_gahne.storage.run_folder import RunFolder

    run = RunFolder.open(arguments.run)
    arguments.overrides += as_of_override(arguments.as_of)
    load_config(run.config, arguments.overrides)
    with _loading_torch():
        from dgl_gahne.jobs.embed import embed

    embed(run, arguments.out, arguments.overrides)


def _inspect(arguments: argparse.Namespace) -> None:
    from dgl_gahne.config.loading import load_config

    config = load_config(arguments.config, arguments.overrides)
    with _loading_torch():
        from dgl_gahne.jobs.inspect import inspect

    print(printable(inspect(config)))


def _print_rows(*rows: Sequence[object]) -> None:
    """With tabs between cells. A line break or a tab in a name would pass for two cells."""
    for row in rows:
        print("\t".join(str(cell) if str(cell).isprintable() else repr(cell) for cell in row))


def _writes_all(arguments: argparse.Namespace, writer: str, option: str | None) -> bool:
    """With `--all`, have that function of `inference.all_nodes` write the file."""
    if arguments.all == (arguments.id is not None) or arguments.all != bool(arguments.out):
        raise GahneError("Give either an ID, or --all and --out FILE.")
    if arguments.all:
        from dgl_gahne.inference import all_nodes, embeddings

        export, out = embeddings.Embeddings(arguments.run), arguments.out.expanduser().absolute()
        rows = getattr(all_nodes, writer)(export, arguments.type, arguments.k, option, out)
        print(f"Wrote {rows:,} rows to {out}")
    return bool(arguments.all)


def _neighbors(arguments: argparse.Namespace) -> None:
    from dgl_gahne.inference.embeddings import Embeddings

    name, among = arguments.type, arguments.among
    if not _writes_all(arguments, "write_neighbors", among):
        found = Embeddings(arguments.run).neighbors(name, arguments.id, arguments.k, among)
        _print_rows(["cosine", among or name], *((f"{cosine:.4f}", id_) for id_, cosine in found))


def _links(arguments: argparse.Namespace) -> None:
    from dgl_gahne.inference.embeddings import Embeddings

    if _writes_all(arguments, "write_links", arguments.relation):
        return
    query = arguments.type, arguments.id, arguments.k, arguments.relation
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        found = Embeddings(arguments.run).links(*query)
    _print_rows(["score", "relation", "type", "id"], *((f"{s:.4f}", *link) for *link, s in found))
    for note in notes:
        print(f"note: {note.message}", file=sys.stderr)


def _evaluate(arguments: argparse.Namespace) -> None:
    from dgl_gahne.config.loading import load_config
    from dgl_gahne.storage import files
    from dgl_gahne.storage.run_folder import RunFolder

    source, file = arguments.source, arguments.embeddings
    if source.is_file() and file is None:
        raise GahneError(f"{source} is no run's folder. With a config, add --embeddings FILE.")
    if source.is_dir() and arguments.overrides:
        raise GahneError("A run's labels and split are fixed. Overrides go with a config.")
    opened = (
        load_config(source, arguments.overrides) if source.is_file() else RunFolder.open(source)
    )
    from dgl_gahne.jobs.evaluate import describe, evaluate_file, evaluate_run

    if file is None and isinstance(opened, RunFolder):
        evaluation = evaluate_run(opened, arguments.split)
    else:
        evaluation = evaluate_file(file, opened, arguments.split)
    print(printable(describe(evaluation)))
    if arguments.out:
        files.write_json(arguments.out, evaluation)


def _sweep(arguments: argparse.Namespace) -> None:
    from dgl_gahne.config.sweep import load_sweep
    from dgl_gahne.sweep.plan import make_plan

    if arguments.jobs < 1:
        raise GahneError(f"--jobs: expected at least 1, found {arguments.jobs}.")
    plan = make_plan(load_sweep(arguments.file, arguments.overrides))
    from dgl_gahne.sweep.job import run_sweep

    run_sweep(plan, arguments.jobs, arguments.split)


def _synth(arguments: argparse.Namespace) -> None:
    from dgl_gahne.data.ogb import write_generated

    root = arguments.root.expanduser().resolve()
    folder = write_generated(arguments.name, root, arguments.scale, arguments.seed)
    print(f"Wrote generated data, not the real {arguments.name}, to {folder}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gahne", description="Embeddings for heterogeneous graphs."
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(name: str, action: object, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(action=action)
        return added

    init = command("init", _init, "Write a config for a database or a folder of tables.")
    init.add_argument(
        "source", metavar="SOURCE", help="a folder, a file or postgresql://user@host/name"
    )
    init.add_argument(
        "--out", type=Path, metavar="FILE", help="the config to write (SOURCE's name, with .yaml)"
    )

    train = command("train", _train, "Train, or resume training, and export embeddings.")
    train.add_argument("--config", type=Path, required=True, metavar="FILE")

    embed = command("embed", _embed, "Export from a finished run, also for changed tables.")
    embed.add_argument("run", type=Path, metavar="RUN", help="the run's folder")
    embed.add_argument("--out", type=Path, required=True, metavar="DIR")
    embed.add_argument("--as-of", metavar="DATE", help="leave out what is dated later")

    inspect = command("inspect", _inspect, "Describe the graph and the run, without training.")
    inspect.add_argument("--config", type=Path, required=True, metavar="FILE")

    evaluate = command("evaluate", _evaluate, "Score embeddings by KNN and K-means.")
    evaluate.add_argument(
        "source", type=Path, metavar="RUN", help="a run's folder; with --embeddings, also a config"
    )
    evaluate.add_argument(
        "--embeddings", type=Path, metavar="FILE", help="Parquet, .npy or word2vec text to score"
    )
    evaluate.add_argument("--out", type=Path, metavar="FILE", help="also save the scores as JSON")

    sweep = command("sweep", _sweep, "Search settings and compare variants over seeds.")
    sweep.add_argument("file", type=Path, metavar="FILE", help="the sweep file")
    sweep.add_argument("--jobs", type=int, default=1, metavar="N", help="runs at a time (1)")

    for scores_a_split in (evaluate, sweep):
        scores_a_split.add_argument(
            "--split", choices=["test", "valid"], default="test", help="the nodes to score (test)"
        )
    for takes_overrides in (train, embed, inspect, evaluate, sweep):
        takes_overrides.add_argument(
            "overrides", nargs="*", metavar="key.path=value", help="settings to override"
        )

    neighbors = command("neighbors", _neighbors, "List the nodes most similar to one node.")
    links = command("links", _links, "List a node's most likely missing links.")
    for query in (neighbors, links):
        query.add_argument("run", type=Path, metavar="RUN", help="a run's or an export's folder")
        query.add_argument("type", metavar="TYPE")
        query.add_argument("id", nargs="?", metavar="ID")
        query.add_argument("--all", action="store_true", help="for every node of the type")
        query.add_argument("--out", type=Path, metavar="FILE", help="the Parquet file of --all")
        query.add_argument("-k", type=int, default=10, help="how many (10)")
    links.add_argument("--relation", metavar="NAME", help="only this one (each of the node's type)")
    neighbors.add_argument("--among", metavar="TYPE", help="the type to search (the node's own)")

    synth = command("synth", _synth, "Write a generated graph in OGB's own layout.")
    synth.add_argument("name", choices=["ogbn-mag", "mag240m", "ogbl-biokg"])
    synth.add_argument("--root", type=Path, required=True, metavar="DIR")
    synth.add_argument("--scale", type=float, default=1.0, help="share of the real size (1)")
    synth.add_argument("--seed", type=int, default=0)
    return parser


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    # argparse takes only one run of positionals, and overrides may stand on both sides of a flag.
    arguments, rest = parser.parse_known_args(argv)
    if "all" in arguments and arguments.id is None and len(rest) == 1 and rest[0][:2] != "--":
        arguments.id = rest.pop()  # it stands after a flag
    if rest and ("overrides" not in arguments or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        arguments.overrides += rest
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(argv)
    # Read when torch loads. By default its idle threads spin for milliseconds, which makes a job
    # ten times slower as soon as another program wants a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    try:
        with watchdog.watched():
            arguments.action(arguments)
    except (Exception, KeyboardInterrupt) as error:
        status = failures.report(error)
        if watchdog.under_torchrun():
            watchdog.exit_now(status)
        return status
    return 0
