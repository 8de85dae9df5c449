"""Turns a case into a command, runs it, and splits its time into phases."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.features.cases import Case, job_before
from benchmarks.features.graphs import GRAPHS, config_of
from benchmarks.measure import CommandError, Trace, gahne, launcher, measure
from dgl_gahne.storage.files import remove

Result = dict[str, Any]
RANKS = 2
_GROWTH = 1.01  # of the graph that brings new nodes
_ENDS_AT = {"prepare": "Training", "training": "Keeping the model"}
# What a command imports, if not all of training.
_MODULES = {"evaluate": "jobs.evaluate", "init": "jobs.init"} | dict.fromkeys(
    ["neighbors", "links", "one-node"], "inference.embeddings"
)
# A phase ends with the first line that holds its text. One whose line is absent joins the next.
_PHASE_ENDS = {
    "start": "Training",
    "training": "Keeping the model",
    "export": "test:",
    "report": "Results are in",
}


def _phases(case: Case, trace: Trace) -> dict[str, float]:
    """Seconds without imports. Those of torchrun's ranks overlap, so they stay in."""
    ends = {name: trace.when(text) for name, text in _PHASE_ENDS.items() if trace.has(text)}
    if case.action == "command":
        ends = {"command": trace.seconds}
    phases, start = {}, 0.0
    for name, stop in ends.items():
        phases[name], start = stop - start - trace.importing(start, stop), stop
    return phases


@dataclass
class Runner:
    folder: Path
    scale: float
    limit: float
    _cached: dict[Path, set[Path]] = field(default_factory=dict)  # by config
    _imported: dict[str, Result] = field(default_factory=dict)

    def time(self, case: Case) -> Result:
        try:
            self.make_inputs(case)
            if (job := job_before(case)) and not (self._run(job) / "metrics.json").exists():
                self.make_inputs(job)
                self._measure(job)
            trace = self._measure(case)
        except CommandError as error:
            return {"error": str(error).splitlines()[-1], "output": str(error)}
        finally:
            self._forget_derived()
        return {
            "seconds": trace.seconds,
            "imports": trace.importing(0, trace.seconds),
            "phases": _phases(case, trace),
            "rss": trace.peak("highest"),
            "private": trace.peak("private"),
            "after_imports": self._import_memory(case),
        }

    def make_inputs(self, case: Case) -> None:
        """Write the graph. Unless the case is cold, its cache holds what the plain config needs."""
        config = self._config(case)
        self._arguments(case)  # which writes a grown graph if they name one
        if not (case.cold or case.action == "command" or config in self._cached):
            remove(scratch := config.with_name("scratch"))
            measure(*gahne("train", "--config", config, f"output={scratch}"), until="Training")
            self._cached[config] = set(config.with_name("cache").rglob("*"))

    def _forget_derived(self) -> None:
        """Remove what a case added to a cache, such as held-out links, so that no order matters."""
        for config, paths in self._cached.items():
            for path in set(config.with_name("cache").rglob("*")) - paths:
                remove(path)

    def _config(self, case: Case, growth: float = 1) -> Path:
        return config_of(
            self.folder, case.graph, growth * self.scale / (10 if case.is_tenth else 1)
        )

    def _run(self, case: Case) -> Path:
        return self._config(case).parent / "runs" / (case.name if case.action == "job" else "last")

    def _arguments(self, case: Case) -> list[object]:
        config, out = self._config(case), self._run(case)
        values: dict[str, Callable[[], object]] = {
            "config": lambda: config,
            "folder": lambda: config.parent,
            "out": lambda: out,
            "run": lambda: self._run(job_before(case)),
            "grown": lambda: self._config(case, _GROWTH).parent,
            "metapath": lambda: GRAPHS[case.graph].metapath,
        }
        words = list(case.words)
        if case.action != "command":
            command = "frames" if case.way == "frames" else "train"
            words = [command, "--config", "<config>", "output=<out>", *words]
            words += ["data.cache=<out>-cache"] * case.cold
        return [re.sub(r"<(\w+)>", lambda name: str(values[name[1]]()), word) for word in words]

    def _measure(self, case: Case) -> Trace:
        remove(out := self._run(case))
        remove(Path(f"{out}-cache"))
        out.mkdir(parents=True)
        if case.way in ("api", "frames"):
            program = ["-m", "benchmarks.features.through_api"]
        else:
            program = ["-m", "dgl_gahne"]
        is_alone = case.way != "torchrun"
        return measure(
            *([sys.executable] if is_alone else launcher(RANKS)),
            *program,
            *self._arguments(case),
            until=_ENDS_AT.get(case.action),
            limit=self.limit,
            PYTHONPROFILEIMPORTTIME="1" * is_alone,
        )

    def _import_memory(self, case: Case) -> Result:
        """What a process holds once it has imported the case's code."""
        module = _MODULES.get(case.words[0] if case.words else "", "jobs.train")
        if module not in self._imported:
            code = f"import time, dgl_gahne.{module}; time.sleep(0.3); print('done')"
            trace = measure(sys.executable, "-c", code, until="done")
            self._imported[module] = {kind: trace.peak(kind) for kind in ("rss", "private")}
        return self._imported[module]
