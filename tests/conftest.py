from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real data with known answers, which is not ours to ship."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data are not here")
    return folder
