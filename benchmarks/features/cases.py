"""What is timed: every feature at a large size, and a covering set of ways in and shapes."""

from dataclasses import dataclass, replace
from fnmatch import fnmatch
from typing import Literal

Action = Literal["prepare", "job", "steps", "embed", "new-nodes", "evaluate", "neighbors", "links"]


@dataclass(frozen=True)
class Case:
    """`prepare` ends at the first step, `steps` is extrapolated, and `job` trains to the report.

    The other actions read the run of the job that `run` names.
    """

    graph: str
    name: str
    action: Action
    overrides: tuple[str, ...] = ()
    way: Literal["cli", "torchrun", "api", "frames"] = "cli"
    run: str = "job"
    cold: bool = False  # starts with an empty cache
    is_tenth: bool = False

    @property
    def title(self) -> str:
        return f"{'scaling/' * self.is_tenth}{self.graph}/{self.name}"

    @property
    def full_size(self) -> "Case":
        return replace(self, is_tenth=False)


_METAPATH = "model.metapaths=[{metapath}]"
_WALKS = "walks={per_node: 5, length: 20}"  # `auto` would take more walks on a tenth
_VARIANTS = {
    "gated": (),
    "attention": ("model.aggregator=attention",),
    "pooling": ("model.aggregator=pooling",),
    "sampled": ("sampling.first_hop=sampled",),
    "learned": ("model.inputs=learned",),
    "3-layers": ("model.layers=3",),
    "link": ("task=link", "model={}", "sampling={}"),
    "gahne-link": ("task=link",),
    "joint": ("task=joint",),
    "han": ("model.name=han", "model.layers=1", _METAPATH),
    **{name: (f"model.name={name}",) for name in ("gcn", "gat", "dhne", "rgcn")},
    "deepwalk": ("model.name=deepwalk", _WALKS),
    "node2vec": ("model.name=node2vec", _WALKS, "walks.p=0.5", "walks.q=2"),
    "metapath2vec": ("model.name=metapath2vec", _WALKS, _METAPATH),
    "hin2vec": ("model.name=hin2vec", _WALKS),
}
# Cheap steps, since this job is there for what follows them: scoring, export and `gahne links`.
_QUICK_LINKS = (
    "task=link",
    "link={relations: [affiliated_with], valid: 0.1, test: 0.1}",  # 10,000 each, also in a tenth
    "model={}",
    "sampling={}",
    "export.report=false",
)
_SAME_AT_BOTH_SIZES = ("model.inputs=mean", "train.precision=float32")  # a tenth counts as small
_QUICK_WALKS = ("model.name=deepwalk", "walks.per_node=1", "walks.length=20")


def _steps(graph: str, *variants: str) -> list[Case]:
    return [Case(graph, name, "steps", _VARIANTS[name]) for name in variants]


def _after_job(graph: str, *actions: Action) -> list[Case]:
    return [Case(graph, action, action) for action in actions]


_LARGE = [
    Case("ogb", "prepare", "prepare", cold=True),
    Case("mag", "job", "job"),
    *_after_job("mag", "evaluate", "neighbors"),
    *_steps("mag", *(name for name in _VARIANTS if name != "gated")),
    Case("mag", "link-job", "job", _QUICK_LINKS),
    Case("mag", "links", "links", run="link-job"),
    Case("tables", "job", "job", _SAME_AT_BOTH_SIZES, cold=True),
    *_after_job("tables", "new-nodes"),
    Case("collection", "graph2vec", "steps", cold=True),
]
_WAYS = [
    Case("small", "job", "job"),
    Case("small", "job-torchrun", "job", way="torchrun"),
    Case("small", "job-api", "job", way="api"),
    Case("small", "embed-torchrun", "embed", way="torchrun"),
    Case("small", "embed-api", "embed", way="api"),
    *_after_job("small", "evaluate"),
    Case("small", "link-job", "job", ("task=link", "train.epochs=1")),
    Case("small", "links-api", "links", way="api", run="link-job"),
    Case("small", "deepwalk-job", "job", _QUICK_WALKS),
    Case("mag", "gated-torchrun", "steps", way="torchrun"),
    Case("mag", "neighbors-api", "neighbors", way="api"),
]
_SHAPES = [
    Case("50-relations", "job", "job", cold=True),
    *_steps("50-relations", "attention", "dhne"),
    Case("biokg", "link", "steps"),
    Case("hubs", "job-frames", "job", way="frames", cold=True),
    *_steps("hubs", "link", "node2vec"),
    Case("768-features", "job", "job", cold=True),
    *_steps("768-features", "sampled"),
]
CASES = [*_LARGE, *(replace(case, is_tenth=True) for case in _LARGE), *_WAYS, *_SHAPES]


def selected(filters: list[str]) -> list[Case]:
    """The cases that a filter names, with the full-size cases that the scaling ones need."""

    def named(case: Case) -> bool:
        return any(fnmatch(f"{case.title}/", f"{word.rstrip('/')}/*") for word in filters or ["*"])

    wanted = {each for case in CASES if named(case) for each in (case, case.full_size)}
    return [case for case in CASES if case in wanted]


def job_before(case: Case) -> Case | None:
    if case.action in ("prepare", "job", "steps"):
        return None
    title = replace(case, name=case.run).title
    return next(each for each in CASES if each.title == title)
