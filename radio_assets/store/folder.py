"""The data folder, and how small records in it are written and read."""

import json
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from radio_assets.errors import ArtifactError, RadioError

FORMAT = 1
"""Of key files, manifests and study records."""

_OWN_ENTRIES = re.compile(r"README\.md|artifacts|dagster|keys|locks|reports|studies|radio\..*")


@dataclass(frozen=True, slots=True)
class DataFolder:
    root: Path

    @classmethod
    def default(cls) -> "DataFolder":
        return cls(Path(os.environ.get("RADIO_DATA_DIR") or "data").expanduser().resolve())

    def private(self, name: str) -> Path:
        """A subfolder to write in. Texts beside their scores give the mark away, so it is 0700."""
        path = self.root / name
        if not path.is_dir():
            self.root.mkdir(parents=True, exist_ok=True)
            # A folder that also holds other things, such as /tmp, is not ours to close.
            if all(_OWN_ENTRIES.fullmatch(entry.name) for entry in self.root.iterdir()):
                self.root.chmod(0o700)
            path.mkdir(mode=0o700, exist_ok=True)
        return path

    def lock(self, name: str) -> FileLock:
        """The system frees it when its holder dies."""
        return FileLock(self.private("locks") / name)

    def write(self, path: Path, text: str) -> None:
        """Replace a file whole or not at all. Only its owner can read it."""
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name(f".{path.name}.draft")
        with self.lock("write"):
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            draft.replace(path)


def record_text(record: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **record}, indent=2) + "\n"


def read_record(path: Path, failure: type[RadioError] = ArtifactError) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
        version = int(record.pop("format"))
    except (ValueError, KeyError, TypeError, AttributeError, FileNotFoundError):
        # The cause is left out because it could quote a key file.
        raise failure(f"{path} is damaged. Restore it from a backup.") from None
    if version > FORMAT:
        raise failure(f"{path} has format {version}, newer than {FORMAT}. Upgrade Radio.")
    return record


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
