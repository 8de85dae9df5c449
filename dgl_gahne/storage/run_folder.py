"""A run's folder: which run it belongs to, and the names of its files."""

from pathlib import Path
from typing import Any

from dgl_gahne.config.loading import dump_config
from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.storage import files

RUN_FORMAT = 1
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


def identity(config: Config, fingerprint: str) -> dict[str, Any]:
    """What makes a run this run, by key path."""
    flat: dict[str, Any] = {"data": fingerprint}
    for name, value in config.model_dump(mode="json", exclude=_FREE_SETTINGS).items():
        section = value if isinstance(value, dict) else {"": value}
        flat |= {f"{name}.{key}".rstrip("."): setting for key, setting in section.items()}
    return flat


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "run.json"
        self.lock = path / ".lock"
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.json"  # written last, so it marks a finished run
        self.model = path / "model.safetensors"
        self.learned_ids = path / "learned_ids.parquet"
        self.checkpoints = path / "checkpoints"
        self.embeddings = path / "embeddings"
        self.predictions = path / "predictions.parquet"
        self.report = path / "report.html"
        self.tensorboard = path / "tensorboard"

    @classmethod
    def of(cls, config: Config, config_name: str, fingerprint: str) -> "RunFolder":
        default = Path("runs", config_name, files.digest(identity(config, fingerprint)))
        return cls(config.output or default.resolve())

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        run = cls(path.expanduser().resolve())
        if not run.record.is_file():
            inside = sorted(found.parent for found in run.path.glob(f"*/{run.record.name}"))
            hint = f" Did you mean {' or '.join(map(str, inside[:3]))}?" if inside else ""
            raise GahneError(f"{path} is not a run's folder: it has no {run.record.name}.{hint}")
        run._saved_identity()
        return run

    def _saved_identity(self) -> dict[str, Any]:
        record = files.read_json(self.record)
        if not isinstance(record, dict) or "identity" not in record:
            raise GahneError(f"{self.record} was not written by dgl-gahne.")
        files.check_format(record.get("format_version"), RUN_FORMAT, self.record)
        return dict(record["identity"])

    def epochs_done(self) -> int:
        done = [int(path.name.split("-")[1]) for path in self.checkpoints.glob("epoch-*tensors")]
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

    def check_same_run(self, config: Config, fingerprint: str) -> None:
        wanted = identity(config, fingerprint)
        if self.record.exists():
            saved = self._saved_identity()
            changes = [
                "the data or its settings" if key == "data" else f"{key} ({old} -> {wanted[key]})"
                for key, old in saved.items()
                if old != wanted[key]
            ]
            if changes:
                raise GahneError(
                    f"{self.path} holds a different run. Changed: {', '.join(changes)}. "
                    "Choose another `output`, or delete that folder."
                )

    def claim(self, config: Config, fingerprint: str) -> None:
        record = {"format_version": RUN_FORMAT, "identity": identity(config, fingerprint)}
        files.write_json(self.record, record)
        files.write_text(self.config, dump_config(config.model_copy(update={"output": self.path})))
