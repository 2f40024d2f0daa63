import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real sonar data."""
    if not os.environ.get("FLS_TEST_DATA"):
        pytest.skip("FLS_TEST_DATA is not set; docs/data.md says where to get the data")
    return Path(os.environ["FLS_TEST_DATA"])
