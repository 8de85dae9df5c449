"""The limit and the use of memory, on stand-ins for the cgroup files and for macOS."""

from types import SimpleNamespace

import pytest

from dgl_gahne.runtime import memory

V1, UNLIMITED = "memory.limit_in_bytes", 9223372036854771712


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/job/step", {"job/memory.max": 4096, "job/step/memory.max": "max"}),
        (
            "4:memory:/job/step\n3:cpu:/other\n0::/",
            {f"memory/job/{V1}": 4096, f"memory/job/step/{V1}": UNLIMITED, f"memory/other/{V1}": 1},
        ),
        ("4:memory:/docker/abc\n1:name=systemd:/docker/abc", {f"memory/{V1}": 4096}),
    ],
    ids=["v2", "v1 under Slurm", "v1 in Docker"],
)
def test_the_lowest_enclosing_limit_counts(tmp_path, monkeypatch, own, limits):
    for name, content in {"own": own, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.limit.__wrapped__() == 4096


def test_mapped_files_do_not_count_on_macos(monkeypatch):
    def proc_pid_rusage(pid, version, usage):
        usage[8], usage[9] = 9 * 10**9, 2 * 10**9  # resident size and footprint
        return 0

    library = SimpleNamespace(proc_pid_rusage=proc_pid_rusage)
    monkeypatch.setattr(memory.ctypes, "CDLL", lambda _: library)
    monkeypatch.setattr(memory, "limit", lambda: 5 * 10**9)
    rank = SimpleNamespace(pid=1, memory_info=lambda: SimpleNamespace(rss=9 * 10**9))
    memory.check_use([rank] * 2)
    with pytest.raises(MemoryError, match=r"holds 6\.0 GB"):
        memory.check_use([rank] * 3)
