"""The one way in which models, configs and tokenizers are loaded."""

import hashlib
from pathlib import Path
from typing import Any


def pretrained(kind: Any, name: str, revision: str | None, **options: Any) -> Any:
    """A fetched model is loaded as a folder. By its name, even with `local_files_only`,
    transformers asks the hub about a commit that it has, and waits for an answer.
    """
    from huggingface_hub import try_to_load_from_cache

    listing = fetched_listing(name, revision)
    files = listing.read_text("utf-8").splitlines() if listing.exists() else []
    found = [try_to_load_from_cache(name, file, revision=revision) for file in files]
    if found and all(isinstance(path, str) for path in found):
        name = str(Path(str(found[0])).parent)
    return kind.from_pretrained(
        name, revision=revision or "main", trust_remote_code=False, **options
    )


def fetched_listing(name: str, revision: str | None) -> Path:
    """It names a commit's files once all are here. The cache alone could lack a chat template."""
    from huggingface_hub import constants

    digest = hashlib.sha256(f"{name} {revision}".encode()).hexdigest()
    return Path(constants.HF_ASSETS_CACHE, "radio", digest)
