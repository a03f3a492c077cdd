"""Make keys, and match them with tokenizers."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from radio_assets.errors import KeyRingError, ModelError, require
from radio_assets.store.folder import DataFolder
from radio_assets.store.keyring import KeyRing, StoredKey
from radio_assets.watermark.key import Key, scheme_class
from radio_assets.watermark.vocabulary import fingerprint, load_config, load_tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


def add_key(
    folder: DataFolder,
    name: str,
    *,
    scheme: str | None = None,
    gamma: float | None = None,
    h: int | None = None,
    tokenizer: str | None = None,
    revision: str | None = None,
    vocab_size: int | None = None,
    secret: int | None = None,
) -> StoredKey:
    """Store a new key. Without a `secret`, one is drawn."""
    ring, scheme = KeyRing(folder), scheme or "greenlist"
    ring.check_free(name)
    needs_vocab_size = scheme_class(scheme).needs_vocab_size
    vocabulary = None
    if tokenizer:
        if (local := Path(tokenizer).expanduser()).is_dir():
            tokenizer, revision = str(local.resolve()), None
        loaded = load_tokenizer(tokenizer, revision)
        vocabulary = fingerprint(loaded)
        if needs_vocab_size and vocab_size is None:
            with suppress(ModelError):
                vocab_size = load_config(tokenizer, revision).get_text_config().vocab_size
        require(
            vocab_size is None or vocab_size >= loaded.vocab_size,
            f"--vocab-size is {vocab_size}, but the tokenizer has {loaded.vocab_size} tokens.",
        )
    require(
        vocab_size is not None or not needs_vocab_size,
        f"A {scheme} key needs --vocab-size, the model's number of logits, "
        "as there is no model config to read it from.",
    )
    key = Key.create(
        scheme,
        secret,
        gamma=0.25 if gamma is None else gamma,
        h=h,
        vocabulary=vocabulary,
        vocab_size=vocab_size if needs_vocab_size else None,
    )
    stored = StoredKey(name, key, tokenizer, revision)
    ring.add(stored)
    return stored


def check_vocabulary(stored: StoredKey, tokenizer: PreTrainedTokenizerFast) -> None:
    """With another vocabulary a mark would read as no evidence, so that is refused."""
    if stored.key.vocabulary not in (None, fingerprint(tokenizer)):
        raise KeyRingError(
            f'The key "{stored.name}" was made for the vocabulary of {stored.tokenizer}, '
            f"and {tokenizer.name_or_path} has another. Use that tokenizer, or another key."
        )
