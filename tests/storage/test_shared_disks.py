"""Stand-ins for NFS and Lustre. Threads whose `flock` excludes nobody play the hosts."""

import errno
import fcntl
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dgl_gahne.config.loading import load_config
from dgl_gahne.data import tables
from dgl_gahne.data.prepare import prepare
from dgl_gahne.errors import GahneError
from dgl_gahne.storage import cache, files, turns
from tests.support.jobs import metrics, train_here, write_project


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK], ids=["local", "ENOSYS", "ENOLCK"])
def weak_locks(request, monkeypatch):
    def flock(*_):
        if request.param:
            raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.fixture
def data(tmp_path):
    return load_config(write_project(tmp_path), [f"data.cache={tmp_path / 'cache'}"]).data


def test_hosts_build_one_whole_store(weak_locks, data, monkeypatch):
    read, reads = tables.read, []

    def slow_read(*arguments):
        reads.append(time.sleep(0.2))
        return read(*arguments)

    monkeypatch.setattr(tables, "read", slow_read)
    with ThreadPoolExecutor() as hosts:
        graphs = list(hosts.map(prepare, [data] * 3))
    assert len(reads) == 1
    assert [graph.num_nodes for graph in graphs] == [76] * 3


@pytest.mark.parametrize("weak_locks", [errno.ENOSYS], indirect=True)
def test_a_run_needs_no_locks(weak_locks, tmp_path):
    run = train_here(write_project(tmp_path / "data"), tmp_path / "run", "train.epochs=1")
    assert metrics(run)["best_epoch"] == 1


def test_the_lease_of_a_dead_host_runs_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(turns, "LEASE_SECONDS", 1)
    lease = tmp_path / "lock.lease"
    with turns.in_turn(tmp_path / "lock"):
        left = lease.read_text().replace(socket.gethostname(), "elsewhere")
    lease.write_text(left)
    with turns.in_turn(tmp_path / "lock"):
        assert "elsewhere" not in lease.read_text()
    assert "Waiting for another process" in capsys.readouterr().out


def test_a_writer_that_lost_its_turn_publishes_nothing(tmp_path):
    store = tmp_path / "store"
    with pytest.raises(GahneError, match="took over"), files.atomic(store) as suspended:
        files.write_text(suspended / "first", "")
        with files.atomic(store) as successor:
            for name in ("first", "second"):
                files.write_text(successor / name, "whole")
        files.write_text(suspended / "second", "")
    assert {path.name: path.read_text() for path in store.iterdir()} == {
        "first": "whole",
        "second": "whole",
    }
    assert list(tmp_path.iterdir()) == [store]


def test_what_a_killed_writer_left_is_cleared(tmp_path):
    for name in (".a.0123abcd.partial", ".a.npy.0123abcd.partial"):
        files.write_text(tmp_path / name / "half", "")
    files.write_text(tmp_path / "a", "")
    assert {path.name for path in tmp_path.iterdir()} == {"a", ".a.npy.0123abcd.partial"}


def test_a_store_that_another_host_uses_is_kept(weak_locks, tmp_path, monkeypatch):
    store, job = tmp_path / "store", lambda: None
    store.mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "elsewhere")
        cache.hold(store, owner=job)
    cache.remove_unless_held(store)
    assert store.exists()
    del job
    cache.remove_unless_held(store)
    assert list(tmp_path.iterdir()) == []


def test_files_that_nfs_keeps_hide_no_error_and_stop_no_later_job(data, monkeypatch):
    def fail(config, scratch, encoders):
        (scratch / ".nfs0001").touch()
        raise GahneError("the first error")

    def unlink(path, unlink=os.unlink, **options):
        if not Path(path).name.startswith(".nfs"):
            unlink(path, **options)

    with monkeypatch.context() as nfs:
        nfs.setattr(os, "unlink", unlink)
        with monkeypatch.context() as patch, pytest.raises(GahneError, match="the first error"):
            patch.setattr(tables, "read", fail)
            prepare(data)
        assert prepare(data).num_nodes == 76
        assert list(data.cache.rglob(".nfs0001"))
