"""A folder of exported embeddings: its file names, its manifest, and what may replace it."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from dgl_gahne.errors import GahneError
from dgl_gahne.storage import files
from dgl_gahne.storage.link_file import holds_links
from dgl_gahne.storage.ownership import holds_predictions

EMBEDDINGS_FORMAT = 1

MANIFEST = "manifest.json"

PREDICTIONS = "predictions.parquet"

LINKS = "links.safetensors"

_UNSAFE = re.compile(r'^\.|[\x00-\x1f\x7f/\\:*?"<>|%]')


def file_stems(node_types: Iterable[str]) -> dict[str, str]:
    """A file name for each type that stays in its folder and is distinct on any file system."""
    stems, taken = {}, {PREDICTIONS.removesuffix(".parquet"), ""}
    for name in node_types:
        stem = _UNSAFE.sub(lambda found: f"%{ord(found.group()):02X}", name)
        if stem.casefold() in taken or stem.endswith(".ids") or len(stem.encode()) > 200:
            stem = f"{stem[:40]}-{files.digest(name)}"
        taken.add(stem.casefold())
        stems[name] = stem
    return stems


def check_replaceable(folder: Path, other_files: Collection[str]) -> None:
    """An export replaces its folder, so that may hold nothing but an earlier export.

    other_files: what the new export writes beside the vectors.
    """
    if not folder.exists():
        return
    if not folder.is_dir() or folder.is_mount() or folder == Path.cwd():
        raise GahneError(f"An export cannot replace {folder}. Name a new folder.")
    ours = {".DS_Store", "Thumbs.db"}  # what file browsers leave
    manifest = files.read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    if isinstance(manifest, dict) and "data_fingerprint" in manifest:
        ours |= {MANIFEST}.union(*manifest["files"].values())
        if hashes := manifest.get("other_files"):
            present = (name for name in hashes if (folder / name).is_file())
            ours |= {name for name in present if files.hash_file(folder / name) == hashes[name]}
        elif hashes is None:  # commit 00ae2eb did not record them
            known = {PREDICTIONS: holds_predictions, LINKS: holds_links}
            ours |= {name for name in set(other_files) & set(known) if known[name](folder / name)}
    if foreign := sorted({entry.name for entry in folder.iterdir()} - ours):
        raise GahneError(
            f"{folder} holds files that are not from an export ({', '.join(foreign[:3])}), and "
            "an export replaces its whole folder. Move them, or name another folder."
        )
