"""Where the files that a config names are, after downloading them if need be."""

import glob
import re
from collections.abc import Iterable
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

from dgl_gahne.config.addresses import is_server
from dgl_gahne.config.sources import CollectionSection
from dgl_gahne.config.tables import Download, Feature, IdFile, LabelTable, TableFile, TablesData
from dgl_gahne.data.downloads import fetch, untar, unzip
from dgl_gahne.data.tables.databases import engine_of, logs_of
from dgl_gahne.data.tables.parts import is_leftover, partition_of, parts_in
from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.storage.cache import cache_folder, locked


class MissingFileError(GahneError):
    """No file has a name that the config gives."""


class Sources:
    """Finds a config's files under its root, or in the cache after a download."""

    def __init__(self, config: TablesData | CollectionSection) -> None:
        self.cache = cache_folder(config.cache)
        self._database: str | None = getattr(config, "database", None)
        if config.root is None and config.download:
            self._roots = _download(config.download, self.cache)
        else:
            self._roots = [config.root or Path.cwd()]

    def address(self, entry: TableFile | Feature | IdFile) -> str:
        """The entry's file, or else the config's database."""
        address = entry.file or self._database
        assert address is not None
        return address

    def is_database(self, entry: TableFile) -> bool:
        address = self.address(entry)
        return is_server(address) or engine_of(self.find(address)[0]) is not None

    def folder(self, name: str) -> Path | None:
        return next((root / name for root in self._roots if (root / name).is_dir()), None)

    def partition(self, path: Path) -> dict[str, str]:
        inside = (path.relative_to(root) for root in self._roots if path.is_relative_to(root))
        return partition_of(next(inside, path))

    def find(self, pattern: str) -> list[Path]:
        """The file of that name, the parts in that folder, or a glob's files, in natural order."""
        for root in self._roots:
            if (root / pattern).is_file():
                return [root / pattern]
            if (root / pattern).is_dir():
                matches = parts_in(root / pattern)
            else:
                names = glob.glob(pattern, root_dir=root, recursive=True)
                matches = [root / name for name in names if not is_leftover(name, pattern)]
            if found := sorted(
                set(filter(Path.is_file, matches)), key=lambda path: (_pieces(path), path)
            ):
                return found
        path = self._roots[0] / pattern
        if path.is_dir():
            raise MissingFileError(f"The folder {path} holds no part of a table.")
        if not path.parent.is_dir():
            raise MissingFileError(f"No file matches {path}. Check the name and `data.root`.")
        neighbours = sorted(entry.name for entry in path.parent.iterdir())[:200]
        raise MissingFileError(f"No file matches {path}. {suggest(path.name, neighbours)}")

    def has(self, pattern: str) -> bool:
        try:
            return bool(self.find(pattern))
        except MissingFileError:
            return False

    def find_all(
        self, patterns: list[str], target: Iterable[LabelTable | IdFile | None], optional: bool
    ) -> list[Path]:
        """Each file once, in this order. Missing files of an `optional` target are left out."""
        labels = [self.address(entry) for entry in target if entry]
        patterns = patterns + [each for each in labels if not optional or self.has(each)]
        found = [path for each in patterns if not is_server(each) for path in self.find(each)]
        return list(dict.fromkeys(each for path in found for each in [path, *logs_of(path)]))

    def find_one(self, pattern: str) -> Path:
        first, *others = self.find(pattern)
        if others:
            raise GahneError(f"'{pattern}' matches {len(others) + 1} files. Name a single file.")
        return first

    def require_order(self, entry: TableFile, partner: str) -> None:
        """Rows that meet `partner`'s by position need files whose numbers tell their order."""
        pattern = self.address(entry)
        if self.is_database(entry):
            if not entry.is_ordered:
                raise GahneError(
                    f"The rows of {entry.title} are matched to those of {partner} by position, "
                    "but a database keeps no order. Match them by `id`, or give it a `query` with "
                    "ORDER BY."
                )
            return
        for one, other in pairwise(self.find(pattern)):
            differing = (a for a, b in zip(_pieces(one), _pieces(other), strict=False) if a != b)
            if not isinstance(next(differing, None), int):
                raise GahneError(
                    f"The rows of '{pattern}' are matched to those of {partner} by position, but "
                    f"the names do not tell whether {one} or {other} comes first. Number the "
                    "files in their order, as in part_0 and part_1, or join them into one."
                )


def _pieces(path: Path) -> list[str | int]:
    """Text and numbers in turn, so that part_2 sorts before part_10."""
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]


def source_files(config: TablesData, labels_optional: bool = False) -> list[Path]:
    features = [feature for table in config.nodes.values() for feature in table.features]
    sources = Sources(config)
    patterns = [sources.address(table) for table in config.nodes.values() if table.title]
    patterns += [feature.file for feature in features if feature.file]
    patterns += map(sources.address, config.edges)
    patterns += [each.encoder for each in features if each.encoder and sources.folder(each.encoder)]
    target = [config.labels, *config.split.id_files] if config.labels else []
    return sources.find_all(patterns, target, labels_optional)


def _download(downloads: list[Download], cache: Path) -> list[Path]:
    """Fetch what the cache lacks, and return the folders that hold the tables."""
    checksums = "".join(download.sha256.lower() for download in downloads)
    folder = cache / "downloads" / sha256(checksums.encode()).hexdigest()[:16]
    roots = [folder]
    for download in downloads:
        path = folder / Path(urlsplit(download.url).path).name
        try:
            with locked(folder / ".lock"):  # other configs may name the same files
                fetch(download.url, download.sha256, path)
        except GahneError as error:
            raise GahneError(
                f"{error}\nOr set `data.root` to a folder that holds the data set's files."
            ) from error
        if path.name.lower().endswith((".zip", ".tar.gz", ".tgz")):
            unpacked = path.with_suffix(".unpacked")
            with locked(folder / ".lock"):
                if not unpacked.is_dir():
                    (unzip if path.suffix.lower() == ".zip" else untar)(path, unpacked)
            roots.append(unpacked / download.folder)
    return roots
