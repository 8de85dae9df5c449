import sys

import pytest

from benchmarks.bounded import extrapolate
from benchmarks.features.__main__ import main
from benchmarks.features.cases import CASES, job_before, selected
from benchmarks.features.markdown import tables
from benchmarks.measure import CommandError, measure


def test_an_estimate_leaves_out_the_warm_up():
    ends = [0, 5, 8, 10, 12, 13, 14]
    assert extrapolate(ends[:-1], 100, steps=2) is None
    assert extrapolate(ends, 100, steps=2) == 100
    assert extrapolate([0, 9, 10], 2, steps=20) == 10


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
@pytest.mark.slow
def test_memory_includes_child_processes():
    child = "import time; held = b'x' * 300_000_000; time.sleep(2)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    assert 0.3 < measure(sys.executable, "-c", parent).peak("private") < 0.4


def test_a_failed_command_gives_no_figure():
    with pytest.raises(CommandError, match="no such graph"):
        measure(sys.executable, "-c", "raise SystemExit('no such graph')")


def test_growth_above_the_bound_is_marked():
    def result(start, training, memory):
        sizes = {"rss": 1 + memory, "private": 1 + memory}
        times = {"phases": {"start": start, "training": training}, "imports": 1, "seconds": 1}
        return {**times, **sizes, "after_imports": {"rss": 1, "private": 1}}

    results = {"scaling/mag/gcn": result(1, 2, 0.5), "mag/gcn": result(9, 30, 5)}
    last = tables(selected(["scaling/mag/gcn"]), results).splitlines()[-1]
    assert last == "| mag/gcn | start 9.0, training **15.0** | 10.0 | 10.0 |"


def test_a_case_follows_the_job_whose_run_it_reads():
    for place, case in enumerate(CASES):
        assert job_before(case) in (None, *CASES[:place])


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
@pytest.mark.slow
def test_a_case_runs_from_its_files_to_the_table(tmp_path, capsys):
    main([str(tmp_path), "768-features/sampled", "--scale", "0.002", "--limit", "600"])
    assert "| 768-features/sampled | start " in capsys.readouterr().out
