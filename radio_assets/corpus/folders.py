"""Texts from a file, a folder or standard input."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from radio_assets.corpus.tables import FORMATS, PLAIN_FORMATS, format_of
from radio_assets.corpus.texts import Text, TextFile
from radio_assets.errors import InputError, require

STANDARD_INPUT = "-"


class Texts:
    """Read once, as a stream. What was read is known afterwards."""

    def __init__(self, path: Path, stdin_format: str | None = None, **options: Any) -> None:
        """`options` are those of `TextFile`."""
        require(stdin_format in (None, *FORMATS), f"--format is one of {', '.join(FORMATS)}.")
        self._path, self._format, self._options = path, stdin_format, options
        self.text_columns: dict[str, None] = {}
        self.prompt_columns: dict[str, None] = {}
        self.empty_rows = self.other_files = 0

    def __iter__(self) -> Iterator[Text]:
        if str(self._path) == STANDARD_INPUT:
            yield from self._standard_input()
        elif self._path.is_dir():
            yield from self._folder()
        else:
            yield from self._file(self._path)

    def _file(self, path: Path) -> Iterator[Text]:
        file = TextFile(path, **self._options)
        self.text_columns[file.text_column] = None
        self.prompt_columns |= dict.fromkeys(file.prompt_columns)
        yield from file
        self.empty_rows += file.empty_rows

    def _folder(self) -> Iterator[Text]:
        names = sorted(p.relative_to(self._path) for p in self._path.rglob("*") if p.is_file())
        visible = [name for name in names if not any(part[0] == "." for part in name.parts)]
        readable = [name for name in visible if format_of(name) in FORMATS]
        self.other_files = len(visible) - len(readable)
        if not readable:
            raise InputError(
                f"{self._path} has no file of texts. Radio reads {', '.join(FORMATS)}."
            )
        for name in readable:
            if not (self._path / name).stat().st_size:
                self.empty_rows += 1
            elif format_of(name) in PLAIN_FORMATS:
                # In a folder, a plain file is one document.
                file = TextFile(self._path / name)
                self.text_columns[file.text_column] = None
                yield Text(1, "\n".join(str(line.text) for line in file), "", str(name))
            else:
                yield from (replace(text, file=str(name)) for text in self._file(self._path / name))

    def _standard_input(self) -> Iterator[Text]:
        start = sys.stdin.buffer.read(4096)
        # JSON read as plain lines would have its prompts scored.
        opening = start.removeprefix(b"\xef\xbb\xbf").lstrip()[:1]
        suffix = self._format or {b"{": "jsonl", b"[": "json"}.get(opening, "txt")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"stdin.{suffix}")
            with path.open("wb") as file:
                file.write(start)
                shutil.copyfileobj(sys.stdin.buffer, file)
            yield from self._file(path)
