"""Chat-style rows: a list of messages, in OpenAI's or ShareGPT's spelling."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from radio_assets.corpus.tables import CHAT_COLUMN, Row, checked_text, normalise
from radio_assets.errors import InputError

CHAT_COLUMNS = (CHAT_COLUMN, "conversations", "conversation")
_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "function_call", "observation", "ipython"), "tool"),
}


@dataclass(frozen=True, slots=True)
class Turn:
    role: str
    """`user`, `assistant`, `system` or `tool`."""
    text: str


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def holds_chat(row: Row, column: str | None) -> bool:
    """In a CSV file, messages are JSON text."""
    value = row.get(column or "")
    listed = value == [] or (isinstance(value, str) and value.lstrip()[:1] == "[")
    return (listed and column in CHAT_COLUMNS) or is_chat(value)


def turns_of(row: Row, column: str, number: int, source: str) -> list[Turn]:
    place, messages = f'Column "{column}" in row {number} of {source}', row.get(column) or []
    if isinstance(messages, str):
        with suppress(ValueError, RecursionError):
            messages = json.loads(messages.strip() or "[]")
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise InputError(f"{place} is not a JSON list of messages.")
    turns = []
    for message in messages:
        fields = {normalise(name): value for name, value in message.items()}
        role = str(fields.get("role") or fields.get("from") or "").strip().lower()
        contents = [fields[name] for name in ("content", "value", "text") if name in fields]
        if not role or not (contents or "tool_calls" in fields):
            raise InputError(f'{place} has a message without "role" or "content".')
        if role not in _ROLES:
            raise InputError(f'{place} has the role "{role[:40]}". Use user, assistant or system.')
        content = next((each for each in contents if each is not None), "")
        if is_chat(content):
            content = "\n".join(
                str(part["text"]) for part in content if isinstance(part, dict) and part.get("text")
            )
        turns.append(Turn(_ROLES[role], checked_text(content, place)))
    return turns


def first_exchange(turns: list[Turn]) -> tuple[str, str]:
    """The first user's turn, and the answer that follows it."""
    start = next((at for at, turn in enumerate(turns) if turn.role == "user"), len(turns))
    prompt, answer, *_ = [*turns[start : start + 2], Turn("", ""), Turn("", "")]
    return prompt.text, answer.text if answer.role == "assistant" else ""
