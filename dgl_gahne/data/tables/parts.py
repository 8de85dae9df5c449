"""Tables that are folders of parts, as Spark, Hive, Dask and Arrow write them."""

from fnmatch import fnmatch
from pathlib import Path, PurePath
from urllib.parse import unquote

from dgl_gahne.errors import GahneError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parts_in(folder: Path) -> list[Path]:
    """Like pandas, it passes over every name that starts with a dot or an underscore."""
    if (folder / "_delta_log").is_dir():
        raise GahneError(
            f"{folder} is a Delta table, whose files also hold deleted rows. Export it as Parquet."
        )
    return [
        path
        for path in folder.rglob("*")
        if not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    ]


def is_leftover(match: str, pattern: str) -> bool:
    """Whether a wildcard has matched what a writer left behind, as `_temporary/` or `_SUCCESS`."""
    path = PurePath(match)
    hidden = [name for name in path.parts[: -1 if path.suffix else None] if name.startswith("_")]
    asked = [name for name in PurePath(pattern).parts if name.startswith("_")]
    return any(not any(fnmatch(name, each) for each in asked) for name in hidden)


def partition_of(path: PurePath) -> dict[str, str]:
    """The columns that folders such as `split=train` give to every row of the file."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    return {unquote(key): "" if value == _NO_VALUE else unquote(value) for key, value in pairs}
