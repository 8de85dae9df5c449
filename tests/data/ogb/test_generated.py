import shutil
from types import SimpleNamespace

import pytest

from dgl_gahne.data.ogb import csv_gz, write_generated
from dgl_gahne.errors import GahneError


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_generated_folder_is_replaced_and_a_seed_gives_the_same_bytes(copy_of):
    folder = copy_of("ogbn-mag")
    before = contents(folder)
    assert contents(write_generated("ogbn-mag", folder.parent, 0.001, seed=1)) != before
    assert contents(write_generated("ogbn-mag", folder.parent, 0.001, seed=0)) == before


def test_other_data_is_never_overwritten(copy_of):
    folder = copy_of("ogbn-mag")
    (folder / "GENERATED.json").unlink()
    before = contents(folder)
    with pytest.raises(GahneError, match="does not hold generated data"):
        write_generated("ogbn-mag", folder.parent, 0.002)
    assert contents(folder) == before


def test_a_failed_write_leaves_what_was_there(copy_of, monkeypatch):
    def fail(path, array):
        raise OSError("No space left on device")

    folder = copy_of("ogbn-mag")
    before = contents(folder)
    monkeypatch.setattr(csv_gz, "write_array", fail)
    with pytest.raises(GahneError, match="No space left"):
        write_generated("ogbn-mag", folder.parent, 0.002)
    assert contents(folder) == before
    assert [path for path in folder.parent.iterdir() if path.is_dir()] == [folder]


@pytest.mark.parametrize(
    "name, scale, seed, message",
    [
        ("mag240m", 0.01, 0, r"about 3\.2 GB are needed"),
        ("ogbn_mag", 0.01, 0, "Did you mean 'ogbn-mag'"),
        ("ogbn-mag", 0, 0, "scale above 0"),
        ("ogbn-mag", float("nan"), 0, "scale above 0"),
        ("ogbn-mag", 0.01, -1, "seed of 0 or more"),
    ],
)
def test_impossible_requests_are_refused(tmp_path, monkeypatch, name, scale, seed, message):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1e9))
    with pytest.raises(GahneError, match=message):
        write_generated(name, tmp_path, scale, seed)
    assert not any(path.is_dir() for path in tmp_path.iterdir())
