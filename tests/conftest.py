from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real data with known answers, which is not ours to ship."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data are not here")
    return folder


@pytest.fixture
def client():
    """Of a Dask cluster within this process."""
    distributed = pytest.importorskip("distributed")
    local = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
