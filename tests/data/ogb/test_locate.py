"""Finding and downloading the data, with none of the `ogb` package's traps."""

import shutil
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from dgl_gahne.config.sources import OgbData
from dgl_gahne.data import ogb
from dgl_gahne.data.ogb import DATASETS
from dgl_gahne.errors import GahneError

RANK = """
import sys
from dataclasses import replace
from pathlib import Path
from dgl_gahne.config.sources import OgbData
from dgl_gahne.data import ogb
from dgl_gahne.data.ogb import DATASETS

url, root, scratch = sys.argv[1:]
DATASETS["ogbn-mag"] = replace(DATASETS["ogbn-mag"], url=lambda: url)
print("ready", flush=True)
print(ogb.read(OgbData(source="ogb", root=root), Path(scratch)).nodes["paper"].count)
"""

IMPORT = """
import sys, threading, types
# A stand-in for the library that asks the network, so that a failure here stays on this machine.
sys.modules["outdated"] = outdated = types.ModuleType("outdated")
outdated.check_outdated = lambda *arguments: print("version check")
exec(sys.argv[1])
from dgl_gahne.data.ogb.evaluator import official_accuracy
assert official_accuracy("ogbn-mag", [1], [1]) == official_accuracy("mag240m", [1], [1])
assert sys.modules["outdated"] is outdated and threading.active_count() == 1
"""


@pytest.fixture
def archive(originals, tmp_path):
    """A zip laid out like the published one."""
    shutil.copytree(originals["ogbn-mag"], tmp_path / "mag")
    (tmp_path / "mag" / "GENERATED.json").unlink()
    return Path(shutil.make_archive(tmp_path / "published", "zip", tmp_path, "mag"))


def use_url(monkeypatch, url):
    monkeypatch.setitem(DATASETS, "ogbn-mag", replace(DATASETS["ogbn-mag"], url=lambda: url))


@pytest.fixture
def server(archive, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.downloads += 1
            server.may_answer.wait(60)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(archive.read_bytes())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.downloads, server.may_answer = 0, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/mag.zip"
        use_url(monkeypatch, server.url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def snapshot(root):
    return {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}


@pytest.mark.slow
def test_ranks_with_closed_input_share_one_download(server, tmp_path, tmp_path_factory):
    command = ["sh", "-c", 'exec "$@" <&-', "sh", sys.executable, "-c", RANK, server.url]
    ranks = [
        subprocess.Popen(
            [*command, tmp_path / "root", tmp_path_factory.mktemp("scratch")],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        for _ in range(3)
    ]
    first_lines = [rank.stdout.readline() for rank in ranks]
    server.may_answer.set()
    assert [rank.communicate(timeout=60)[0] for rank in ranks] == [b"736\n"] * 3
    assert first_lines == [b"ready\n"] * 3
    assert server.downloads == 1


def test_without_a_root_the_download_goes_to_the_cache_once(server, tmp_path):
    server.may_answer.set()
    config = OgbData(source="ogb", cache=tmp_path / "cache")
    paths = ogb.source_files(config)
    assert paths == ogb.source_files(config)
    assert all(path.is_relative_to(tmp_path / "cache/ogb/ogbn_mag") for path in paths)
    assert not ogb.read(config, tmp_path).generated
    assert server.downloads == 1
    assert not (tmp_path / "cache/ogb/mag.zip").exists()


def test_without_a_network_one_message_says_where_to_put_the_zip(
    archive, tmp_path, monkeypatch, read
):
    root = tmp_path / "root"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        use_url(monkeypatch, f"http://127.0.0.1:{deaf.getsockname()[1]}/mag.zip")
        with pytest.raises(GahneError, match=f"put it at {root / 'mag.zip'}"):
            read("ogbn-mag", root)
        assert not (root / "ogbn_mag").exists()

        shutil.copy(archive, root / "mag.zip")
        assert read("ogbn-mag", root).nodes["paper"].count == 736
        assert (root / "mag.zip").exists()


def test_a_zip_of_something_else_is_named(archive, tmp_path, read):
    archive.rename(tmp_path / "mag240m_kddcup2021.zip")
    with pytest.raises(GahneError, match=r"kddcup2021\.zip is not mag240m"):
        read("mag240m", tmp_path)


def test_a_download_that_cannot_fit_is_not_started(tmp_path, monkeypatch, read):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=50e9))
    with pytest.raises(GahneError, match=r"about 400\.0 GB are needed"):
        read("mag240m", tmp_path)


def test_a_root_that_cannot_be_written_is_explained(archive, read):
    with pytest.raises(GahneError, match=r"Set data\.root to a writable folder"):
        read("ogbn-mag", archive / "below_a_file")


@pytest.mark.parametrize("root", [".", "mag"], ids=["unzipped by hand", "the folder itself"])
def test_other_places_for_the_folder(archive, tmp_path, read, root):
    assert read("ogbn-mag", tmp_path / root).nodes["paper"].count == 736


@pytest.mark.parametrize("name", DATASETS)
def test_loading_twice_without_the_release_file_writes_and_prints_nothing(
    copy_of, read, capfd, name
):
    folder = copy_of(name)
    (folder / DATASETS[name].release_file).unlink()
    before = snapshot(folder.parent)  # unchanged afterwards, so a read-only folder works too
    for _ in range(2):
        assert "another release" in read(name, folder.parent).notes[-1]
    assert snapshot(folder.parent) == before
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "first",
    [
        "pass",
        "from dgl_gahne import dgl",
    ],
)
@pytest.mark.slow
def test_importing_ogb_is_silent_and_starts_no_version_check(first):
    result = subprocess.run([sys.executable, "-c", IMPORT, first], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.slow
def test_a_broken_pyg_does_not_stop_ogbs_evaluator(tmp_path):
    (tmp_path / "torch_geometric.py").write_text("raise AttributeError('made for another torch')")
    program = f"""
import sys, numpy
sys.path.insert(0, {str(tmp_path)!r})
from dgl_gahne.data.ogb.evaluator import official_accuracy
print(official_accuracy("ogbn-mag", numpy.array([0, 1]), numpy.array([0, 0])))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("0.5\n", "")
