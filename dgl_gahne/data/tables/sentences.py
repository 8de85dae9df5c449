"""Text through a pretrained sentence encoder. Each text is encoded once, and kept in the cache."""

import secrets
import time
from hashlib import blake2b
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dgl_gahne.data.tables.column import Column
from dgl_gahne.data.tables.encoders import State, Vectors, pack, unpack
from dgl_gahne.data.tables.sources import Sources
from dgl_gahne.data.tables.spelling import normalise
from dgl_gahne.errors import DamagedFileError, GahneError
from dgl_gahne.runtime.console import Progress, say
from dgl_gahne.storage import cache, files

_BATCH = 32
_SECONDS_BETWEEN_SAVES = 30  # all that an interruption loses
# A name may come to stand for other weights. This sentence's vector tells.
_PROBE = "The 3 quick brown foxes jump over a lazy dog."
_KEY = np.dtype("S16")


def _load(name: str, folder: Path | None) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except Exception as error:  # beside a torch that is too old for it, a NameError
        if find_spec("sentence_transformers") is None:
            raise GahneError(
                "An `encoder` needs the package sentence-transformers. In the clone, run: "
                "pip install '.[text]'"
            ) from error
        raise GahneError(
            f"sentence-transformers does not load beside torch {version('torch')} ({error}). "
            "Upgrade torch, or run: pip uninstall kernels && pip install 'transformers<5.4'"
        ) from error
    for pickled in folder.rglob("pytorch_model*.bin") if folder else ():
        if not any(pickled.parent.glob("*.safetensors")):
            raise GahneError(f"{pickled} is a pickle. Save the encoder again, as safetensors.")
    try:
        return SentenceTransformer(
            str(folder or name), trust_remote_code=False, model_kwargs={"use_safetensors": True}
        )
    except Exception as error:  # the hub's client and each kind of model have errors of their own
        cause = str(error).strip().partition("\n")[0]
        raise GahneError(
            f"Cannot load the encoder '{name}': {cause} Give a model's name on Hugging Face, or "
            "its folder under `data.root`. Its weights must be safetensors."
        ) from error


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    """Up to the rounding of another device."""
    return one.shape == other.shape and np.linalg.norm(one - other) <= 0.01 * np.linalg.norm(one)


def _fill_from_cache(
    folder: Path, probe: np.ndarray, keys: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """`keys` are sorted. Returns the positions that are still to be encoded."""
    missing = np.ones(len(keys), bool)
    for path in sorted(folder.glob("*.npy")) if len(keys) else ():
        try:
            stored = files.map_array(path)
        except DamagedFileError:
            continue
        if _same(probe, stored["vector"][0]):
            places = np.searchsorted(keys, stored["key"]).clip(max=len(keys) - 1)
            found = keys[places] == stored["key"]
            out[places[found]], missing[places[found]] = stored["vector"][found], False
    return np.flatnonzero(missing)


def _save(folder: Path, probe: np.ndarray, keys: np.ndarray, vectors: np.ndarray) -> None:
    stored = np.zeros(1 + len(keys), [("key", _KEY), ("vector", np.float32, probe.shape)])
    stored["vector"][0], stored["key"][1:], stored["vector"][1:] = probe, keys, vectors
    with (
        files.atomic(folder / f"{secrets.token_hex(8)}.npy") as partial,
        partial.open("wb") as file,
    ):
        np.save(file, stored)


def sentence_encoder(name: str, column: Column, sources: Sources, state: State | None) -> Vectors:
    model = _load(name, sources.folder(name))

    def encode(texts: list[str]) -> np.ndarray:
        return np.asarray(model.encode(texts, batch_size=_BATCH, show_progress_bar=False), "f4")

    probe = encode([_PROBE])[0]
    if state and not _same(probe, unpack(state.get("probe", ""))):
        raise GahneError(
            f"'{column.name}' was not encoded by these weights of '{name}' in training. Restore "
            "its `encoder`, or train again."
        )
    items = column.items()
    if column.holds_lists:
        raise GahneError(f"An `encoder` needs text, and '{column.name}' holds lists. Join them.")
    texts = normalise(items.values)
    digests = [blake2b(text.encode(), digest_size=16).digest() for text in texts.to_pylist()]
    keys, first, key_of = np.unique(np.array(digests, _KEY), return_index=True, return_inverse=True)
    texts, vectors = texts.take(first), np.empty((len(keys), len(probe)), np.float32)

    folder = sources.cache / "sentences" / files.digest([name, model.max_seq_length])
    with cache.locked(folder / "lock"):
        missing = _fill_from_cache(folder, probe, keys, vectors)
        # Texts of one length share a batch, which then needs little padding.
        missing = missing[np.argsort(pc.binary_length(texts).to_numpy()[missing], kind="stable")]
        if len(missing):
            say(f"Encoding {len(missing):,} texts of '{column.name}' with {name}", every_rank=True)
        with Progress(f"Encoding {column.name}", len(missing), every_rank=True) as progress:
            saved, saved_at = 0, time.monotonic()
            for start in range(0, len(missing), _BATCH):
                batch, done = missing[start : start + _BATCH], start + _BATCH
                vectors[batch] = encode(texts.take(batch).to_pylist())
                progress.advance(len(batch))
                if done >= len(missing) or time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                    _save(folder, probe, keys[missing[saved:done]], vectors[missing[saved:done]])
                    saved, saved_at = done, time.monotonic()

    matrix = np.full((len(column), len(probe)), np.nan, np.float32)
    matrix[items.rows] = vectors[key_of[items.codes]]
    encoder = Vectors(column.name, matrix, state)
    encoder.state = state or encoder.state | {"probe": pack(probe)}
    encoder.filled = len(column) - len(items.rows)
    return encoder
