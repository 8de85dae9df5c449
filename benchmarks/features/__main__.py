"""Times each feature, saves the results in FOLDER as they come, and prints them as Markdown.

python -m benchmarks.features FOLDER [filter ...]

A filter is the start of a case's title, with wildcards: `mag`, `scaling`, `mag/gcn`, `'*/link'`.
`scaling` repeats the large cases on a tenth of the edges. A rerun skips the cases that finished.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.features.cases import selected
from benchmarks.features.markdown import describe, tables
from benchmarks.features.runner import Runner
from dgl_gahne.storage.files import read_json, write_json


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.features",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("folder", type=Path, help="for the graphs, caches and runs: about 50 GB")
    add("filters", nargs="*", metavar="filter")
    add("--scale", type=float, default=1, help="of all graphs (1)")
    add("--limit", type=float, default=900, help="seconds until a case is given up (900)")
    add("--again", action="store_true", help="also run the cases that finished")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--list", action="store_true", help="only list the cases")
    instead("--inputs", action="store_true", help="only write the graphs")
    instead("--saved", action="store_true", help="only print the saved results")
    return parser


def main(argv: list[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_intermixed_args(argv)
    if unknown := [word for word in options.filters if not selected([word])]:
        parser.error(f"no case matches {', '.join(unknown)}; --list names them")
    cases, folder = selected(options.filters), options.folder.resolve()
    runner = Runner(folder, options.scale, options.limit)
    if options.list:
        return print(*(case.title for case in cases), sep="\n")
    if options.inputs:
        for case in cases:
            runner.make_inputs(case)
        return None
    saved = folder / f"features-{options.scale:g}.json"
    results = read_json(saved) if saved.exists() else {}
    for case in cases:
        finished = "phases" in results.get(case.title, {})
        if not options.saved and (options.again or not finished):
            results[case.title] = runner.time(case)
            write_json(saved, results)
            print(f"{case.title}: {describe(results[case.title])}", file=sys.stderr)
    return print(tables(cases, results))


if __name__ == "__main__":
    main()
