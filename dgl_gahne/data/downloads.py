"""Files fetched from the network and archives unpacked, each whole or not at all."""

import tarfile
import zipfile
import zlib
from pathlib import Path

from dgl_gahne.errors import GahneError
from dgl_gahne.storage.files import atomic, hash_file, publish


def _partial(destination: Path) -> Path:
    return destination.with_name(f".{destination.name}.download")


def bytes_fetched(destination: Path) -> int:
    """How much an interrupted download has left."""
    return _partial(destination).stat().st_size if _partial(destination).exists() else 0


def fetch(url: str, sha256: str | None, destination: Path) -> Path:
    """Download `url` to `destination`, unless a file with that checksum is there already.

    Callers that may race hold a lock.
    """

    def mismatch(path: Path) -> str | None:
        if sha256 is None or (found := hash_file(path)) == sha256.lower():
            return None
        return f"its SHA-256 is {found}, expected {sha256}"

    if destination.is_file() and not mismatch(destination):
        return destination
    from dgl_gahne.data.transfer import Transfer  # `requests` is slow to import

    destination.parent.mkdir(parents=True, exist_ok=True)
    transfer = Transfer(url, _partial(destination))
    try:
        transfer.run()
        if problem := mismatch(transfer.partial):
            transfer.clear()
            raise ValueError(problem)
        publish(transfer.partial, destination)
    except (OSError, ValueError) as error:  # the errors of `requests` are OSErrors
        kept = f"{transfer.size / 1e6:,.1f} MB are kept, and the same command goes on from there.\n"
        raise GahneError(
            f"Could not download {url}: {error}\n{kept * transfer.resumable}"
            f"Fetch it on a machine with network access and put it at {destination}."
        ) from error
    finally:
        if not transfer.resumable:
            transfer.clear()
    return destination


def unzip(archive: Path, folder: Path) -> None:
    """Make `folder` hold the contents of `archive`, and nothing else."""
    try:
        with zipfile.ZipFile(archive) as opened, atomic(folder) as partial:
            partial.mkdir()
            opened.extractall(partial)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise GahneError(
            f"{archive} is not a whole zip file ({error}). Delete it and fetch it again."
        ) from error


def untar(archive: Path, folder: Path) -> None:
    """As `unzip`. The filter refuses members that lead out of the folder."""
    try:
        with tarfile.open(archive) as opened, atomic(folder) as partial:
            partial.mkdir()
            opened.extractall(partial, filter="data")
    except (tarfile.TarError, zlib.error, EOFError) as error:
        raise GahneError(f"{archive} cannot be unpacked ({error}).") from error
