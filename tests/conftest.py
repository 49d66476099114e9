import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets."""
    if not os.environ.get("STATEWISE_DATA"):
        pytest.skip("set STATEWISE_DATA to the folder of real data sets")
    return Path(os.environ["STATEWISE_DATA"]).resolve()
