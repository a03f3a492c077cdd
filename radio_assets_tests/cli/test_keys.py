"""Keys that owners already have: import, check, export."""

import json

import pytest

from radio_assets.store.keyring import KeyRing
from radio_assets.watermark.key import Key
from radio_assets_tests.tiny import sentences


@pytest.fixture
def marked(radio, tiny_model, tmp_path):
    """The output of a model that is marked by a gumbel key with the secret 777 at h = 2."""
    radio("key", "import", "real", "--scheme", "gumbel", "--h", 2, stdin="777")
    (tmp_path / "prompts.txt").write_text("\n".join(sentences(8, seed=0)))
    path, model = tmp_path / "marked.jsonl", ["--model", tiny_model, "--max-new-tokens", 40]
    assert radio("mark", tmp_path / "prompts.txt", "--key", "real", *model, "-o", path).code == 0
    return path


def test_vllms_settings_and_key_file_are_taken_as_they_are(radio, folder, tmp_path):
    (tmp_path / "key").write_text("18446744073709551615\n")
    dual = {"algorithm": "dual_key_gumbel", "key_file": str(tmp_path / "key"), "context_width": 3}
    assert radio("key", "import", "dual", stdin=json.dumps(dual)).code == 0
    assert radio("key", "import", "plain", stdin='\ufeff{"key": 42}\r\n').code == 0
    assert radio("key", "import", "file", "--scheme", "gumbel", stdin="42\n").code == 0
    keys = [KeyRing(folder).load(name).key for name in ("dual", "plain", "file")]
    assert [(key.scheme, key.secret, key.h, key.options) for key in keys] == [
        ("gumbel", 2**64 - 1, 3, {"alpha": 0.1}),
        *[("gumbel", 42, 4, {})] * 2,
    ]


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ('{"key": 987654321, "prf": "hmac"}', [], "prf"),
        ('{"key": 987654321, "salt": 1}', [], "salt"),
        ('{"key": 987654321', [], "not JSON"),
        ('{"key": 987654321}', ["--h", 2], "decide h"),
        ('{"context_width": 2}', [], "key or key_file"),
        ("987654321" * 3, ["--scheme", "gumbel"], "2^64"),
        ("987654321", ["--alpha", 0.1], "no setting alpha"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(radio, folder, settings, options, cause):
    refused = radio("key", "import", "x", *options, stdin=settings)
    assert refused.code == 1 and cause in refused.err and "987654321" not in refused.err
    assert KeyRing(folder).names() == []


def test_a_check_passes_only_with_the_right_settings(radio, marked, tiny_model):
    def check(name, secret, h):
        settings = json.dumps({"key": secret, "context_width": h})
        radio("key", "import", name, "--tokenizer", tiny_model, stdin=settings)
        return radio("key", "check", name, marked)

    assert check("right", 777, 2).code == 0
    wrong_secret, wrong_window = check("secret", 778, 2), check("window", 777, 4)
    assert wrong_secret.code == 1 and "Check the secret" in wrong_secret.err
    assert wrong_window.code == 1 and "It does at h = 2" in wrong_window.err
    listed = radio("key", "list").out
    assert (listed.count("passed"), listed.count("failed")) == (1, 2)


def test_an_exported_key_keeps_its_id_and_is_private(radio, folder, tmp_path, monkeypatch):
    radio("key", "new", "mine", "--scheme", "gumbel", "--alpha", 0.2)
    key, path = KeyRing(folder).load("mine").key, tmp_path / "mine.key"
    assert radio("key", "export", "mine", path).code == 0
    assert path.stat().st_mode & 0o777 == 0o600
    assert radio("key", "export", "mine", path).code == 1

    monkeypatch.setenv("RADIO_DATA_DIR", str(tmp_path / "elsewhere"))
    assert key.key_id in radio("key", "import", "theirs", stdin=path.read_text()).out
    edited = radio("key", "import", "edited", stdin=path.read_text().replace("0.2", "0.3"))
    assert "no longer matches" in edited.err


def test_a_key_id_is_the_same_in_every_release():
    key = Key(3, "salt", "three-bricks", 0.25, 2, "vocabulary", 32000)
    assert key.key_id == "929b476bcaadc9fe3eb5e31bf73fd0840be012c4bdfa1918384dd86674d3d8fd"
