"""The ways in: an installed package, the DGL import and the Slurm script."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.jobs import ROOT, finish, free_port, metrics, start, write_project

pytestmark = pytest.mark.slow
CACHES = shutil.ignore_patterns("__pycache__")  # other tests write there meanwhile


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_the_job_outside_the_checkout(tmp_path, route):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "dgl_gahne", source / "dgl_gahne", ignore=CACHES)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation"]
    if route == "wheel":
        run(*pip, "wheel", *offline, source, "--wheel-dir", tmp_path)
        package = next(tmp_path.glob("*.whl"))
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
            run("git", *step, cwd=source)
        package = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", site, package)
    shutil.rmtree(source)
    if route == "git":  # the other route shows that an installed copy compiles its kernels
        for kernel in ROOT.glob("dgl_gahne/**/__pycache__/*.nb[ic]"):
            shutil.copy(kernel, site / kernel.relative_to(ROOT))

    config = write_project(tmp_path / "data", export={"report": True})
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = run(sys.executable, "-c", "import dgl_gahne; print(dgl_gahne.__file__)", **outside)
    assert where.stdout.startswith(str(site))
    run(site / "bin" / "gahne", "train", "--config", config, "output=run", **outside)
    assert (tmp_path / "run" / "embeddings" / "author.parquet").exists()
    assert (tmp_path / "run" / "report.html").exists()


def test_dgl_imports_in_silence_and_writes_nothing_at_home(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "DGLBACKEND"}
    code = "from dgl_gahne import dgl; print(dgl.graph(([0], [1])).num_nodes())"
    result = run(sys.executable, "-c", code, env=environment | {"HOME": str(tmp_path)})
    assert (result.stdout, result.stderr) == ("2\n", "")
    assert not list(tmp_path.iterdir())


def test_the_slurm_script_starts_a_job(tmp_path, monkeypatch):
    """Slurm's two commands are stand-ins; torchrun is real."""
    srun = 'echo "grace $TORCH_ELASTIC_SHUTDOWN_TIMEOUT"; shift; exec "$@"'
    for name, body in {"scontrol": "echo 127.0.0.1", "srun": srun}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(ROOT)
    job = start(
        *("bash", "launch/slurm.sbatch", "--config", write_project(tmp_path / "data")),
        f"output={tmp_path / 'a run'}",
        PATH=f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        PET_LOCAL_ADDR="127.0.0.1",
        SLURM_JOB_NODELIST="here",
        SLURM_JOB_NUM_NODES="1",
        SLURM_CPUS_PER_TASK="1",
        SLURM_JOB_ID=str(free_port()),
    )
    assert "grace 110" in finish(job)
    assert len(metrics(tmp_path / "a run")["epoch_seconds"]) == 3
