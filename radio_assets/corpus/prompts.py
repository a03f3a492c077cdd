"""Prompts from Alpaca, OpenAssistant or a user's own table."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from radio_assets.corpus.columns import (
    PROMPT_COLUMNS,
    cell_text,
    choose_column,
    no_such_column,
    peek_columns,
)
from radio_assets.corpus.settings import Source
from radio_assets.corpus.tables import PLAIN_COLUMN, Row, named, normalise, read_rows
from radio_assets.errors import InputError

_OPTION = "the column setting"
_ANSWER_COLUMNS = ("output", "answer", "response", "completion")


@dataclass(frozen=True, slots=True)
class Prompts:
    prompts: list[str]
    originals: list[str]
    """The source's own answer to each prompt; empty where it has none."""
    skipped: int
    """Rows that were empty or repeated a prompt."""
    revision: str | None
    """The fingerprint that `datasets` gives a hub dataset."""


def load_prompts(source: Source) -> Prompts:
    name = Path(source.file).name if source.file else source.name
    rows, revision = _rows(source)
    columns, rows = peek_columns(rows, name)
    column = (
        choose_column(columns, source.column, PROMPT_COLUMNS, name, _OPTION)
        or (PLAIN_COLUMN if PLAIN_COLUMN in columns else None)
        or (columns[0] if len(columns) == 1 else None)
    )
    if column is None:
        raise no_such_column(columns, "prompt", name, _OPTION)
    parts = [column, "input"] if column == "instruction" else [column]
    answer = next((each for each in _ANSWER_COLUMNS if each in columns), "")

    numbered = list(enumerate(rows, 1))
    if column == PLAIN_COLUMN and {"role", "lang"} <= set(columns):
        numbered = _openassistant_prompts(numbered)
    originals: dict[str, str] = {}
    for number, row in numbered:
        cells = [cell_text(row, part, number, name).strip() for part in parts]
        if cells[0]:
            original = cell_text(row, answer, number, name).strip()
            originals.setdefault("\n\n".join(filter(None, cells)), original)
    if not originals:
        raise InputError(f'{name} has no prompts in its column "{column}".')

    prompts = list(originals)
    if source.order == "shuffled":
        prompts.sort(key=lambda prompt: hashlib.sha256(prompt.encode()).digest())
    prompts = prompts[: source.limit]
    skipped = len(numbered) - len(originals)
    return Prompts(prompts, [originals[prompt] for prompt in prompts], skipped, revision)


def _openassistant_prompts(numbered: list[tuple[int, Row]]) -> list[tuple[int, Row]]:
    """English prompter turns that were not deleted. Opening ones stand alone, so they go first."""

    def word(row: Row, column: str) -> str:
        return str(row.get(column)).strip().lower()

    turns = [
        (number, row)
        for number, row in numbered
        if (word(row, "role"), word(row, "lang")) == ("prompter", "en")
        and word(row, "deleted") not in ("true", "1", "yes")
    ]
    return sorted(turns, key=lambda turn: bool(turn[1].get("parent_id")))


def _rows(source: Source) -> tuple[Iterator[Row], str | None]:
    if source.file:
        asked = [normalise(source.column)] if source.column else []
        landmarks = [*asked, *PROMPT_COLUMNS, *_ANSWER_COLUMNS, PLAIN_COLUMN]
        return read_rows(Path(source.file), landmarks), None

    import datasets

    try:
        table = datasets.load_dataset(source.name, split=source.split, revision=source.revision)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise InputError(
            f"Cannot load the dataset {source.name}: {str(error).splitlines()[0]} "
            "A study can name a local file in its place."
        ) from error
    return named(table, source.name), table._fingerprint
