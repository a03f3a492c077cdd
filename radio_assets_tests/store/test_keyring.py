import shutil
import stat

import pytest

from radio_assets.errors import KeyRingError
from radio_assets.store.folder import DataFolder
from radio_assets.store.keyring import KeyRing, StoredKey
from radio_assets.watermark.key import Key


def test_a_key_is_private_and_never_replaced(folder):
    ring, first = KeyRing(folder), StoredKey("mine", Key.create())
    ring.add(first)
    with pytest.raises(KeyRingError, match="never replaced"):
        ring.add(StoredKey("mine", Key.create()))
    assert ring.load("mine") == first
    assert stat.S_IMODE(ring.path("mine").stat().st_mode) == 0o600
    assert stat.S_IMODE(folder.root.stat().st_mode) == 0o700
    assert str(first.key.secret) not in repr(first) + repr(first.public())


def test_the_id_survives_a_move_and_hides_a_small_secret(folder, tmp_path):
    key = Key.create(secret=3)
    KeyRing(folder).add(StoredKey("mine", key))
    elsewhere = KeyRing(DataFolder(tmp_path / "elsewhere"))
    elsewhere.folder.private("keys")
    shutil.copy(KeyRing(folder).path("mine"), elsewhere.path("renamed"))
    assert elsewhere.load("renamed").key.key_id == key.key_id != Key.create(secret=3).key_id


def test_the_id_of_a_stored_key_never_changes():
    # printf '["ab", 3, "greenlist", 0.25, 2, "cd", null]' | sha256sum
    assert Key(3, "ab", h=2, vocabulary="cd").key_id == (
        "507f07abe7bc532253d74a3e6cfe41429112df3699ceeaf8d52f26354622a7de"
    )


@pytest.mark.parametrize(
    ("old", "new"), [("0.25", "0.5"), ('"secret": "', '"secret": "x'), ("{", "")]
)
def test_an_edited_key_file_is_refused_without_quoting_it(folder, old, new):
    ring, key = KeyRing(folder), Key.create()
    ring.add(StoredKey("mine", key))
    ring.path("mine").write_text(ring.path("mine").read_text().replace(old, new))
    with pytest.raises(KeyRingError, match="Restore it") as refusal:
        ring.load("mine")
    assert str(key.secret) not in str(refusal.value) + str(refusal.value.__cause__)
