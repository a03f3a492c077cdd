"""Prompts from Alpaca, OpenAssistant or a user's own table."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from radio_assets.corpus.chats import CHAT_COLUMNS, first_exchange, holds_chat, turns_of
from radio_assets.corpus.columns import (
    ANSWER_COLUMNS,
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
_ORIGINAL_COLUMNS = ("output", "answer", "response", "completion")


@dataclass(frozen=True, slots=True)
class Prompts:
    prompts: list[str]
    originals: list[str]
    """The source's own answer to each prompt; empty where it has none."""
    skipped: int
    """Rows that were empty or repeated a prompt."""
    revision: str | None
    """The fingerprint that `datasets` gives a hub dataset."""


@dataclass(frozen=True, slots=True)
class Exchange:
    prompt: str
    answer: str
    """Empty if the source has none."""
    finished: bool


def load_prompts(source: Source) -> Prompts:
    exchanges, rows, revision = _exchanges(source)
    originals: dict[str, str] = {}
    for each in exchanges:
        originals.setdefault(each.prompt, each.answer.strip())
    prompts = list(originals)
    if source.order == "shuffled":
        prompts.sort(key=lambda prompt: hashlib.sha256(prompt.encode()).digest())
    prompts = prompts[: source.limit]
    answers = [originals[prompt] for prompt in prompts]
    return Prompts(prompts, answers, rows - len(originals), revision)


def load_answers(path: Path) -> tuple[list[Exchange], int]:
    """Every answer with its prompt, and how many rows lack one or the other."""
    exchanges, rows, _ = _exchanges(Source(str(path)), one_answer=True)
    answered = [each for each in exchanges if each.answer.strip()]
    if not answered:
        raise InputError(
            f'{path.name} needs a column of prompts and one of answers, such as "text".'
        )
    return answered, rows - len(answered)


def _exchanges(source: Source, one_answer: bool = False) -> tuple[list[Exchange], int, str | None]:
    """The rows that have a prompt, how many rows there were, and a hub dataset's revision."""
    name = Path(source.file).name if source.file else source.name
    rows, revision = _rows(source)
    columns, rows = peek_columns(rows, name)
    chat = next((each for each in CHAT_COLUMNS if each in columns), None)
    column = (
        choose_column(columns, source.column, PROMPT_COLUMNS, name, _OPTION)
        or chat
        or (PLAIN_COLUMN if PLAIN_COLUMN in columns else None)
        or (columns[0] if len(columns) == 1 else None)
    )
    if column is None:
        raise no_such_column(columns, "prompt", name, _OPTION)
    parts = [column, "input"] if column == "instruction" else [column]
    known = ANSWER_COLUMNS if one_answer else _ORIGINAL_COLUMNS
    answers = [each for each in known if each in columns and each != column]
    if one_answer and len(answers) > 1:
        raise InputError(f"{name} has both {' and '.join(answers)}. Keep only the marked one.")

    numbered = list(enumerate(rows, 1))
    if column == PLAIN_COLUMN and {"role", "lang"} <= set(columns):
        numbered = _openassistant_prompts(numbered)
    exchanges = []
    for number, row in numbered:
        if holds_chat(row, column):
            cells = [first_exchange(turns_of(row, column, number, name))[0].strip()]
        else:
            cells = [cell_text(row, part, number, name).strip() for part in parts]
        if cells[0]:
            answer = cell_text(row, answers[0], number, name) if answers else ""
            if chat and not answers and holds_chat(row, chat):
                answer = first_exchange(turns_of(row, chat, number, name))[1]
            finished = _word(row, "finished") not in ("false", "0", "no")
            exchanges.append(Exchange("\n\n".join(filter(None, cells)), answer, finished))
    if not exchanges:
        raise InputError(f'{name} has no prompts in its column "{column}".')
    return exchanges, len(numbered), revision


def _word(row: Row, column: str) -> str:
    return str(row.get(column)).strip().lower()


def _openassistant_prompts(numbered: list[tuple[int, Row]]) -> list[tuple[int, Row]]:
    """English prompter turns that were not deleted. Opening ones stand alone, so they go first."""
    turns = [
        (number, row)
        for number, row in numbered
        if (_word(row, "role"), _word(row, "lang")) == ("prompter", "en")
        and _word(row, "deleted") not in ("true", "1", "yes")
    ]
    return sorted(turns, key=lambda turn: bool(turn[1].get("parent_id")))


def _rows(source: Source) -> tuple[Iterator[Row], str | None]:
    if source.file:
        asked = [normalise(source.column)] if source.column else []
        landmarks = [*asked, *PROMPT_COLUMNS, *ANSWER_COLUMNS, *CHAT_COLUMNS]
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
