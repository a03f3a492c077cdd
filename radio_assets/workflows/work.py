"""What a builder is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from radio_assets.progress import Progress
from radio_assets.store.artifacts import Artifact
from radio_assets.store.keyring import StoredKey

Facts = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Work:
    folder: Path
    resume: Path
    """For shards and checkpoints. It outlives a stopped run, and goes when the work is done."""
    inputs: Mapping[str, Artifact]
    stored_key: StoredKey | None
    """Given only to the stages that name the key as an input, and to the key's own."""
    progress: Progress

    @property
    def key(self) -> StoredKey:
        assert self.stored_key is not None
        return self.stored_key
