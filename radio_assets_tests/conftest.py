import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("RADIO_TEST_DATA")
    if not folder:
        pytest.skip("RADIO_TEST_DATA does not name the folder of reference data")
    return Path(folder).resolve()
