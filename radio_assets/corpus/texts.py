"""Texts to test for a mark, each with the prompt that it answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from radio_assets.corpus.columns import (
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

_TEXT_COLUMNS = (
    "text",
    "texts",
    "answer",
    "completion",
    "response",
    "result",
    "output",
    "content",
    "reply",
    "generation",
    "generated_text",
)
_ID_COLUMNS = ("token_ids", "tokens", "ids", "output_ids", "output_token_ids", "input_ids")
_PROMPT_ID_COLUMNS = ("prompt_ids", "prompt_token_ids")
# Parts of what the model saw, which it may copy from as well.
_CONTEXT_COLUMNS = ("system", "system_prompt", "context", "input")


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
        landmarks = [*asked, *_TEXT_COLUMNS, *PROMPT_COLUMNS, *_ID_COLUMNS]
        columns, self._rows = peek_columns(read_rows(path, landmarks, progress), name)

        text = choose_column(columns, text_column, _TEXT_COLUMNS, name, "--text-column")
        text = text or choose_column(columns, None, _ID_COLUMNS, name, "--text-column")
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
        self.empty_rows = 0

    def __iter__(self) -> Iterator[Text]:
        for number, row in enumerate(self._rows, 1):
            text = self._cell(row, self.text_column, number)
            if not text or (isinstance(text, str) and text.isspace()):
                self.empty_rows += 1
                continue
            if not self._late_columns.isdisjoint(row):
                column = min(self._late_columns.intersection(row))
                raise InputError(
                    f'Row {number} of {self._name} has a column "{column}" that earlier rows lack. '
                    "Name it with --prompt-column, or use --no-prompt."
                )
            if len(self.prompt_columns) == 1:
                yield Text(number, text, self._cell(row, self.prompt_columns[0], number))
            else:
                parts = [cell_text(row, each, number, self._name) for each in self.prompt_columns]
                yield Text(number, text, "\n".join(filter(None, parts)))

    def _cell(self, row: Row, column: str, number: int) -> str | list[int]:
        holds_ids = column in _ID_COLUMNS + _PROMPT_ID_COLUMNS or isinstance(row.get(column), list)
        return (cell_ids if holds_ids else cell_text)(row, column, number, self._name)
