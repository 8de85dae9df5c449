import shutil

import pytest

from dgl_gahne.config.sources import OgbData
from dgl_gahne.data import downloads, ogb

SCALES = {"ogbn-mag": 0.001, "mag240m": 0.00001, "ogbl-biokg": 0.005}


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    fetch = downloads.fetch

    def guarded(url, *arguments):
        assert url.startswith("http://127.0.0.1:"), f"a test tried to download {url}"
        return fetch(url, *arguments)

    monkeypatch.setattr(downloads, "fetch", guarded)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    return {name: ogb.write_generated(name, root, scale) for name, scale in SCALES.items()}


@pytest.fixture
def copy_of(originals, tmp_path):
    """Gives the folder of a generated data set that the test may change."""

    def copy_of(name):
        return shutil.copytree(originals[name], tmp_path / "root" / originals[name].name)

    return copy_of


@pytest.fixture
def read(tmp_path_factory):
    def read(name, root):
        config = OgbData(source="ogb", name=name, root=root)
        return ogb.read(config, tmp_path_factory.mktemp("scratch"))

    return read
