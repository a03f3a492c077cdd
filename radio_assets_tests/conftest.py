import os
from pathlib import Path

import pytest
from hypothesis import settings

from radio_assets_tests.tiny import save_tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("RADIO_TEST_DATA")
    if not folder:
        pytest.skip("RADIO_TEST_DATA does not name the folder of reference data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny-model"))
