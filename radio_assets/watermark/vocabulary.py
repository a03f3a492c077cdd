"""A key colours token ids, so it means something only together with one vocabulary."""

from __future__ import annotations

import hashlib
import json
from typing import TYPE_CHECKING, Any

from radio_assets.errors import ModelError
from radio_assets.watermark.hub import pretrained

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedTokenizerFast


def load_tokenizer(name: str, revision: str | None = None) -> PreTrainedTokenizerFast:
    from transformers import AutoTokenizer

    tokenizer = _load(AutoTokenizer, "the tokenizer", name, revision)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelError(f"The tokenizer of {name} has no tokenizer.json, which Radio needs.")
    # A saved tokenizer can carry both settings, and either would change what is scored.
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.name_or_path = name
    return tokenizer


def load_config(name: str, revision: str | None = None) -> PreTrainedConfig:
    """It has the model's logit width, which is often more than its tokenizer has tokens."""
    from transformers import AutoConfig

    return _load(AutoConfig, "the model config", name, revision)


def fingerprint(tokenizer: PreTrainedTokenizerFast) -> str:
    """Identifies the vocabulary. Tokens added on top, as chat variants have, do not count."""
    vocabulary = tokenizer.backend_tokenizer.get_vocab(with_added_tokens=False)
    return hashlib.sha256(json.dumps(sorted(vocabulary.items())).encode()).hexdigest()


def _load(auto: Any, what: str, name: str, revision: str | None) -> Any:
    try:
        return pretrained(auto, name, revision)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot load {what} of {name}: {str(error).splitlines()[0]}") from error
