"""A file's bytes, unpacked as they are read."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa

from dgl_gahne.data.tables.formats.cells import choose
from dgl_gahne.errors import GahneError

COMPRESSED: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def members(archive: zipfile.ZipFile) -> list[str]:
    """Without folders, and without the hidden files that macOS adds."""
    names = (each.filename for each in archive.infolist() if not each.is_dir())
    return [name for name in names if not PurePath(name).name.startswith(".")]


@contextmanager
def open_bytes(path: Path, member: str | None = None) -> Iterator[tuple[io.BufferedReader, str]]:
    """The stream, and the suffix that its content would have as a plain file."""
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            name = PurePath(path.name.lower())
            if name.suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                member = choose(member, members(archive), "file", str(path))
                try:
                    stream, name = archive.open(member), PurePath(member.lower())
                except RuntimeError as error:  # it has a password, or a rare compression
                    raise GahneError(f"Cannot read {path}: {error}. Unpack it first.") from error
            if name.suffix in COMPRESSED:
                stream, name = COMPRESSED[name.suffix](stream), PurePath(name.stem)
            yield stack.enter_context(io.BufferedReader(stream)), name.suffix
    except _DAMAGE as error:
        raise GahneError(f"Cannot read {path}: {error}. Check that the file is whole.") from error
