"""A run's folder: which run it belongs to, and the names of its files."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dgl_gahne.config.loading import REMARK, RUN_CONFIG, RUN_RECORD, dump_config
from dgl_gahne.config.schema import Config
from dgl_gahne.config.upgrades import ADDED, Flat, flatten, upgraded
from dgl_gahne.errors import GahneError
from dgl_gahne.storage import files

RUN_FORMAT = 2
CHECKPOINT_NAMES = f"epoch-{'[0-9]' * 6}-step-{'[0-9]' * 9}.safetensors"
_SPARSE = "data.sparse_features"
# These may change between two starts of one run.
_FREE_SETTINGS: dict[str, Any] = {
    "data": True,  # the data's fingerprint covers its settings
    "train": {
        "epochs",
        "precision",
        "device",
        "threads",
        "checkpoint_seconds",
        "timeout_seconds",
        "tensorboard",
    },
    "export": True,
    "output": True,
}


class Identity(NamedTuple):
    """What makes a run this run."""

    settings: Flat  # resolved, and with the data's fingerprint under "data"
    given: list[str]  # those that the user chose; the others were defaults of their release

    @classmethod
    def of(cls, given: Config, resolved: Config, fingerprint: str) -> "Identity":
        chosen = flatten(given.model_dump(exclude=_FREE_SETTINGS, exclude_unset=True))
        settings = flatten(resolved.model_dump(mode="json", exclude=_FREE_SETTINGS))
        keys = [key for key, value in chosen.items() if value != "auto"]
        data = {"data": fingerprint, _SPARSE: resolved.data.sparse_features}
        return cls(data | settings, [*data, *keys])

    @property
    def hashed(self) -> Flat:
        """What names a folder. An added setting counts only once it changes something."""
        return {key: v for key, v in self.settings.items() if (key, v) not in ADDED.items()}

    def conflicts(self, wanted: "Identity") -> list[str]:
        """Why `wanted` is another run. Defaults that have changed in between are no reason."""
        return [
            "the data or its settings" if key == "data" else f"{key} ({old} -> {new})"
            for key, new in wanted.settings.items()
            if (old := self.settings.get(key, new)) != new and key in (*self.given, *wanted.given)
        ]


class RunFolder:
    """The files of the run in `path`, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / RUN_RECORD
        self.lock = path / ".lock"
        self.config = path / RUN_CONFIG
        self.metrics = path / "metrics.json"  # written last, so it marks a finished run
        self.model = path / "model.safetensors"
        self.learned_ids = path / "learned_ids.parquet"
        self.start = path / "start.safetensors"  # with train.start_from
        self.checkpoints = path / "checkpoints"
        self.embeddings = path / "embeddings"
        self.predictions = path / "predictions.parquet"
        self.report = path / "report.html"
        self.tensorboard = path / "tensorboard"

    def evaluation(self, split: str) -> Path:
        return self.path / ("evaluation.json" if split == "test" else f"evaluation-{split}.json")

    @classmethod
    def by_default(cls, config_name: str, wanted: Identity) -> "RunFolder":
        """The folder named by the hash, or else one in which another release began this run."""
        hashed = cls(Path("runs", config_name, files.digest(wanted.hashed)).resolve())
        others = {} if hashed.path.exists() else cls.of_config(config_name)
        return next((run for run, found in others.items() if not found.conflicts(wanted)), hashed)

    @classmethod
    def of_config(cls, config_name: str) -> dict["RunFolder", Identity]:
        """The runs in the default folders of a config."""
        records = Path("runs", config_name).resolve().glob(f"{'[0-9a-f]' * 16}/{RUN_RECORD}")
        found = {}
        for run in (cls(path.parent) for path in sorted(records)):
            with suppress(GahneError):  # a damaged or newer neighbour
                found[run] = run.identity()
        return found

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        run = cls(path.expanduser().resolve())
        if not run.record.is_file():
            inside = sorted(found.parent for found in run.path.glob(f"*/{RUN_RECORD}"))
            hint = f" Did you mean {' or '.join(map(str, inside[:3]))}?" if inside else ""
            raise GahneError(f"{path} is not a run's folder: it has no {RUN_RECORD}.{hint}")
        run.identity()
        return run

    def identity(self) -> Identity:
        record = files.read_json(self.record)
        if not isinstance(record, dict) or "identity" not in record:
            raise GahneError(f"{self.record} was not written by dgl-gahne.")
        files.check_format(record.get("format_version"), RUN_FORMAT, self.record)
        given = upgraded(dict.fromkeys(record.get("given") or record["identity"], "given"))
        return Identity(upgraded(record["identity"]), [k for k in given if given[k] == "given"])

    def epochs_done(self) -> int:
        done = [int(path.name.split("-")[1]) for path in self.checkpoints.glob(CHECKPOINT_NAMES)]
        if self.metrics.exists():
            done.append(len(files.read_json(self.metrics)["epoch_seconds"]))
        return max(done, default=0)

    def check_not_foreign(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise GahneError(f"output: {self.path} is a file. Name a folder.")
        visible = self.path.is_dir() and [p for p in self.path.iterdir() if p.name[0] != "."]
        if visible and not self.record.exists():
            raise GahneError(
                f"output: {self.path} holds other files ({visible[0].name}) and no run. "
                "Name a new or empty folder."
            )

    def require_same_run(self, wanted: Identity) -> Identity:
        """The identity of the run in this folder, which is `wanted` if there is none yet."""
        if not self.record.exists():
            return wanted
        stored = self.identity()
        if changes := stored.conflicts(wanted):
            raise GahneError(
                f"{self.path} holds a different run. Changed: {', '.join(changes)}. "
                "Choose another `output`, or delete that folder."
            )
        settings = {key: stored.settings.get(key, new) for key, new in wanted.settings.items()}
        return Identity(settings, stored.given)

    def write_settings(self, config: Config, identity: Identity) -> None:
        record = {"identity": identity.settings, "given": identity.given}
        files.write_json(self.record, {"format_version": RUN_FORMAT} | record)
        files.write_text(self.config, REMARK + dump_config(config))
