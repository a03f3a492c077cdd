"""The body of an OpenAI-compatible reply."""

import json
from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["finished", "cut off", "empty", "refused"]


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    status: Status
    raw: str = ""
    usage: tuple[int, int] | None = None
    """Tokens in and out, as the suspect counts them."""


def status_of(text: str, finished: bool) -> Status:
    return "empty" if not text.strip() else "finished" if finished else "cut off"


def parse_reply(raw: str) -> Reply | None:
    """None if it is no completion. The suspect wrote it, so nothing in it is taken on trust."""
    try:
        body = json.loads(raw)
        choice = body["choices"][0]
        message, ending = choice.get("message") or {}, choice.get("finish_reason")
        text = message.get("content") or choice.get("text") or ""
        if isinstance(text, list):
            text = "".join(part.get("text") or "" for part in text)
        text = text.encode(errors="replace").decode()
        usage: Any = body.get("usage") or {}
        counts = [usage.get(f"{part}_tokens") for part in ("prompt", "completion")]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    counted = all(type(each) is int and 0 <= each < 2**31 for each in counts) and any(counts)
    refused = message.get("refusal") or ending == "content_filter"
    status: Status = "refused" if refused else status_of(text, ending != "length")
    return Reply(text, status, raw, (counts[0], counts[1]) if counted else None)
