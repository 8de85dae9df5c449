import gc
import os
import secrets
from pathlib import Path

import pytest
from hypothesis import settings

# Test processes run side by side, and would otherwise each take every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that no worker is left alone with one at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks the million objects of the imported libraries


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GAHNE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def postgres():
    """The address of a new, empty database."""
    if not (server := os.environ.get("GAHNE_TEST_POSTGRES")):
        pytest.skip("no PostgreSQL server: run `.ci/with-postgres make test`")
    import psycopg

    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield f"{server}/{name}"
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request, tmp_path):
    """The address of an empty database of each kind."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return str(tmp_path / f"shop #1%20.{request.param}")


@pytest.fixture(autouse=True, scope="session")
def first_random_stream():
    """As in a command, the sampling thread draws first, so runs here equal those of workers."""
    from dgl_gahne import dgl
    from dgl_gahne.runtime.dgl_import import dgl_thread

    dgl_thread().submit(dgl.seed, 0).result()
