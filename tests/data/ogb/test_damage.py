import gzip
import os
import re
import zipfile

import numpy as np
import pytest
import torch

from dgl_gahne.data.ogb import DATASETS, mag, mag240m, raw
from dgl_gahne.errors import GahneError

CITES = "raw/relations/paper___cites___paper/edge.csv.gz"
WRITES = "processed/author___writes___paper/edge_index.npy"


@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize("keep", [0, 0.5, None], ids=["empty", "truncated", "missing"])
def test_any_broken_file_is_named(copy_of, read, name, keep):
    folder = copy_of(name)
    for path in (folder / file for file in DATASETS[name].inputs):
        whole = path.read_bytes()
        path.unlink()
        if keep is not None:
            path.write_bytes(whole[: int(len(whole) * keep)])
        with pytest.raises(GahneError, match=re.escape(str(path))):
            read(name, folder.parent)
        path.write_bytes(whole)


@pytest.mark.parametrize(
    "file, first_line, message",
    [
        (CITES, "0,736", "expected paper ids from 0 to 735, found 736"),
        (CITES, "-1,0", "found -1"),
        (CITES, "0,99999999999", "99999999999"),
        (CITES, "0,", "invalid value"),
        (CITES, "0,1,2", "Expected 2 columns"),
        (CITES, "", "expected 5,416 rows, found 5,415"),
        (CITES, "0,1\n0,2", "expected 5,416 rows, found 5,417"),
        (mag.FEATURES, ",".join(["nan"] * 128), "row 1 holds NaN"),
        (mag.LABELS, "349", "expected classes from 0 to 348"),
        (mag.SPLIT_FILES[1], "736", "found 736"),
        (mag.SPLIT_FILES[2], "0", "paper 0 is in both train and test"),
        (raw.NODE_COUNTS, "a,b,c,d", "expected counts of"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_rows_in_ogbn_mag(copy_of, read, file, first_line, message):
    folder = copy_of("ogbn-mag")
    lines = gzip.decompress((folder / file).read_bytes()).decode().splitlines()
    (folder / file).write_bytes(gzip.compress("\n".join([first_line, *lines[1:]]).encode(), 1))
    with pytest.raises(GahneError, match=f"{file} is damaged: .*{message}"):
        read("ogbn-mag", folder.parent)


@pytest.mark.parametrize(
    "file, change, message",
    [
        (WRITES, lambda edges: edges + 1, "expected author ids"),
        (WRITES, np.transpose, r"shape \(2, any\)"),
        (WRITES, lambda edges: edges.astype(object), "Python objects"),
        (mag240m.FEATURES, lambda rows: rows + np.inf, "NaN or infinity"),
        (mag240m.LABELS, lambda labels: labels * np.nan, "found nan"),
    ],
)
def test_bad_arrays_in_mag240m(copy_of, read, file, change, message):
    folder = copy_of("mag240m")
    np.save(folder / file, change(np.load(folder / file)))
    with pytest.raises(GahneError, match=f"{file} is damaged: .*{message}"):
        read("mag240m", folder.parent)


@pytest.mark.parametrize("numpy_module", [b"numpy.core", b"numpy._core"])
def test_splits_saved_as_numpy_arrays_are_read(copy_of, read, tmp_path, numpy_module):
    folder = copy_of("mag240m")
    expected = read("mag240m", folder.parent).labels.split
    splits = torch.load(folder / mag240m.SPLIT, weights_only=True)
    torch.save({name: ids.numpy() for name, ids in splits.items()}, tmp_path / "arrays.pt")
    with (
        zipfile.ZipFile(tmp_path / "arrays.pt") as saved,
        zipfile.ZipFile(folder / mag240m.SPLIT, "w") as renamed,
    ):
        for entry in saved.namelist():
            renamed.writestr(entry, re.sub(rb"numpy\._?core", numpy_module, saved.read(entry)))
    assert np.array_equal(read("mag240m", folder.parent).labels.split, expected)


def test_code_in_a_pickle_is_not_run(copy_of, read, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = copy_of("mag240m")
    torch.save({"paper": MakesFolder()}, folder / mag240m.META)
    with pytest.raises(GahneError, match=r"meta\.pt is damaged"):
        read("mag240m", folder.parent)
    assert not (tmp_path / "ran").exists()
