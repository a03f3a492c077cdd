"""Choose columns by name, and read their cells as text."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from radio_assets.corpus.chats import holds_chat, turns_of
from radio_assets.corpus.tables import MAX_TEXT_CHARACTERS, Row, checked_text, normalise
from radio_assets.errors import InputError

PROMPT_COLUMNS = ("prompt", "prompts", "instruction", "question", "query")
ANSWER_COLUMNS = (
    "output",
    "answer",
    "response",
    "completion",
    "result",
    "reply",
    "generation",
    "generated_text",
    "content",
    "text",
    "texts",
)
_COLUMNS_WITHIN_ROWS = 1000
_IDS = 2**24


def peek_columns(rows: Iterator[Row], source: str) -> tuple[list[str], Iterator[Row]]:
    """The columns of the first rows, and all the rows still unread."""
    head = list(islice(rows, _COLUMNS_WITHIN_ROWS))
    columns = list(dict.fromkeys(chain.from_iterable(head)))
    if not columns:
        raise InputError(f"{source} has no rows.")
    return columns, chain(head, rows)


def choose_column(
    columns: Sequence[str], asked: str | None, obvious: Sequence[str], source: str, option: str
) -> str | None:
    """The column that was asked for, or else the one with an obvious name, if there is one."""
    if asked is not None:
        if normalise(asked) not in columns:
            raise no_such_column(columns, asked, source, option)
        return normalise(asked)
    found = [column for column in columns if column in obvious]
    if len(found) > 1:
        raise InputError(f"{source} has both {' and '.join(found)}. Choose one with {option}.")
    return found[0] if found else None


def no_such_column(columns: Sequence[str], name: str, source: str, option: str) -> InputError:
    return InputError(
        f'{source} has no column "{name}". It has: {", ".join(columns[:20])}. '
        f"Choose one with {option}."
    )


def cell_text(row: Row, column: str, number: int, source: str) -> str:
    """The cell as text; a missing one is empty."""
    value = row.get(column)
    if value is None:
        return ""
    if holds_chat(row, column):
        return "\n".join(turn.text for turn in turns_of(row, column, number, source))
    return checked_text(value, f'Column "{column}" in row {number} of {source}')


def cell_ids(row: Row, column: str, number: int, source: str) -> list[int]:
    """The cell as token ids: a list, or numbers with commas or spaces between them."""
    value = row.get(column)
    if not isinstance(value, list):
        text = cell_text(row, column, number, source)
        if text.strip().isdigit():
            raise InputError(f'Column "{column}" of {source} holds a number, not a list of ids.')
        value = text.strip("[] ").replace(",", " ").split()
    with suppress(ValueError):
        ids = [int(str(each)) for each in value]
        if (
            len(ids) <= MAX_TEXT_CHARACTERS
            and 0 <= min(ids, default=0) <= max(ids, default=0) < _IDS
        ):
            return ids
    raise InputError(
        f'Column "{column}" in row {number} of {source} is no list of token ids under {_IDS:,}.'
    )
