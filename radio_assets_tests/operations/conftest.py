import pytest

from radio_assets.store.folder import DataFolder
from radio_assets.store.keyring import KeyRing, StoredKey
from radio_assets_tests.keys import seeded_key


@pytest.fixture
def with_key(tiny_model):
    """Gives a data folder the key of the `finished` study."""

    def add(root):
        KeyRing(DataFolder(root)).add(StoredKey("tiny", seeded_key(0), str(tiny_model)))
        return root

    return add
