import os
from pathlib import Path

import pytest
from hypothesis import settings

# Test processes run side by side, and would otherwise each take every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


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


@pytest.fixture(autouse=True, scope="session")
def first_random_stream():
    """As in a command, the sampling thread draws first, so runs here equal those of workers."""
    from dgl_gahne import dgl
    from dgl_gahne.runtime.dgl_import import dgl_thread

    dgl_thread().submit(dgl.seed, 0).result()
