"""What is timed: every feature at a large size, and a covering set of ways in and shapes."""

from dataclasses import dataclass, replace
from fnmatch import fnmatch
from typing import Literal

Way = Literal["cli", "torchrun", "api", "frames"]


@dataclass(frozen=True)
class Case:
    """`prepare` ends at the first step, `training` before the export, and `job` with the report.

    Their words are overrides. Those of a `command` are all of its arguments. The runner fills in
    the names in angle brackets.
    """

    graph: str
    name: str
    action: Literal["prepare", "training", "job", "command"]
    words: tuple[str, ...] = ()
    way: Way = "cli"
    after: str | None = None  # the name of the job whose run is <run>
    cold: bool = False  # starts with an empty cache
    is_tenth: bool = False

    @property
    def title(self) -> str:
        return f"{'scaling/' * self.is_tenth}{self.graph}/{self.name}"

    @property
    def full_size(self) -> "Case":
        return replace(self, is_tenth=False)


_METAPATH = "model.metapaths=[<metapath>]"
_WALKS = "walks={per_node: 1, length: 20}"  # `auto` would take more walks on a tenth
_BILINEAR = ("task=link", "model={}", "sampling={}")
# A network's epoch is capped at a million pairs, which this relation just reaches at full size.
# It has as many held-out pairs in a tenth.
_ONE_RELATION = "link={relations: [affiliated_with], valid: 0.1, test: 0.1}"
_VARIANTS = {
    "attention": ("model.aggregator=attention",),
    "pooling": ("model.aggregator=pooling",),
    "sampled": ("sampling.first_hop=sampled",),
    "learned": ("model.inputs=learned",),
    "3-layers": ("model.layers=3",),
    "link": _BILINEAR,
    "gahne-link": ("task=link", _ONE_RELATION),
    "joint": ("task=joint", _ONE_RELATION),
    "han": ("model.name=han", "model.layers=1", _METAPATH),
    **{name: (f"model.name={name}",) for name in ("gcn", "gat", "dhne", "rgcn")},
    "deepwalk": ("model.name=deepwalk", _WALKS),
    "node2vec": ("model.name=node2vec", _WALKS, "walks.p=0.5", "walks.q=2"),
    "metapath2vec": ("model.name=metapath2vec", _WALKS, _METAPATH),
    "hin2vec": ("model.name=hin2vec", _WALKS),
}
_SAME_AT_BOTH_SIZES = ("model.inputs=mean", "train.precision=float32")  # a tenth counts as small
_REGRESSION = ("task=regression", "data.labels.column=spent", *_SAME_AT_BOTH_SIZES)
_NEW_DATA = "data.root=<grown> data.cache=<out>-cache"
# For each command: the job that it follows, and its arguments.
_COMMANDS = {
    "init": (None, "init <folder> --out <out>/config.yaml"),
    "inspect": (None, "inspect --config <config>"),
    "evaluate": ("job", "evaluate <run>"),
    "neighbors": ("job", "neighbors <run> paper 1"),
    "embed": ("job", "embed <run> --out <out>"),
    "as-of": ("job", "embed <run> --out <out> --as-of 2024-10-01"),
    "new-nodes": ("job", f"embed <run> --out <out> {_NEW_DATA}"),
    "warm-start": (
        "job",
        f"train --config <config> output=<out> train.start_from=<run> {_NEW_DATA}",
    ),
    "links": ("link-job", "links <run> author 1"),
    "all-links": ("link-job", "links <run> author --all --out <out>/top.parquet"),
    "one-node": ("link-job", "one-node <run> author affiliated_with 1"),
}


def _trainings(graph: str, *variants: str) -> list[Case]:
    return [Case(graph, name, "training", _VARIANTS[name]) for name in variants]


def _commands(graph: str, *names: str, way: Way = "cli") -> list[Case]:
    suffix = f"-{way}" * (way != "cli")
    return [
        Case(graph, name + suffix, "command", tuple(words.split()), way, after)
        for name in names
        for after, words in [_COMMANDS[name]]
    ]


_LARGE = [
    Case("ogb", "prepare", "prepare", cold=True),
    Case("mag", "job", "job"),
    *_commands("mag", "evaluate", "neighbors"),
    *_trainings("mag", *_VARIANTS),
    Case("mag", "link-job", "job", (*_BILINEAR, _ONE_RELATION)),
    *_commands("mag", "links"),
    *_commands("mag", "one-node", way="api"),
    Case("tables", "job", "job", _SAME_AT_BOTH_SIZES, cold=True),
    *_commands("tables", "init", "inspect", "new-nodes", "warm-start"),
    Case("tables", "regression", "job", _REGRESSION, cold=True),
    Case("dated", "job", "job", _SAME_AT_BOTH_SIZES, cold=True),
    *_commands("dated", "as-of"),
    Case("collection", "graph2vec", "training", cold=True),
]
_WAYS = [
    Case("small", "job", "job"),
    Case("small", "job-torchrun", "job", way="torchrun"),
    Case("small", "job-api", "job", way="api"),
    *_commands("small", "embed", way="torchrun"),
    *_commands("small", "embed", way="api"),
    *_commands("small", "evaluate", "inspect"),
    Case("small", "link-job", "job", ("task=link", "train.epochs=1")),
    *_commands("small", "links", way="api"),
    *_commands("small", "all-links"),
    Case("small", "deepwalk-job", "job", _VARIANTS["deepwalk"]),
    Case("mag", "gated-torchrun", "training", way="torchrun"),
    *_commands("mag", "neighbors", way="api"),
]
_SHAPES = [
    Case("50-relations", "job", "job", cold=True),
    *_trainings("50-relations", "attention", "dhne"),
    Case("biokg", "link", "training"),
    Case("hubs", "job-frames", "job", way="frames", cold=True),
    *_trainings("hubs", "link", "node2vec"),
    Case("768-features", "job", "job", cold=True),
    *_trainings("768-features", "sampled"),
]
CASES = [*_LARGE, *(replace(case, is_tenth=True) for case in _LARGE), *_WAYS, *_SHAPES]


def selected(filters: list[str]) -> list[Case]:
    """The cases that a filter names, with the full-size cases that the scaling ones need."""

    def named(case: Case) -> bool:
        return any(fnmatch(f"{case.title}/", f"{word.rstrip('/')}/*") for word in filters or ["*"])

    wanted = {each for case in CASES if named(case) for each in (case, case.full_size)}
    return [case for case in CASES if case in wanted]


def job_before(case: Case) -> Case | None:
    if case.after is None:
        return None
    title = replace(case, name=case.after).title
    return next(each for each in CASES if each.title == title)
