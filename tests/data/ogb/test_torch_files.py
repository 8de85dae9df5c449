import os
from collections import OrderedDict

import numpy as np
import pytest
import torch

from dgl_gahne.data.ogb.torch_files import load_integers
from dgl_gahne.errors import GahneError

GRID = np.arange(12).reshape(3, 4)
VALUES = {
    "int": 7,
    "scalar": np.int32(-7),
    "array": GRID * 2**40,
    "by columns": np.asfortranarray(GRID, ">i2"),
    "empty": GRID[:0],
    "tensor": torch.tensor(GRID, dtype=torch.int32),
    "view": torch.tensor(GRID).T[1:, ::2],
}


@pytest.fixture(params=[(False, 2), (False, 4), (True, 2), (True, 4)], ids=str)
def save(request, tmp_path, monkeypatch):
    monkeypatch.delattr(torch, "load")  # which refuses the old format, or is unsafe, by version

    def save(value):
        zipped, protocol = request.param
        path = tmp_path / "split.pt"
        torch.save(value, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
        return path

    return save


def test_both_formats_give_what_was_saved(save):
    path = save(OrderedDict(VALUES, text=[np.str_("drug")], floats=torch.ones(3)))
    for found, saved in zip(load_integers(path, list(VALUES)), VALUES.values(), strict=True):
        np.testing.assert_array_equal(found, np.asarray(saved).astype(np.int64), strict=True)


def test_only_integers_are_accepted_and_no_code_is_run(save, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    wrong = {"code": MakesFolder(), "objects": np.array([1], object), "floats": torch.ones(2)}
    path = save(wrong)
    for key in [*wrong, "absent"]:
        with pytest.raises(GahneError, match="expected only integers"):
            load_integers(path, [key])
    assert not (tmp_path / "ran").exists()


def test_a_cut_file_is_named(save):
    path = save({"a": torch.arange(100)})
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(GahneError, match=r"split\.pt is damaged"):
        load_integers(path, ["a"])
