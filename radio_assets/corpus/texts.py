"""Texts to test for a mark, each with the prompt that it answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from radio_assets.corpus.chats import CHAT_COLUMNS, holds_chat, is_chat, turns_of
from radio_assets.corpus.columns import (
    ANSWER_COLUMNS,
    PROMPT_COLUMNS,
    cell_ids,
    cell_text,
    choose_column,
    no_such_column,
    peek_columns,
)
from radio_assets.corpus.tables import Row, normalise, read_rows
from radio_assets.errors import InputError
from radio_assets.progress import Progress, silent

_ID_COLUMNS = ("token_ids", "tokens", "ids", "output_ids", "output_token_ids", "input_ids")
_PROMPT_ID_COLUMNS = ("prompt_ids", "prompt_token_ids")
# Parts of what the model saw, which it may copy from as well.
_CONTEXT_COLUMNS = ("system", "system_prompt", "context", "input", *CHAT_COLUMNS)


@dataclass(frozen=True, slots=True)
class Text:
    row: int
    text: str | list[int]
    prompt: str | list[int]
    file: str | None = None
    """Within a folder."""

    @property
    def place(self) -> str:
        return f"{self.file}, row {self.row}" if self.file else f"Row {self.row}"


class TextFile:
    """A file of texts, read once, as a stream."""

    def __init__(
        self,
        path: Path,
        text_column: str | None = None,
        prompt_column: str | None = None,
        *,
        use_prompt: bool = True,
        progress: Progress = silent,
    ) -> None:
        self._name = name = path.name
        asked = [normalise(column) for column in (text_column, prompt_column) if column]
        landmarks = [*asked, "text", *ANSWER_COLUMNS, *PROMPT_COLUMNS, *_ID_COLUMNS, *CHAT_COLUMNS]
        columns, self._rows = peek_columns(read_rows(path, landmarks, progress), name)

        text = choose_column(columns, text_column, ANSWER_COLUMNS, name, "--text-column")
        text = text or choose_column(columns, None, _ID_COLUMNS, name, "--text-column")
        text = text or choose_column(columns, None, CHAT_COLUMNS, name, "--text-column")
        if text is None and len(columns) > 1:
            raise no_such_column(columns, "text", name, "--text-column")
        self.text_column = text or columns[0]

        self.prompt_columns: list[str] = []
        others = [column for column in columns if column != self.text_column]
        if prompt_column and normalise(prompt_column) == self.text_column:
            raise InputError(f'"{prompt_column}" cannot be both the text and its prompt.')
        if use_prompt:
            option = "--prompt-column, or none with --no-prompt"
            prompt = choose_column(others, prompt_column, PROMPT_COLUMNS, name, option)
            prompt = prompt or choose_column(others, None, _PROMPT_ID_COLUMNS, name, option)
            self.prompt_columns = [
                column for column in others if column == prompt or column in _CONTEXT_COLUMNS
            ]
        # A prompt column that turns up late in the file must not pass unnoticed.
        late = {*PROMPT_COLUMNS, *_CONTEXT_COLUMNS}.difference(columns)
        self._late_columns = late if use_prompt and not prompt_column else set()
        self._use_prompt, self.empty_rows = use_prompt, 0

    def __iter__(self) -> Iterator[Text]:
        for number, row in enumerate(self._rows, 1):
            texts = [(text, earlier) for text, earlier in self._texts(row, number) if _has(text)]
            if not texts:
                self.empty_rows += 1
                continue
            if not self._late_columns.isdisjoint(row):
                column = min(self._late_columns.intersection(row))
                raise InputError(
                    f'Row {number} of {self._name} has a column "{column}" that earlier rows lack. '
                    "Name it with --prompt-column, or use --no-prompt."
                )
            if len(self.prompt_columns) == 1:
                prompt = self._cell(row, self.prompt_columns[0], number)
            else:
                parts = [cell_text(row, each, number, self._name) for each in self.prompt_columns]
                prompt = "\n".join(filter(None, parts))
            for text, earlier in texts:
                yield Text(number, text, f"{prompt}\n{earlier}".strip() if earlier else prompt)

    def _texts(self, row: Row, number: int) -> Iterator[tuple[str | list[int], str]]:
        """In a chat, each of the assistant's turns with all that came before it."""
        if not holds_chat(row, self.text_column):
            yield self._cell(row, self.text_column, number), ""
            return
        turns = turns_of(row, self.text_column, number, self._name)
        for at, turn in enumerate(turns):
            if turn.role == "assistant":
                yield turn.text, "\n".join(each.text for each in turns[: at * self._use_prompt])

    def _cell(self, row: Row, column: str, number: int) -> str | list[int]:
        is_list = isinstance(row.get(column), list) and not is_chat(row[column])
        holds_ids = column in _ID_COLUMNS + _PROMPT_ID_COLUMNS or is_list
        return (cell_ids if holds_ids else cell_text)(row, column, number, self._name)


def _has(text: str | list[int]) -> bool:
    return bool(text) and not (isinstance(text, str) and text.isspace())
