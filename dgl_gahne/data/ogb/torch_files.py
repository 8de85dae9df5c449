"""Reads integers from OGB's `.pt` files, in torch's zip format or in that from before torch 1.6.

Both hold a pickle. Nothing that it names is imported or called: each call is only recorded, and
the records of integer arrays are then decoded here.
"""

import pickle
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from dgl_gahne.data.ogb.checks import damaged

_OLD_FORMAT_MARK = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
}


class _Call(dict[Any, Any]):
    """Stands for a call of the class or function `name`. A dictionary, as an OrderedDict needs."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Recorder(pickle.Unpickler):
    """Notes in `types` the element type of each storage, whose bytes lie outside the pickle."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.types: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> type:
        return type("Call", (_Call,), {"name": name})

    def persistent_load(self, reference: Any) -> str:
        _, kind, key, _, _, *view = reference
        if any(view):
            raise ValueError("a view of a storage")
        self.types[key] = np.dtype(_STORAGE_TYPES[kind.name])
        return str(key)


def _read_zip(file: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].partition("/")[0]
        order = f"{root}/byteorder"
        if order in archive.namelist() and archive.read(order) != b"little":
            raise ValueError("big-endian storages")
        with archive.open(f"{root}/data.pkl") as content:
            saved = (recorder := _Recorder(content)).load()
        return saved, {
            key: np.frombuffer(archive.read(f"{root}/data/{key}"), dtype)
            for key, dtype in recorder.types.items()
        }


def _read_old_format(file: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    """Five pickles, the last a list of storages, and then each storage's length and elements."""
    mark, _version, _system = (_Recorder(file).load() for _ in range(3))
    if mark != _OLD_FORMAT_MARK:
        raise ValueError("not written by torch")
    saved, storages = (recorder := _Recorder(file)).load(), {}
    for key in _Recorder(file).load():
        dtype, count = recorder.types[key], int.from_bytes(file.read(8), "little")
        storages[key] = np.frombuffer(file.read(count * dtype.itemsize), dtype, count)
    return saved, storages


def _numpy_values(dtype: _Call, content: Any) -> np.ndarray:
    if isinstance(content, _Call):  # pickle's protocol 2 has no bytes, and encodes text instead
        content = content.arguments[0] if content.arguments else b""
    content = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(content, np.dtype(dtype.state[1] + dtype.arguments[0]))


def _decode(value: Any, storages: dict[str, np.ndarray]) -> np.ndarray:
    match value:
        case _Call(name="_reconstruct", state=(_, shape, dtype, by_columns, content)):
            return _numpy_values(dtype, content).reshape(shape, order="F" if by_columns else "C")
        case _Call(name="scalar", arguments=(dtype, content)):
            return _numpy_values(dtype, content).reshape(())
        case _Call(name="_rebuild_tensor_v2", arguments=(key, offset, shape, strides, *_)):
            storage, size = storages[key], storages[key].itemsize
            strides = [stride * size for stride in strides]
            # Unlike `as_strided`, this checks that the view lies within the storage.
            return np.ndarray(shape, storage.dtype, storage, offset * size, strides)
    return np.asarray(value)


def load_integers(path: Path, keys: list[str]) -> list[np.ndarray]:
    """These entries of a saved dictionary of integers, integer arrays or integer tensors."""
    with path.open("rb") as file:
        read = _read_zip if file.peek(2).startswith(b"PK") else _read_old_format
        try:
            saved, storages = read(file)
            arrays = [_decode(saved[key], storages) for key in keys]
            return [array.astype(np.int64, casting="safe", copy=False) for array in arrays]
        except MemoryError:
            raise
        except Exception as error:  # a broken pickle can raise anything
            raise damaged(path, f"expected only integers, under the keys {keys}") from error
