"""Files fetched from the network and archives unpacked, each whole or not at all."""

import zipfile
import zlib
from pathlib import Path

from dgl_gahne.errors import GahneError
from dgl_gahne.storage.files import atomic

_TIMEOUT_SECONDS = 30  # of silence, not for the whole transfer


def fetch(url: str, sha256: str | None, destination: Path) -> Path:
    """Download `url` to `destination`, unless a file with that checksum is there already."""
    import pooch

    def mismatch(path: Path) -> str | None:
        if sha256 is None or (found := pooch.file_hash(str(path))) == sha256.lower():
            return None
        return f"its SHA-256 is {found}, expected {sha256}"

    if destination.is_file() and not mismatch(destination):
        return destination
    try:
        with atomic(destination) as partial:
            pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, str(partial), None)
            if problem := mismatch(partial):
                raise ValueError(problem)
    except (OSError, ValueError) as error:  # the errors of `requests` are OSErrors
        raise GahneError(
            f"Could not download {url}: {error}\n"
            f"Fetch it on a machine with network access and put it at {destination}."
        ) from error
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
