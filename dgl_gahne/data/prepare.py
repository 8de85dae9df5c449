"""From a data config to a prepared graph, which is built once and then only mapped."""

from collections.abc import Callable, Collection
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from dgl_gahne.config.schema import DataConfig
from dgl_gahne.config.tables import DENSE_VOCABULARY
from dgl_gahne.data.store import STORE_VERSION, open_store, write_store
from dgl_gahne.data.tables.databases import snapshot
from dgl_gahne.data.tables.databases.content import server_hashes
from dgl_gahne.errors import DamagedFileError, GahneError
from dgl_gahne.graph.data import GraphData
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.runtime.console import say
from dgl_gahne.storage import cache, files

# Smaller files are hashed at every start, which no trick of timestamps can mislead.
_REMEMBER_HASH_FROM_BYTES = 1 << 26
_MODULES = {"collection": "collection.tables", "tu": "collection.tu"}  # where not the source's name


def content_hashes(paths: list[Path], memo_path: Path) -> list[str]:
    known = files.read_json(memo_path) if memo_path.exists() else {}
    hashes, memo = [], {}
    for path in paths:
        stat = path.stat()
        # Unlike the modification time, the change time cannot be set back.
        state = files.digest([str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
        hashes.append(known.get(state) or files.hash_file(path))
        if stat.st_size >= _REMEMBER_HASH_FROM_BYTES:
            memo[state] = hashes[-1]
    if memo != known and cache.is_writable(memo_path.parent):
        files.write_json(memo_path, memo)
    return hashes


def _open_if_whole(folder: Path, fingerprint: str) -> PreparedGraph | None:
    try:
        return open_store(folder, fingerprint)
    except (DamagedFileError, FileNotFoundError, pa.ArrowInvalid):
        return None  # never built, or since eaten by a cleaner of caches


def open_or_build(
    home: Path,
    fingerprint: str,
    directed: Collection[str],
    read: Callable[[Path], GraphData],
    keep: str | None = None,
) -> PreparedGraph:
    """The store named `fingerprint` under `home`, whose lock the caller holds.

    Other stores there are removed, except that of the fingerprint `keep`.
    """
    folder = home / f"v{STORE_VERSION}-{fingerprint}"
    graph = _open_if_whole(folder, fingerprint)
    if graph is None:
        say(f"Preparing the graph (once) in {folder}", every_rank=True)
        with files.atomic(folder) as partial, files.workspace(home / "scratch") as scratch:
            write_store(partial, read(scratch), directed)
        graph = open_store(folder, fingerprint)
    kept = {folder, home / f"v{STORE_VERSION}-{keep}"}
    # What earlier contents of the same files left, unless a job is still using it.
    for other in set(home.glob("*v*-*")) - kept if cache.is_writable(home) else ():
        cache.remove_unless_held(other)
    cache.hold(folder, owner=graph.schema)
    return graph


def home_of(config: DataConfig, *names: Any) -> Path:
    encodes = config.source == "tables" and any(table.features for table in config.nodes.values())
    name = files.digest([*names, encodes and config.sparse_features])
    return cache.cache_folder(config.cache) / "prepared" / name


def settings_of(config: DataConfig) -> dict[str, Any]:
    """What the fingerprint covers. `sparse_features` is a part of the run's identity instead."""
    left_out = {"root", "cache", "sparse_features"}
    # Without defaults, so that a setting which a later release adds leaves fingerprints alone.
    settings = config.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
    if config.source == "tables" and not config.sparse_features:
        for table in settings.get("nodes", {}).values():
            for feature in table.get("features", []):
                if feature.get("vocabulary") == DENSE_VOCABULARY:  # which is then the default
                    del feature["vocabulary"]
    return settings


def identify(
    config: DataConfig, hashes: list[str], fitted_on: str | None, encoders: dict[str, Any] | None
) -> tuple[str, dict[str, Any] | None]:
    """The data's fingerprint, and the encoders to read it with: a model's only on changed data."""
    fingerprint = files.digest([settings_of(config), hashes])
    if fitted_on in (None, fingerprint):
        return fingerprint, None
    return files.digest([fingerprint, encoders]), encoders


def require_frames(wanted: Collection[str], given: Collection[str]) -> None:
    """Otherwise a file that happens to have a frame's name would be read in its place."""
    if missing := [name for name in wanted if name not in given]:
        raise GahneError(
            f"'{missing[0]}' was a pandas frame in training. Pass it again as frames=..., or set "
            "data.frames=[] to read files of those names."
        )


def prepare(
    config: DataConfig, fitted_on: str | None = None, encoders: dict[str, Any] | None = None
) -> PreparedGraph:
    """Open the prepared graph, building it first if the settings or the files' content are new.

    Ranks take a file lock in turn, so one of a host builds while the others wait, outside any
    collective and its time-out. A trained model passes its data's fingerprint and `encoders`, so
    that changed tables are encoded as its own were.
    """
    if config.source == "memory":
        raise GahneError(
            "This run was trained on a graph in memory. Pass the graph through the Python API."
        )
    if config.source == "tables":
        require_frames(config.frames, given=())
    source = import_module(f"dgl_gahne.data.{_MODULES.get(config.source, config.source)}")
    # A trained model can do without labels.
    options = {"labels_optional": True} if fitted_on and hasattr(config, "split") else {}
    home = home_of(config, settings_of(config), str(config.root))
    with cache.locked(home / "lock"), snapshot():
        on_servers = server_hashes(config)

        def content() -> list[str]:
            return content_hashes(source.source_files(config, **options), home / "hashes.json")

        hashes = content()
        fingerprint, encoders = identify(config, hashes + on_servers, fitted_on, encoders)

        def read(scratch: Path) -> GraphData:
            data = source.read(config, scratch, encoders)
            if content() != hashes:
                raise GahneError("A data file changed while it was being read. Start again.")
            return data

        return open_or_build(home, fingerprint, config.directed, read)


def prepare_or_reopen(
    config: DataConfig, fitted_on: str, encoders: dict[str, Any]
) -> PreparedGraph:
    """As `prepare`, but frames and DGL graphs come from the cache, if it still has them."""
    if config.source == "memory" or getattr(config, "frames", None):
        for folder in home_of(config).parent.glob(f"*/v{STORE_VERSION}-{fitted_on}"):
            if graph := _open_if_whole(folder, fitted_on):
                cache.hold(folder, owner=graph.schema)
                return graph
    return prepare(config, fitted_on, encoders)
